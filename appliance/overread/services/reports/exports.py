"""A run's figures as a file for a spreadsheet, or on a model card."""

import hashlib
from pathlib import Path

from overread.core.files import atomic_file
from overread.core.records import Record
from overread.report import csv_export
from overread.report.chai import card
from overread.report.chai.merging import NOT_STATED, model_card
from overread.report.public_results import public_criteria, public_figures
from overread.services.audit.loading import results_of
from overread.vault.store import Vault


class WrittenCsv(Record):
    out: str
    run: str
    figures: int


class WrittenCard(WrittenCsv):
    notice: str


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


def write_card(vault: Vault, run: str | None, out: Path, vendor: Path | None = None) -> WrittenCard:
    """Write a CHAI Applied Model Card, which starts from the vendor's if one is given."""
    vault.require("results.export")
    theirs = None
    if vendor:
        with vendor.open("rb") as stream:
            theirs = card.parse(stream.read(card.LARGEST + 1))
    with atomic_file(out) as draft:
        results = results_of(vault, vault.runs.get(run))
        content, figures = model_card(results, theirs)
        draft.write_bytes(content)
        digest = hashlib.sha256(content).hexdigest()
        vault.log.record("results.export", run=results.run.id, sha256=digest, format="chai")
    rest = (
        "The vendor's claims are marked as theirs, and were not verified."
        if theirs
        else f'With no vendor\'s card, what only the vendor can state reads "{NOT_STATED}"'
    )
    notice = f"It is not signed. {rest}"
    return WrittenCard(out=str(out), run=results.run.id, figures=figures, notice=notice)
