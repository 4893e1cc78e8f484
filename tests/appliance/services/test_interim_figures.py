"""A look at a large unfinished run reads few trials, and says what its figures cover."""

import pytest

from overread.analysis import formatting
from overread.cli.output.results import show_results
from overread.core.plan import Criterion, Plan
from overread.services.admin import erasing
from overread.services.audit import following, interim
from overread.services.audit.loading import figures_of_run, results_of
from overread.services.audit.viewing import list_runs, view_results
from overread.vault.runs import Runs
from support import FAILURE, Scripted, faithful, figure, resume, run_plan

LIMIT = Criterion("factuality.accuracy", min=0.1)
PLAN = Plan(probes=("factuality",), criteria=(LIMIT,))


@pytest.fixture(autouse=True)
def large(monkeypatch):
    """16 studies with 3 questions each count as large, and the run never rests for long enough."""
    for name, value in {"SMALL_RUN": 47, "QUICK_TRIALS": 4, "_LEAST_SECONDS": 1e9}.items():
        monkeypatch.setattr(interim, name, value)
    monkeypatch.setattr(interim, "_COUNTED_EVERY", 1)


@pytest.fixture
def read(monkeypatch):
    """The observations of accuracy that have been read from the vault: one for each trial."""
    seen, rows = [], Runs.observation_rows

    def counted(*arguments):
        for row in rows(*arguments):
            seen.extend([row] if row[0] == "accuracy" else [])
            yield row

    monkeypatch.setattr(Runs, "observation_rows", counted)
    return seen


def stop_after(studies, vault, script):
    def interrupted(request):
        if len(model.calls) == studies:
            raise KeyboardInterrupt
        return script(request)

    model = Scripted(interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_plan(vault, PLAN, model.handle)
    return vault.runs.get(None)


def accuracy(results):
    found = figure(results.figures, "factuality.accuracy")
    return found.k, found.n


def test_a_look_reads_no_trial_and_names_the_trials_behind_its_figures(chest, vault, read, capsys):
    run = stop_after(13, vault, faithful(chest))
    assert len(read) == 6 + 12 + 24  # the run's own work, each time that its trials had doubled
    read.clear()
    for seen in (view_results(vault, None), following.results(vault, run.id)):
        assert (accuracy(seen), seen.verdict) == ((24, 24), "inconclusive")
        covers = seen.as_record().as_json()["coverage"]
        assert (covers["current"], covers["trials"], covers["stored_trials"]) == (False, 24, 39)
        words = "NOT CURRENT: 24 of the 39 trials that have ended"
        assert dict(formatting.heading(seen))["Figures"].startswith(words)
        assert any(words in each and "--current" in each for each in seen.cautions)
    show_results(seen)
    assert capsys.readouterr().out.startswith(f"The figures below are {words}")
    assert [each.complete for each in list_runs(vault)] == [False]
    assert not read


def test_reports_and_current_cover_every_trial_and_the_next_look_has_those(chest, vault, read):
    run = stop_after(13, vault, faithful(chest))
    whole = results_of(vault, run)
    assert (accuracy(whole), whole.figures) == ((39, 39), figures_of_run(vault, run))
    read.clear()
    seen = view_results(vault, None)
    assert (seen.figures, seen.coverage.current, read) == (whole.figures, True, [])
    assert seen.verdict == "inconclusive"

    finished = resume(vault, Scripted(faithful(chest)))
    assert (accuracy(finished), finished.verdict, finished.coverage) == ((48, 48), "pass", None)
    assert vault.runs.interim(run.id) is None


def test_figures_are_not_current_once_a_trial_has_been_replaced(chest, vault):
    script, broken = faithful(chest), chest.cases[0].image
    run = stop_after(13, vault, lambda r: FAILURE if r.image == broken else script(r))
    assert results_of(vault, run).coverage.current
    vault.runs.save(run.id, [next(vault.runs.trials(run.id, "factuality"))], run.stats)
    covers = view_results(vault, None).coverage
    assert (covers.current, covers.trials, covers.stored_trials) == (False, 39, 39)


def test_a_run_that_stored_no_figures_shows_its_first_trials(chest, vault, read, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(interim, "SMALL_RUN", 48)
        stop_after(13, vault, faithful(chest))
        assert view_results(vault, None).coverage.current  # as a small run's always are
    read.clear()
    seen = view_results(vault, None)
    assert (accuracy(seen), len(read), seen.coverage.current) == ((4, 4), 4, False)
    assert (seen.coverage.trials, seen.coverage.stored_trials) == (4, 39)


def test_figures_from_before_an_erasure_are_not_shown(chest, vault):
    run = stop_after(13, vault, faithful(chest))
    [first, *_] = vault.runs.trials(run.id, "factuality")
    erasing.erase(vault, patients={first.observations[0].subjects[0].patient})
    seen = view_results(vault, None)
    assert seen.coverage.trials == 4
    assert seen.coverage.stored_trials < 39
