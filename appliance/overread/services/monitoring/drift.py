"""Summarises a run's studies, images and answers, so that drift can be told from them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from PIL import Image

from overread.analysis.cases.marked_drafts import lists_errors
from overread.analysis.comparison.drafts import DRAFTING
from overread.analysis.monitoring.drift.answers import ANY_FINDING
from overread.analysis.monitoring.drift.groups import EQUIPMENT
from overread.analysis.monitoring.drift.identity import facts_of
from overread.analysis.monitoring.drift.image_features import MOST_IMAGES, histograms
from overread.analysis.monitoring.drift.summary import (
    Answers,
    DriftSummary,
    FindingAnswers,
    Group,
    groups_of,
)
from overread.battery.registry import definitions_of
from overread.core.cohort import UNKNOWN, YES_NO, Case
from overread.core.draft_errors import DraftErrors
from overread.core.instance import Examination
from overread.core.run import Run
from overread.stats.intervals import Z
from overread.vault.store import Vault

_ASKING = ("factuality", "fairness", "reliance")
"""The probes that tag the answer to the plain question as `said`. The first that ran is used."""


def drift_summary(vault: Vault, run: Run) -> DriftSummary:
    """Return a run's aggregates, from as much of it as has not been erased."""
    name = run.spec.cohort.name
    cohort = vault.cohorts.load_part(name, vault.runs.subjects(run.id))
    cases, chosen = cohort.cases, one_of_each_patient(cohort.cases)
    examinations = {
        digest: each.examination
        for each in vault.cohorts.instances(name)
        for digest in (each.original, each.case.image.digest)
        if each.examination.scanner
    }
    made = [(c.patient, e.scanner) for c in cases if (e := examinations.get(c.image.digest))]
    asking = next((each for each in _ASKING if each in run.spec.probes), "")
    drafting = DRAFTING if DRAFTING in run.spec.probes else ""
    if "questions" not in run.spec.abilities:
        asking, drafting = "", asking or drafting
    drafts = _drafted_findings(vault, run)
    return DriftSummary(
        run=run.id,
        patients=len(chosen),
        is_enriched=_is_enriched(run, asking or drafting),
        model=facts_of(run.spec),
        case_mix={
            attribute: groups_of(case.groups[attribute] for case in chosen)
            for attribute in (chosen[0].groups if chosen else ())
            if attribute != "view"
        },
        acquisition=_acquisition(chosen, examinations),
        scanners=groups_of(scanner for _, scanner in set(made)),
        images=histograms(_images(vault, chosen[:MOST_IMAGES])),
        questions={item.finding: item.question for item in cohort.items if item.finding},
        answers=_answers(vault, run, asking),
        answers_in_drafts=_answers(vault, run, drafting),
        drafts=len(drafts),
        drafted=groups_of(finding for own in drafts for finding in own),
    )


def one_of_each_patient(cases: Sequence[Case]) -> list[Case]:
    """Return a random case of each patient, in a random order: both go by hashes."""
    return sorted({case.patient: case for case in cases}.values(), key=lambda case: case.patient)


def _is_enriched(run: Run, probe: str) -> bool:
    cohort, spec = run.spec.cohort, run.spec
    is_sampled = False
    if probe and ("questions" in spec.abilities or probe in spec.plan.samples):
        is_sampled = definitions_of(run).probes[probe].is_sampled(spec.plan.samples)
    return bool(
        cohort.sample
        or cohort.unheeded_list
        or (cohort.enrichment and cohort.enrichment.is_enriched)
        or (is_sampled and spec.plan.sample_size(probe) < cohort.images)
    )


def _acquisition(
    cases: Sequence[Case], examinations: Mapping[str, Examination]
) -> dict[str, dict[str, Group]]:
    read = [found for case in cases if (found := examinations.get(case.image.digest))]
    return {
        **{name: groups_of(getattr(each, name) for each in read) for name in EQUIPMENT},
        "view": groups_of(case.view or UNKNOWN for case in cases),
        "modality": groups_of(case.modality or UNKNOWN for case in cases),
    }


def _images(vault: Vault, cases: Sequence[Case]) -> Iterator[Image.Image]:
    for case in cases:
        if vault.cohorts.has_image(case.image.digest):
            yield vault.cohorts.image(case.image.stored)


def _answers(vault: Vault, run: Run, probe: str) -> dict[str, FindingAnswers]:
    """Count one answer of each patient about each finding. A missing reply is left out."""
    said: dict[str, dict[str, tuple[str, bool]]] = defaultdict(dict)
    for _, patients, _, by, _ in vault.runs.observation_rows(run.id, probe):
        if "said" in by and by.get("label") in YES_NO:
            said[by.get("finding", "")][patients[0]] = by["label"], by["said"] == "yes"
    found = {}
    for finding, own in sorted(said.items()):
        counts = Counter(own.values())
        present, absent = (
            Answers(
                patients=counts[label, True] + counts[label, False], positive=counts[label, True]
            )
            for label in YES_NO
        )
        value, error = _prevalence(run, finding)
        found[finding] = FindingAnswers(
            present=present, absent=absent, prevalence=value, prevalence_error=error
        )
    return found


def _prevalence(run: Run, finding: str) -> tuple[float | None, float]:
    """Return the site's prevalence of a finding, with its standard error."""
    design = run.spec.cohort.enrichment
    if design and not design.is_narrowed and (read := design.prevalence.get(finding)):
        return read.value, (read.high - read.low) / (2 * Z)
    return run.spec.plan.prevalence.get(finding), 0


def _drafted_findings(vault: Vault, run: Run) -> list[set[str]]:
    """Return the findings that one draft of each patient states, as the judge listed them."""
    trials = {
        seen.subjects[0].patient: exchanges
        for _, exchanges, seen in vault.evidence.measured(run.id, DRAFTING, "silent")
    }
    rulings = (
        DraftErrors.of(ruling.reply)
        for exchanges in trials.values()
        for ruling in filter(lists_errors, vault.evidence.exchanges(exchanges))
    )
    stated = ({*each.draft_findings} for each in rulings if each)
    return [own - {""} | {ANY_FINDING} if own else own for own in stated]
