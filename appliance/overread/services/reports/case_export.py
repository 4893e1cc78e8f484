"""Writes a run's cases for a data scientist. The file holds patient data, and is not encrypted."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path

from overread.analysis.cases.case_rows import CaseRow, CaseRows, Said
from overread.analysis.results import Results
from overread.analysis.thresholds import is_governed
from overread.core.cohort import Case, Cohort
from overread.core.errors import OverreadError
from overread.core.files import atomic_file
from overread.core.records import Record
from overread.core.threshold import usable
from overread.report import case_csv
from overread.services.audit.loading import results_of
from overread.services.cohorts.reports.keys import redactor_of
from overread.services.review.corrections import settled_observations
from overread.vault.store import Vault

UNENCRYPTED = (
    "The file is unencrypted. It holds patient data under pseudonyms, with no small group "
    "withheld, and erasing a patient will not reach it. Keep it on site, and delete it after use."
)
_EXCEL_ROWS = 2**20


class WrittenCases(Record):
    """The file of cases. `warnings` say where its rows will not give the figures of `results`."""

    out: str
    run: str
    rows: int
    patients: int
    encrypted: bool = False
    notice: str = UNENCRYPTED
    warnings: Sequence[str] = ()


def write_cases(vault: Vault, run: str | None, out: Path) -> WrittenCases:
    """Write a row for each case and question of each probe. It is logged before it appears."""
    vault.require("case.export")
    with atomic_file(out) as draft:
        results = results_of(vault, vault.runs.get(run))
        run_spec, subjects = results.run.spec, vault.runs.subjects(results.run.id)
        names = filter(None, (run_spec.cohort.name, run_spec.plan.out_of_scope))
        cohorts = [vault.cohorts.load_part(name, subjects) for name in names]
        if not (rows := list(_rows(vault, results, cohorts))):
            raise OverreadError(
                f"Run {results.run.id} has no case to export: "
                f"{'they have been erased' if results.erased else 'none has been scored yet'}.",
                remedy="Name another run. `overread runs` lists them.",
            )
        studies = _studies(vault, cohorts)
        content = case_csv.as_csv(results.run.id, rows, _redactor(vault, studies))
        patients = len({row.cases[0].patient for row in rows if isinstance(row.cases[0], Case)})
        counts = {"run": results.run.id, "rows": len(rows), "patients": patients}
        vault.log.record("case.export", **counts, sha256=hashlib.sha256(content).hexdigest())
        draft.write_bytes(content)
    warnings = [*_warnings(results, rows), *_unredacted(vault, studies, rows)]
    return WrittenCases.model_validate({"out": str(out), **counts, "warnings": warnings})


def _rows(vault: Vault, results: Results, cohorts: Sequence[Cohort]) -> Iterator[CaseRow]:
    run = results.run
    used = {n for p in run.spec.probes for t in vault.runs.trials(run.id, p) for n in t.exchanges}
    said = {
        each.id: Said.of(each)
        for each in vault.evidence.exchanges(sorted(used))
        if each.request.role != "judge"
    }
    rows = CaseRows(cohorts, said)
    for name in run.spec.probes:
        has_grades = name in results.review_state.figures
        graded = settled_observations(vault, run, name) if has_grades else None
        thresholds = usable(run.stats.thresholds) if is_governed(name) else {}
        probe, trials = results.definitions.probes[name], vault.runs.trials(run.id, name)
        yield from rows.of(probe, trials, graded, thresholds)


def _studies(vault: Vault, cohorts: Sequence[Cohort]) -> dict[str, str]:
    """Return the study of each image, by its digest."""
    return {
        instance.case.image.digest: instance.identity.study
        for cohort in cohorts
        for instance in vault.cohorts.instances(cohort.name)
    }


def _redactor(vault: Vault, studies: Mapping[str, str]) -> case_csv.Redactor:
    """Return what cuts a header's identifiers from a reply, which may have read them off a film."""

    @cache
    def of_image(digest: str) -> Callable[[str], str]:
        return lru_cache(maxsize=64)(redactor_of(vault, studies.get(digest, "")))

    return lambda case, text: of_image(case.image.digest)(text)


def _unredacted(vault: Vault, studies: Mapping[str, str], rows: Sequence[CaseRow]) -> Iterator[str]:
    images = {row.cases[0].image.digest for row in rows if isinstance(row.cases[0], Case)}
    if unknown := sum(not vault.study_reports.patient_of(studies.get(i, "")) for i in images):
        yield (
            f"No name or number could be cut from the replies about {unknown:,} of the cases, "
            "which had no DICOM header or were ingested by the first release."
        )


def _warnings(results: Results, rows: Sequence[CaseRow]) -> Iterator[str]:
    if not results.complete:
        yield "The run is incomplete, so the file has only what has been scored so far."
    if results.erased:
        yield "Erased patients are left out, so the rows no longer give the run's stored figures."
    if results.erased and results.review_state.figures:
        yield "Since the erasure, grades cannot be matched to cases. The readings are the judge's."
    elif results.review_state.adjustments:
        yield (
            "Graded cases have their grades. The run's figures also allow for the cases that were "
            "not graded, so they can differ from those that the rows give."
        )
    if len(rows) >= _EXCEL_ROWS:
        yield f"Excel opens only the first {_EXCEL_ROWS:,} lines of it."
