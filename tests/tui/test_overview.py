"""The four answers on a run's screen, and the reason for approving a run that did not pass."""

import pytest

from overread.core.plan import Criterion
from support import PASSPHRASE, Scripted, faithful, run_audit


@pytest.mark.slow
async def test_an_undecided_run_says_what_next_and_is_approved_only_with_a_reason(
    tui, vault, chest, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    limit = Criterion("factuality.accuracy", min=0.99)
    run_audit(vault, Scripted(faithful(chest)), probes=("factuality",), criteria=(limit,))
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("Use it? Not yet", "Next Add about")
        await user.press("o")
        await user.sees("May it be used for this, on this evidence?", "Drafting reports: not")
        await user.press("escape", "s")
        await user.sees("I have")
        assert "Because" not in user.screen
        await user.press("enter", "down", "enter")
        await user.sees("Because")
        await user.press("ctrl+s")
        await user.sees("an approval needs a reason")
        await user.type("A supervised pilot.")
        await user.press(*["down"] * 6)
        await user.type(PASSPHRASE)
        await user.press("ctrl+s")
        await user.sees("Signed by ada", "Reason A supervised pilot.")
