"""A run's figures as a file for a spreadsheet."""

import hashlib
from pathlib import Path
from typing import Any

from overread.analysis.results import results_of
from overread.core.files import atomic_file
from overread.report import csv_export
from overread.report.document import public_criteria, public_figures
from overread.vault.store import Vault


def write_csv(vault: Vault, run: str | None, out: Path) -> dict[str, Any]:
    """Every figure, as a report would show it."""
    vault.require("results.export")
    with atomic_file(out) as draft:
        results = results_of(vault, vault.runs.get(run))
        content = csv_export.as_csv(
            results.run.id, results.complete, public_figures(results), public_criteria(results)
        )
        draft.write_bytes(content)
        digest = hashlib.sha256(content).hexdigest()
        vault.log.record("results.export", run=results.run.id, sha256=digest)
    return {"out": str(out), "run": results.run.id, "figures": len(results.figures)}
