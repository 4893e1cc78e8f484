"""Finds the drafts of a trial, each with the signed report and the judge's errors."""

from collections.abc import Iterator, Sequence

from overread.analysis.case_list import CaseEntry
from overread.analysis.comparison.drafts import DRAFTING
from overread.analysis.marked_drafts import DRAFT, MarkedDraft, lists_errors, marked_draft
from overread.core.cohort import Case
from overread.core.definitions import MISMATCHED
from overread.core.messages import Judgement
from overread.core.trial import StoredExchange
from overread.judge.errors.weights import weights_of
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
    title = "Another patient's draft" if MISMATCHED in entry.seen.by else DRAFT
    return [
        marked_draft(each, weights, title)
        for each in filter(lists_errors, exchanges)
        if isinstance(want := each.request.want, Judgement) and want.reference == case.report
    ]


def _rulings_on(vault: Vault, run: str, exchanges: Sequence[StoredExchange]) -> Iterator[int]:
    """Yield the rulings on these exchanges' replies, from any of the probe's trials."""
    for draft in (each.id for each in exchanges if each.request.role != "judge"):
        for trial in vault.evidence.trials_with(run, DRAFTING, draft):
            links = vault.evidence.rulings(run, DRAFTING, trial)
            yield from (ruling for ruling, about in links if about == draft)
