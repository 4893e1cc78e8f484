"""Looking at runs, and signing one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from overread.core import signer
from overread.findings.agreement import agreement_of
from overread.findings.results import Results, results_of
from overread.vault.store import Vault


def view(vault: Vault, run: str | None) -> Results:
    """A run's results, by default the latest's. The look is logged."""
    found = vault.runs.get(run)
    vault.log.record("results.view", run=found.id)
    return results_of(vault, found)


def overview(vault: Vault) -> list[dict[str, Any]]:
    """A line for each run, the latest first. An incomplete run's figures are not computed."""
    return [
        {
            "run": run.id,
            "started": run.started,
            "model": run.terms.model["name"],
            "cohort": run.terms.cohort["name"],
            "images": run.terms.cohort["images"],
            "complete": run.finished is not None,
            "verdict": Results(run, run.figures or (), agreement_of(vault, run)).verdict,
        }
        for run in vault.runs.all()
    ]


def fingerprint(vault: Vault) -> str:
    return signer.fingerprint(vault.signing_key().public_key())


def write_report(
    vault: Vault,
    run: str | None,
    out: Path,
    meaning: str,
    *,
    conditions: Sequence[str] = (),
    review_date: str | None = None,
    certificates: Sequence[Path] = (),
    compare_with: str | None = None,
) -> dict[str, Any]:
    """Write and sign a run's report, whole or not at all, and return it."""
    from overread.site.reports import signatures  # Typst and pyHanko take a second to load

    signing = signatures.Signing(meaning, conditions, review_date, certificates)
    return signatures.write(vault, run, out, signing, compare_with)
