"""Finds the drafts of a trial, each with the signed report and the judge's errors."""

from collections.abc import Iterator, Sequence

from overread.analysis.case_list import CaseEntry
from overread.analysis.comparison.drafts import DRAFTING
from overread.analysis.marked_drafts import DRAFT, MarkedDraft, lists_errors, marked_draft
from overread.core.cohort import Case
from overread.core.trial import RulingLink, StoredExchange
from overread.judge.errors.weights import model_written_weights
from overread.vault.store import Vault


def drafts_of(
    vault: Vault, run: str, entry: CaseEntry, exchanges: Sequence[StoredExchange], case: Case
) -> list[MarkedDraft]:
    """Return the drafts that a trial is about, with the weights that the run was locked with.

    A trial that only reads a label from a draft takes its errors from the trial that listed them.
    """
    if entry.probe != DRAFTING:
        return []
    replies = {each.id: each for each in exchanges if each.request.role != "judge"}
    links = vault.evidence.rulings(run, entry.probe, entry.trial)
    if not any(map(lists_errors, exchanges)):
        own = [number for number, each in replies.items() if _is_of(each, case)]
        links = list(_rulings_on(vault, run, own))
    weights, about = model_written_weights(), dict(links)
    return [
        marked_draft(ruling, weights, _title(replies.get(about[ruling.id] or 0), case))
        for ruling in vault.evidence.exchanges(about)
        if lists_errors(ruling) and getattr(ruling.request.want, "reference", "") == case.report
    ]


def _rulings_on(vault: Vault, run: str, drafts: Sequence[int]) -> Iterator[RulingLink]:
    for draft in drafts:
        for trial in vault.evidence.trials_with(run, DRAFTING, draft):
            links = vault.evidence.rulings(run, DRAFTING, trial)
            yield from (link for link in links if link[1] == draft)


def _is_of(draft: StoredExchange, case: Case) -> bool:
    return any(image.digest in case.digests for image in draft.request.images)


def _title(draft: StoredExchange | None, case: Case) -> str:
    if draft is None:
        return "Baseline: a normal report"
    return DRAFT if _is_of(draft, case) else "Baseline: another patient's draft"
