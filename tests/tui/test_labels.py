"""Labels that a machine read: grading them, tracing a case, and correcting its label."""

from overread.core.plan import Criterion
from reported_wards import build, truth_of
from wards import audit


async def test_a_reviewer_traces_a_miss_corrects_it_and_grades(tui, folders, vault, tmp_path):
    build(folders, vault, tmp_path, [(n, "yn"[n > 3], "yn"[n > 3 or n == 2]) for n in range(8)])
    sensitive = Criterion("factuality.sensitivity", min=0.5)
    audit(vault, lambda item, *_: truth_of(item), sensitive, findings=("effusion",))
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("b Review")
        await user.press("enter")
        await user.sees("by worst")
        await user.press("enter")
        await user.sees("machine-read from the report: “There is a large effusion.”")
        assert "ACC0002" not in user.screen
        await user.press("a")
        await user.sees("accession number ACC0002")
        await user.press("l")
        await user.sees("Why is effusion absent, and not present?")
        await user.fill("A skin fold")
        await user.sees("effusion: absent from now on")
        await user.press("escape", "escape")
        await user.sees("l Labels")
        await user.press("l")
        await user.sees("effusion present absent A skin fold", "flatters")
        await user.press("a")
        await user.sees("Run r-0002 has the corrected labels")
        await user.press("escape")
        await user.sees("b Review")
        await user.press("b")
        await user.sees("label", "unchecked")
        await user.press("enter")
        await user.sees("with the deciding sentence marked", "8 left")
        await user.press("2")
        await user.sees("Last answer: Absent", "7 left")
