"""Leads a reviewer from a case back to its study, and corrects its label."""

import re

from overread.analysis.cases.case_list import SHORT
from overread.core.cohort import finding_key
from overread.core.errors import OverreadError, join_names
from overread.core.review import GOLD_OF, WORD_FOR, LabelCorrection
from overread.services.cohorts.linking import relink
from overread.services.cohorts.reports.keys import keeps_accessions
from overread.services.review.grading import checked_reason
from overread.vault.label_corrections import FoundCase
from overread.vault.store import Vault


def accession_number(vault: Vault, case: str) -> str:
    """Return the accession number of a case's study. The log says who asked, and for which case."""
    vault.require("review.accession")
    found = _find(vault, case)
    if not keeps_accessions(vault):
        raise OverreadError(
            "This site has turned accession numbers off.",
            remedy="To keep them, take `keep_accession_numbers = false` out of settings.toml, and "
            "ingest the studies again.",
        )
    if (number := vault.accessions.of_image(found.identity)) is None:
        raise OverreadError(
            "The vault has no accession number for this case.",
            remedy="Its image has none, or came in while none were kept. In that case, ingest it "
            "again.",
        )
    vault.log.record("review.accession", cohort=found.cohort, member=found.instance)
    return number


def labels_of(vault: Vault, case: str) -> dict[str, str]:
    """Return the present labels that a case's id could mean, in words, by finding."""
    vault.require("review.correct")
    found = _find(vault, case)
    labels = vault.label_corrections.labels_of(found.instance)
    if not labels:
        raise OverreadError(
            "This case has no label for a finding.",
            remedy="To change a question set's answer, ingest the corrected set.",
        )
    return {name: WORD_FOR[labels[name]] for name in sorted(labels) if found.finding in ("", name)}


def correct_label(
    vault: Vault, case: str, answer: str, reason: str, finding: str | None = None
) -> LabelCorrection:
    """Correct a label in its cohort. Finished runs keep theirs until `overrides.apply`."""
    vault.require("review.correct")
    reason = checked_reason(reason, "A correction")
    with vault.database.transaction():
        meant, found = labels_of(vault, case), _find(vault, case)
        labels = vault.label_corrections.labels_of(found.instance)
        name = finding_key(finding) if finding else next(iter(meant))
        if name not in labels or (not finding and len(meant) > 1):
            raise OverreadError(
                "This case has no label for that finding."
                if finding
                else "This case has several labels.",
                remedy=f"Give --finding, as one of: {join_names(labels)}.",
            )
        if labels[name] == GOLD_OF[answer]:
            raise OverreadError(
                f"The label for {name} is {answer} already.",
                remedy="A run keeps the labels that it began with. `overread review apply` makes "
                "a new one with the corrections.",
            )
        vault.label_corrections.correct(found, name, GOLD_OF[answer], reason)
        relink(vault, found.cohort, "review.link")
        return vault.label_corrections.of_cohort(found.cohort)[-1]


def corrections(vault: Vault, run: str | None) -> list[LabelCorrection]:
    """Return every correction in a run's cohort. The view is logged."""
    found = vault.runs.get(run)
    made = vault.label_corrections.of_cohort(found.spec.cohort.name)
    vault.log.record("case.view", run=found.id, corrections=len(made))
    return made


def _find(vault: Vault, case: str) -> FoundCase:
    """Find a case by its id. No error repeats the id, which may be a mistyped accession number."""
    prefix = case.strip().lower()
    is_id = re.fullmatch(rf"[0-9a-f]{{{SHORT},64}}", prefix)
    found = vault.label_corrections.find(prefix) if is_id else []
    if not found:
        raise OverreadError(
            "No case has that id, or it has been erased.",
            remedy=f"Give the {SHORT} characters in the column `case` of `overread cases`.",
        )
    if len(found) > 1:
        raise OverreadError(
            "Several cases have an id that starts like that.",
            remedy="Give the whole id, which is `id` in `overread cases --json`.",
        )
    return found[0]
