"""The UI follows the new run that resumes or rescores a finished one."""

import itertools

import pytest

from loopback import completion, servers
from overread_tui.screens.runs.run import RunScreen
from support import audit_as_ordered


@pytest.mark.slow
async def test_resuming_and_amending_lead_to_the_new_run(tui, folders, vault, chest, tmp_path):
    count = itertools.count()
    cut_off = completion("<think>Let me look")
    cut_off["choices"][0]["finish_reason"] = "length"
    (plan := tmp_path / "plan.toml").write_text("margin = 0.1")
    with servers() as serve:
        server = serve(lambda _: (400, {}) if next(count) == 9 else cut_off)
        settings = {"probes": ["factuality"]}
        audit_as_ordered(folders, vault, model=server.url, served_model="m", settings=settings)
        async with tui() as user:
            await user.sees("r-0001")
            user.app.go_home(RunScreen("r-0001"))
            await user.sees("r Resume")
            await user.press("r")
            await user.sees("▸ r-0002", "s Sign", "--closed-tokens")
            await user.press("a")
            await user.sees("Amendment")
            await user.fill(plan, "A margin was agreed.")
            await user.press("ctrl+s")
            await user.sees("▸ r-0003", "s Sign")
    assert vault.runs.get("r-0003").spec.amended_after == "r-0002"
