"""Finds the drafts of a trial, each with the signed report and its errors."""

import re
from collections.abc import Iterator, Sequence

from overread.analysis.cases.case_list import CaseEntry
from overread.analysis.cases.marked_drafts import DRAFT, MarkedDraft, lists_errors, marked_draft
from overread.analysis.comparison.drafts import DRAFTING
from overread.analysis.review.strata import consensus_grades
from overread.core.cohort import Case
from overread.core.definitions import MISMATCHED
from overread.core.draft_errors import DraftErrors, Quote
from overread.core.messages import Judgement
from overread.core.review import Side
from overread.core.trial import StoredExchange
from overread.judge.errors.weights import weights_of
from overread.judge.tasks.registry import as_amended
from overread.services.review.marking import sides_of
from overread.vault.store import Vault


def drafts_of(
    vault: Vault, run: str, entry: CaseEntry, exchanges: Sequence[StoredExchange], case: Case
) -> list[MarkedDraft]:
    """Return the drafts that a trial is about, with the weights that the run was locked with.

    A trial that only reads a label from a draft takes its errors from the trial that listed them.
    """
    if entry.probe != DRAFTING:
        return []
    if len(entry.seen.subjects) == 1 and not any(map(lists_errors, exchanges)):
        exchanges = vault.evidence.exchanges(_rulings_on(vault, run, exchanges))
    weights = weights_of(vault.runs.get(run).spec)
    is_others = MISMATCHED in entry.seen.by
    title = "Another patient's draft" if is_others else DRAFT
    return [
        marked_draft(each, weights, title, None if is_others else _graded(vault, each))
        for each in filter(lists_errors, exchanges)
        if isinstance(want := each.request.want, Judgement) and want.reference == case.report
    ]


def _graded(vault: Vault, ruling: StoredExchange) -> DraftErrors | None:
    """Return a draft's errors as its reviewers marked them, if any did.

    A grade names no sentence, so an error that the judge lacks goes on those that name its finding.
    """
    judged = vault.reviews.judged(ruling.id)
    own = (each for each in vault.reviews.grades() if each.judged.key == judged.key)
    answer = consensus_grades(own).get(judged.key)
    if not answer or not (found := DraftErrors.of(as_amended(judged.want, judged.verdict, answer))):
        return None
    report, draft = sides_of(vault, judged)
    placed = (
        error
        if error.report or error.draft
        else error.replace(
            report=tuple(_naming(error.finding, report, judged.want.reference)),
            draft=tuple(_naming(error.finding, draft, judged.reply)),
        )
        for error in found.errors
    )
    return found.replace(errors=tuple(placed))


def _naming(finding: str, side: Side, text: str) -> Iterator[Quote]:
    start = 0
    for line in side.lines:
        written = re.compile(r"\s+".join(map(re.escape, line.words.split()))).search(text, start)
        start = written.end() if written else start
        if finding in line.findings:
            yield Quote(words=line.words, span=written.span() if written else None)


def _rulings_on(vault: Vault, run: str, exchanges: Sequence[StoredExchange]) -> Iterator[int]:
    """Yield the rulings on these exchanges' replies, from any of the probe's trials."""
    for draft in (each.id for each in exchanges if each.request.role != "judge"):
        for trial in vault.evidence.trials_with(run, DRAFTING, draft):
            links = vault.evidence.rulings(run, DRAFTING, trial)
            yield from (ruling for ruling, about in links if about == draft)
