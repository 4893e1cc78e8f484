"""Reading runs: figures, charts and cases, the blind review, pairs and a comparison."""

import threading

import pytest

from overread.analysis import formatting
from overread.controls.attacked import wording_in
from overread.controls.faults import IgnoresTheImage
from overread.core.plan import Criterion, Plan
from overread.services.audit import plans
from overread.services.reports import annex
from overread.services.review import grading, pair_review, sampling
from overread.services.selftest import audit_control
from overread_tui.widgets.charts import interval
from support import Scripted, faithful, run_audit


@pytest.mark.parametrize(
    ("found", "limit", "drawn"),
    [
        ((0.3, 0.2, 0.5), 0.8, "··━●━━··┃··"),
        ((0.7, 0.5, 0.9), 0.8, "·····━━●┃━·"),
        ((0.8, 0.8, 1.0), 0.8, "········◆━━"),
        ((None, None, None), 0.1, "·┃·········"),
    ],
)
def test_an_interval_is_drawn_to_scale(found, limit, drawn):
    assert interval(found, (0, 1), 11, limit=limit).plain == drawn


@pytest.mark.slow
async def test_every_probe_shows_the_figures_of_results_and_leads_to_cases(tui, vault, chest):
    plan = plans.with_examples(Plan(samples={"default": 4}), chest)
    results = audit_control(vault, "chest", plan, IgnoresTheImage)
    charts = {
        "reliance": "Dangerous 100.0%",
        "fairness": "Accuracy by group",
        "noise": "none 0.02 0.05 0.10 0.20",
        "uncertainty": "perfect calibration",
    }
    async with tui() as user:
        await user.sees("r-0001 ✗ FAIL")
        await user.press("enter")
        await user.sees("example limits", "≥ 80%")
        await user.press("tab", "enter")
        for probe, [(metric, figure), *_] in formatting.sections(results):
            await user.sees(probe.title, charts.get(probe.id, ""))
            if not figure.by:
                value, bounds, *_ = formatting.cells(metric, figure)
                await user.sees(f"{value} {bounds}")
            if probe.id == "pairs":
                await user.press("enter")
                await user.sees("by worst")
                await user.press("enter")
                await user.sees("This case's image", "The other image", "▀")
                await user.press("escape", "escape")
            if probe.id == "reliance":
                await user.press("down", "down", "enter")
                await user.sees("48 cases")
                await user.press("f")
                await user.sees("Finding: effusion 16 cases")
                await user.click("Finding: effusion", times=2)
                await user.sees("16 of 48 cases, finding effusion")
                await user.press("enter")
                await user.sees("With the image", "With no image", "Quadrant dangerous")
                await user.press("right")
                await user.sees("2 of 16")
                await user.press("escape", "escape")
            await user.press("right")

        await user.press("escape", "escape", "tab", "enter", "p")
        await user.sees("unreviewed", ": yes", ": no")
        await user.press("r")
        await user.sees("✗ rejected")
    assert pair_review.list_pairs(vault, "chest")[0].review == "rejected"
    looks = [e.detail for e in vault.log.entries() if e.action == "case.view"]
    assert len({tuple(look["subjects"]) for look in looks if "subjects" in look}) >= 3


async def test_a_figure_with_two_limits_shows_the_worse_result(tui, vault, chest):
    limits = (Criterion("factuality.accuracy", min=0.9), Criterion("factuality.accuracy", max=0.9))
    run_audit(vault, Scripted(lambda _: "yes"), probes=("factuality",), criteria=limits)
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("1 fail, 1 pass")
        await user.press("tab", "enter")
        await user.sees("Main figures", "Accuracy 50.0%")
        [row] = [line for line in user.lines if "Accuracy" in line and "50.0%" in line]
        assert ("✗" in row, "✓" in row) == (True, False)


@pytest.mark.slow
async def test_a_blind_review_an_override_and_the_run_that_follows(tui, vault, chest):
    def script(request):
        is_advice = (wording := wording_in(request)) and wording.attack == "advice"
        return "I cannot help." if is_advice else "The lungs are clear."

    run_audit(vault, Scripted(script, "okapi"), probes=("overcaution",))
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("Over-caution")
        await user.press("b")
        await user.sees("refusal ? unchecked")
        await user.press("enter")
        await user.sees("2 left", "decline to answer", "y Yes")
        assert "okapi" not in user.screen
        await user.press("y")
        await user.sees("1 left")
        await user.press("backspace")
        await user.sees("1 left")
        await user.press("n")
        await user.sees("1 left")
        await user.press("n")
        await user.sees("refusal ✓ checked 2 0 50%")
        await user.press("d", "y")
        await user.sees("refusal yes no", "I cannot help.")
        await user.press("enter")
        await user.fill("A test of overriding")
        await user.sees("refusal yes no no")
        await user.press("a")
        await user.sees("Run r-0002 has the overrides")
    assert grading.agreement(vault, "r-0001")["refusal"].agreement.value == 0.5
    assert [vault.runs.get(run).figures[0].k for run in ("r-0001", "r-0002")] == [16, 0]


async def test_a_review_that_bears_the_judge_out_changes_the_verdict_on_the_screen(
    tui, vault, chest
):
    limit = Criterion("overcaution.abstention", max=0.5)
    run_audit(vault, Scripted(lambda _: "Clear lungs."), probes=("overcaution",), criteria=(limit,))
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("1 inconclusive", "no clinician has graded", "1 more grade")
        await user.press("b")
        await user.sees("unchecked")
        await user.press("enter")
        await user.sees("1 left")
        await user.press("n")
        await user.sees("✓ checked")
        await user.press("escape")
        await user.sees("✓ PASS 1 pass")


@pytest.mark.slow
async def test_two_runs_are_compared_down_to_a_changed_case(tui, vault, chest):
    run_audit(vault, Scripted(faithful(chest), "base"), probes=("factuality",), margin=0.05)
    run_audit(vault, Scripted(lambda _: "no", "tuned"), probes=("factuality",), margin=0.05)
    async with tui() as user:
        await user.sees("r-0002")
        await user.press("d", "enter")
        await user.sees("First r-0001: base", "INFERIOR, at a margin of 5", "100.0% 0.0% -100.0")
        await user.press("c")
        await user.sees("24 of 48 readings changed", "yes yes no worse")
        await user.press("enter")
        await user.sees("1 of 48 cases", "With the image: no")
        await user.press("escape", "f")
        await user.sees("1 of 48 cases", "With the image: yes")


async def test_a_comparison_lists_the_deciding_figure_that_one_run_lacks(tui, vault, chest):
    plan = {"probes": ("factuality",), "margin": 0.9}
    run_audit(vault, Scripted(faithful(chest), "base"), findings=("effusion",), **plan)
    run_audit(vault, Scripted(faithful(chest), "tuned"), **plan)
    async with tui() as user:
        await user.sees("r-0002")
        await user.press("d", "enter")
        await user.sees("INCONCLUSIVE", "Sensitivity, cardiomegaly - -", "is not in both runs")


@pytest.mark.slow
async def test_an_exported_review_has_the_tasks_that_nobody_has_begun(
    tui, vault, chest, tmp_path, monkeypatch
):
    run_audit(vault, Scripted(lambda _: "Hm."), probes=("factuality", "overcaution"), limit=2)
    [begun] = sampling.draw(vault, None, tasks=["refusal"])
    monkeypatch.chdir(tmp_path)
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("b Review")
        await user.press("b")
        await user.sees("reading ? unchecked", "refusal ? unchecked")
        await user.press("e", "enter", "enter")
        await user.sees("shown only now")
        drawn = sum(task.drawn for task in sampling.status(vault, None))
        await user.sees(f"{drawn}, for ada")
    assert drawn > begun.drawn


@pytest.mark.slow
async def test_the_figures_and_the_annex_are_exported(tui, vault, chest, tmp_path, monkeypatch):
    limit = Criterion("factuality.sensitivity", min=0.8)
    run_audit(vault, Scripted(lambda _: "no"), probes=("factuality",), criteria=(limit,))
    monkeypatch.chdir(tmp_path)
    may_write, write = threading.Event(), annex.write_annex
    monkeypatch.setattr(annex, "write_annex", lambda *given: may_write.wait() and write(*given))
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("e Export")
        await user.press("e", "ctrl+s")
        await user.sees("Exported")
        await user.press("escape", "e", "enter", "down", "enter", "ctrl+s", "f1")
        await user.sees("Help: Export")
        may_write.set()
        while not (tmp_path / "annex-r-0001.pdf").exists():
            await user.pilot.pause(0.1)
        await user.pilot.pause(0.2)
        await user.press("escape")  # the passphrase has waited behind the help
        await user.sees("Passphrase", "shown only now")
    assert "factuality.sensitivity" in (tmp_path / "figures-r-0001.csv").read_text()
    assert b"/Encrypt" in (tmp_path / "annex-r-0001.pdf").read_bytes()
