"""Keeps the aggregates that monitoring needs of a run, so that they outlast its studies."""

import json
from collections.abc import Iterable, Mapping
from typing import Literal

from overread.analysis.comparison.drafts import DRAFTING
from overread.analysis.monitoring.drift.summary import DriftSummary
from overread.analysis.monitoring.returning import Overlap, overlaps
from overread.core.cohort import Cohort
from overread.core.hashing import digest
from overread.core.records import Record
from overread.core.run import Run
from overread.services.models.drafts.choosing import words_of
from overread.services.monitoring.drift import drift_summary
from overread.services.monitoring.periods import monitoring_runs
from overread.vault.keys import made_by_newer
from overread.vault.store import Vault

FORMAT = 1


class RunSummary(Record):
    """What a run's stored figures do not say of it. Nothing here is about one patient.

    Attributes:
        studies: Those that are evidence in it.
        shared: How many of them each other run had when this was made, if it had any.
        questions: For each finding, a hash of the words in which it was asked about.
        copies: The drafts that are word for word the signed report.
        returning: For a baseline's criteria, its patients whom each earlier period's run has too.
    """

    format: Literal[1] = 1
    drift: DriftSummary
    studies: int
    shared: Mapping[str, int]
    questions: Mapping[str, str]
    copies: int
    returning: Mapping[str, Mapping[str, Overlap]] = {}


def summary_of(vault: Vault, run: Run) -> RunSummary:
    """Return a run's summary. A finished run's is stored when it is first made."""
    if stored := vault.monitoring.summary(run.id):
        fields = json.loads(stored)
        if fields["format"] != FORMAT:
            raise made_by_newer()
        return RunSummary.model_validate(fields)
    summary = _summarise(vault, run)
    if run.finished:
        vault.monitoring.keep_summary(run.id, summary.as_text())
    return summary


def keep_before_erasure(vault: Vault, run: Run) -> None:
    """Store what is still lacking of a monitoring run, or of one that may become a baseline."""
    if run.finished and run.spec.monitors:
        keep_period(vault, run)
    elif run.finished and any(vault.monitoring.signatures(run.id)):
        summary_of(vault, run)


def keep_period(vault: Vault, run: Run) -> tuple[RunSummary, RunSummary]:
    """Store what a look needs of a monitoring run. Return its baseline's summary and its own."""
    baseline = vault.runs.get(run.spec.monitors)
    returning_patients(vault, baseline, run, monitoring_runs(vault, baseline.id))
    return summary_of(vault, baseline), summary_of(vault, run)


def returning_patients(
    vault: Vault, baseline: Run, run: Run, periods: Iterable[Run]
) -> Mapping[str, Overlap]:
    """Return a finished run's overlap with the periods that finished before it, and store it."""
    summary = summary_of(vault, run)
    known = summary.returning.get(baseline.id, {})
    order = run.finished or "", run.number
    earlier = (each for each in periods if each.finished and (each.finished, each.number) < order)
    if new := [each for each in earlier if each.id not in known]:
        criteria = baseline.spec.plan.criteria
        known = {**known, **overlaps(criteria, run, new, vault.runs.observation_rows)}
        summary = summary.replace(returning={**summary.returning, baseline.id: known})
        vault.monitoring.keep_summary(run.id, summary.as_text())
    return known


def _summarise(vault: Vault, run: Run) -> RunSummary:
    cohort = vault.cohorts.load_part(run.spec.cohort.name, vault.runs.subjects(run.id))
    own = vault.monitoring.studies_counted(run.id, cohort.name)
    shared = {}
    for other in vault.runs.all():
        if other.id != run.id:
            keys = vault.monitoring.keys_counted(other.id, other.spec.cohort.name)
            shared[other.id] = sum(not keys.isdisjoint(study.keys) for study in own)
            if not (own and keys):
                shared[other.id] = _taken_by_both(run, other)
    return RunSummary(
        drift=drift_summary(vault, run),
        studies=len(own),
        shared={other: count for other, count in shared.items() if count},
        questions={
            name: digest(sorted({i.question for i in cohort.items if i.finding == name}))[:12]
            for name in cohort.findings
        },
        copies=_copies(vault, run, cohort),
    )


def _taken_by_both(first: Run, second: Run) -> int:
    """Count the shared studies where one run's cannot be compared, being erased or unlabelled."""
    one, other = first.spec, second.spec
    is_same = one.cohort.content == other.cohort.content and one.plan.select == other.plan.select
    is_whole = any(each.cohort.sample is None for each in (one, other))
    return min(one.cohort.images, other.cohort.images) if is_same and is_whole else 0


def _copies(vault: Vault, run: Run, cohort: Cohort) -> int:
    signed = {case.image.digest: words_of(case.report) for case in cohort.cases}
    drafting = [DRAFTING] if "questions" in run.spec.abilities else run.spec.probes
    replies = vault.monitoring.replies_about_images(run.id, drafting)
    return len({image for image, text in replies if (signed.get(image) or None) == words_of(text)})
