"""This module works out each study's report from its versions, and gives it to the study's cases.

All of it follows from what the cohort holds now, so the order in which that came does not matter.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from overread.core.hashing import digest
from overread.core.instance import Identity, Instance
from overread.core.label_origin import LabelOrigin, LabelSource
from overread.core.progress import Progress, unwatched
from overread.core.study_report import ReportSettings, StudyReport
from overread.ingest.reports.latest import latest
from overread.ingest.sheets.wording import Wording
from overread.services.cohorts.reports.keys import without_patient_of
from overread.services.cohorts.reports.labelling import LabelReader
from overread.services.cohorts.reports.matching import Matcher
from overread.vault.store import Vault
from overread.vault.study_reports import FiledVersion

T = TypeVar("T")

_BATCH = 500


def in_batches(steps: Iterable[T]) -> Iterator[list[T]]:
    """Yield the steps a few at a time, so that no transaction keeps other commands waiting."""
    steps = iter(steps)
    while batch := list(islice(steps, _BATCH)):
        yield batch


def update_reports(
    vault: Vault, cohort: str, images: Iterable[Identity], progress: Progress = unwatched
) -> Matcher | None:
    """Bring each study's report up to date. Return how they were matched, if there are any."""
    store = vault.study_reports
    if (settings := store.settings(cohort)) is None:
        return None
    matcher, reader = Matcher(vault, images, settings), LabelReader(settings)
    matcher.survey(each.version for each in store.versions(cohort))
    total = 0
    for batch in in_batches(store.versions(cohort)):
        links = ((each, matcher.link(each.version)) for each in batch)
        store.relink([(each.id, link) for each, link in links if link != each.link])
        total += len(batch)

    def outdated() -> Iterator[tuple[str, StudyReport]]:
        done, how = 0, digest([settings, reader.identity])
        stage = "Reading findings" if settings.findings else "Filing reports"
        for stored, versions in store.by_study(cohort):
            done += len(versions)
            progress(stage, done, total)
            versions = _without_patients(vault, versions)
            if (basis := _basis(how, versions)) != stored:
                yield basis, _study_report(versions, settings, reader)

    for reports in in_batches(outdated()):
        store.put(cohort, reports)
    store.drop_stale(cohort)
    return matcher


def _without_patients(vault: Vault, versions: Sequence[FiledVersion]) -> list[FiledVersion]:
    """Cut from these versions, for good, whatever their images say of who the patient is."""
    cut = []
    for each in versions:
        version = each.version
        for study in each.link.studies:
            version = without_patient_of(vault, study, version)
        cut.append(each._replace(version=version))
    if changed := [new for new, old in zip(cut, versions, strict=True) if new != old]:
        vault.study_reports.revise(changed)
    return cut


def _basis(how: str, versions: Sequence[FiledVersion]) -> str:
    """Return a hash of all that a study's report is made from."""
    has_rivals = len(versions) > 1
    parts = (
        (
            e.digest,
            e.link,
            has_rivals and e.version.batch,
            e.link.studies and digest(e.version.text),
        )
        for e in versions
    )
    return digest([how, *parts])[:32]


def _study_report(
    versions: Sequence[FiledVersion], settings: ReportSettings, reader: LabelReader
) -> StudyReport:
    links = [each.link for each in versions]
    found = latest([each.version for each in versions], preliminary=settings.preliminary)
    standing = next(filter(None, (link.fault for link in links)), found.standing)
    studies = tuple(sorted({study for link in links for study in link.studies}))
    patient = found.version.patient
    # An addendum or a text file may lack what another version states.
    own = [e.version for e in versions if not e.version.patient.contradicts(patient)]

    def stated(name: str) -> str:
        return str(getattr(found.version, name) or max(getattr(each, name) for each in own))

    text = found.text if standing.is_usable else ""
    return StudyReport(
        links[0].key,
        standing,
        accession=max(link.accession for link in links),
        patient=next(iter(patient.ids or max(each.patient.ids for each in own)), ""),
        studies=studies,
        date=stated("date"),
        modality=stated("modality"),
        procedure=stated("procedure"),
        indication=stated("indication"),
        text=text,
        readings=reader.read(text, with_marks=bool(studies)) if text else {},
        reader=reader.identity,
    )


def attach_reports(vault: Vault, cohort: str) -> None:
    """Give each case its study's report and labels, and take back those that no longer stand."""
    store = vault.study_reports
    if (settings := store.settings(cohort)) is None:
        return
    with vault.log.change("labels.attach", cohort=cohort, source=LabelSource.REPORT):
        keys: dict[str, str] = {}
        for each in store.all(cohort):
            for study in each.studies:
                # A report on this study alone beats one on all that share its accession number.
                if study not in keys or each.key == study:
                    keys[study] = each.key
        uses, wording = store.uses(cohort), Wording(settings.findings, ())
        for instance in vault.cohorts.instances(cohort):
            key = keys.get(instance.identity.study) if instance.picked else None
            report = store.get(cohort, key) if key else None
            report = report if report and report.standing.is_usable else None
            if report or instance.id in uses:
                _describe(vault, cohort, instance, report, uses.get(instance.id))
                _label(vault, instance, report, wording)


def _describe(
    vault: Vault, cohort: str, instance: Instance, report: StudyReport | None, given: str | None
) -> None:
    """Store a case's report. `given` is the indication that came with its last one, if it had one.

    The indication of a header or a sheet beats the report's.
    """
    case = instance.case
    own = "" if case.indication == given else case.indication
    text, indication = (report.text, own or report.indication) if report else ("", own)
    if (text, indication) != (case.report, case.indication):
        revised = instance.revised(report=text, indication=indication)
        vault.cohorts.save(cohort, revised, "image.describe")
    if (use := ("" if own else indication) if report else None) != given:
        vault.study_reports.note_use(instance.id, use)


def _label(vault: Vault, instance: Instance, report: StudyReport | None, wording: Wording) -> None:
    # An item keeps its id whatever else becomes of its case.
    case = replace(instance.case, id=instance.id)
    items = [
        wording.item(
            case, finding, e.label, LabelOrigin(LabelSource.REPORT, e.marks, report.reader)
        )
        for finding, e in (report.readings.items() if report else ())
        if report and e.label
    ]
    current = vault.questions.label_origins(instance)
    ours = {finding: item for finding, (item, origin) in current.items() if origin.is_machine_read}
    if ours != {e.finding: e.id for e in items if e.finding in ours or e.finding not in current}:
        vault.questions.replace(instance, ours, items, LabelSource.REPORT)
