"""Looking at runs, and signing one."""

import hashlib
import json
from pathlib import Path
from typing import Any

from overread.core import signer
from overread.core.clock import now
from overread.core.errors import OverreadError
from overread.core.files import staged
from overread.findings.results import Results, results_of
from overread.report import signing
from overread.report.document import document
from overread.vault.store import Vault


def view(vault: Vault, run: str | None) -> Results:
    """A run's results, by default the latest's. The look is logged."""
    found = vault.runs.get(run)
    vault.log.record("results.view", run=found.id)
    return results_of(vault, found)


def overview(vault: Vault) -> list[dict[str, Any]]:
    """A line for each run, the latest first."""
    return [
        {
            "run": run.id,
            "started": run.started,
            "model": run.terms.model["name"],
            "cohort": run.terms.cohort["name"],
            "images": run.terms.cohort["images"],
            "complete": run.finished is not None,
            "verdict": (
                results_of(vault, run) if run.terms.plan.criteria else Results(run, ())
            ).verdict,
        }
        for run in vault.runs.all()
    ]


def fingerprint(vault: Vault) -> str:
    return signer.fingerprint(vault.signing_key().public_key())


def write_report(vault: Vault, run: str | None, out: Path, meaning: str) -> dict[str, Any]:
    """Write and sign a run's report, whole or not at all, and return it."""
    out = out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise OverreadError(
            f"{out} is not an empty folder, and a report never replaces anything.",
            remedy="Give --out a new folder.",
        )
    results, head = results_of(vault, vault.runs.get(run)), vault.log.verify()
    this, cohort = results.run.id, results.run.terms.cohort["name"]
    report = document(
        results,
        other_runs=[
            r for r in vault.runs.all() if r.terms.cohort["name"] == cohort and r.id != this
        ],
        exclusions=vault.cohorts.exclusions(cohort),
        signature={
            "signer": vault.user,
            "time": now(),
            "meaning": meaning,
            "fingerprint": fingerprint(vault),
            "audit_log": {"length": head.length, "head": head.hash},
        },
    )
    text = json.dumps(report, indent=1, allow_nan=False) + "\n"
    with staged(out) as draft:
        files = signing.sign({signing.REPORT: text.encode()}, vault.signing_key())
        for name, content in files.items():
            (draft / name).write_bytes(content)
        vault.runs.add_report(this, hashlib.sha256(text.encode()).hexdigest(), text)
    return report
