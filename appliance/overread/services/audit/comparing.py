"""Loads two runs and compares them, or more and ranks them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from overread.analysis.attempts import first_attempt
from overread.analysis.cases.case_detail import CaseDetail
from overread.analysis.cases.marked_drafts import MarkedDraft
from overread.analysis.comparison import paired, ranking
from overread.analysis.comparison.compared_run import ComparedRun
from overread.analysis.comparison.drafts import COUNTED, DRAFTING, DraftPair
from overread.analysis.comparison.paired import Comparison
from overread.core.errors import OverreadError
from overread.core.run import Run
from overread.services.audit import case_lookup
from overread.services.audit.attempts import earlier_attempts
from overread.services.audit.loading import results_of
from overread.services.review.corrections import settled_observations
from overread.vault.store import Vault

_ERASED = "Erased since the run."


def compare(vault: Vault, first: str, second: str, margin: float | None = None) -> Comparison:
    """Compare the second run with the first. The view is logged, as is any list of cases."""
    vault.require("compare.view")
    found = compare_runs(vault, vault.runs.get(first), vault.runs.get(second), margin)
    runs = [found.first.run.id, found.second.run.id]
    vault.log.record("compare.view", runs=runs, margin=found.margin and found.margin.value)
    if not vault.may("case.view"):
        return replace(found, cases=None, drafts=None)
    if found.cases or found.drafts:
        vault.log.record("case.view", runs=runs, listed=True)
    return found


def rank(vault: Vault, runs: Sequence[str]) -> ranking.Ranking:
    """Rank runs of one cohort, the best first. The view is logged."""
    vault.require("compare.view")
    found = ranking.rank(_load(vault, [vault.runs.get(run) for run in runs]))
    vault.log.record("compare.view", runs=[each.results.run.id for each in found.runs], ranked=True)
    return found


def pair_of(vault: Vault, found: Comparison, case: str) -> DraftPair:
    """Return the two drafts of the one study whose id, in either run, begins like this."""
    vault.require("case.view")
    named = [
        pair
        for pair in found.drafts or ()
        if pair.first.case.startswith(case) or pair.second.case.startswith(case)
    ]
    if len(named) != 1:
        raise OverreadError(
            f"{len(named) or 'No'} studies with a draft in both runs have an id that begins so.",
            remedy="Give an id from the column Case of the drafts that --all lists."
            if found.drafts
            else f"Audit both models with the probe {DRAFTING}, on a cohort with reports.",
        )
    return named[0]


def open_drafts(vault: Vault, found: Comparison, pair: DraftPair) -> list[MarkedDraft]:
    """Return each run's draft of a study, beside the report that it was judged by. It is logged."""
    vault.require("case.view")
    sides = ("First", found.first, pair.first), ("Second", found.second, pair.second)
    drafts = []
    for name, results, draft in sides:
        figure = next(each for each in results.figures if each.id == COUNTED and not each.by)
        counted = case_lookup.RunMetric(
            results.run.id, figure, results.definitions.metrics[COUNTED]
        )
        cases = case_lookup.stored_cases(vault, counted)
        entry = next((each for each in cases if each.seen.subjects[0].id == draft.case), None)
        shown = _draft_in(case_lookup.open_case(vault, counted, entry) if entry else None)
        drafts.append(replace(shown, title=f"{name} draft, {results.run.id}"))
    return drafts


def _draft_in(detail: CaseDetail | None) -> MarkedDraft:
    """Return a case's draft. One that the judge was never given has its text, and no marks."""
    if detail is None or not detail.showings:
        return MarkedDraft("", _ERASED, _ERASED, (), _ERASED)
    if detail.drafts:
        return detail.drafts[0]
    case, reply = detail.showings[0].case, detail.showings[0].steps[0].reply
    draft = f"Error: {reply.text}" if reply.failed else reply.text
    why = f"Its errors were not counted: {detail.entry.value}."
    return MarkedDraft("", case.report if case else "", draft, (), why)


def compare_runs(vault: Vault, first: Run, second: Run, margin: float | None = None) -> Comparison:
    """Load two runs on one cohort, and compare them. Nothing is logged."""
    ours, theirs = _load(vault, (first, second))
    return paired.compare(ours, theirs, margin)


def _load(vault: Vault, runs: Sequence[Run]) -> list[ComparedRun]:
    for first, second in combinations(runs, 2):
        _require_one_cohort(first, second)
    return [
        ComparedRun(
            results_of(vault, run),
            vault.cohorts.load_part(run.spec.cohort.name, vault.runs.subjects(run.id)),
            first_attempt(run, earlier_attempts(vault, run)),
            partial(settled_observations, vault, run),
        )
        for run in runs
    ]


def _require_one_cohort(first: Run, second: Run) -> None:
    if first.id == second.id:
        raise OverreadError(
            f"That is run {first.id} twice.",
            remedy="Give each run once. `overread runs` lists them.",
        )
    ours, theirs = first.spec.cohort.name, second.spec.cohort.name
    if ours != theirs:
        raise OverreadError(
            f"Run {first.id} is on cohort {ours} and {second.id} on {theirs}, so their cases "
            "cannot be paired.",
            remedy="Audit both models on one cohort. To see drift between cohorts, read each "
            "run's results.",
        )
