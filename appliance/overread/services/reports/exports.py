"""A run's figures as a file for a spreadsheet."""

import hashlib
from pathlib import Path

from overread.core.files import atomic_file
from overread.core.records import Record
from overread.report import csv_export
from overread.report.public_results import public_criteria, public_figures
from overread.services.audit.loading import results_of
from overread.vault.store import Vault


class WrittenCsv(Record):
    out: str
    run: str
    figures: int


def write_csv(vault: Vault, run: str | None, out: Path) -> WrittenCsv:
    """Write every figure to a CSV file, with small groups suppressed as in a report."""
    vault.require("results.export")
    with atomic_file(out) as draft:
        results = results_of(vault, vault.runs.get(run))
        content = csv_export.as_csv(results, public_figures(results), public_criteria(results))
        draft.write_bytes(content)
        digest = hashlib.sha256(content).hexdigest()
        vault.log.record("results.export", run=results.run.id, sha256=digest)
    return WrittenCsv(out=str(out), run=results.run.id, figures=len(results.figures))
