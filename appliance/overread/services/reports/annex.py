"""The encrypted annex of example failures."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from overread.analysis.case_detail import load_case_detail
from overread.analysis.examples import Examples, examples
from overread.analysis.results import results_of
from overread.core.clock import now
from overread.core.errors import OverreadError
from overread.core.files import atomic_file
from overread.report import annex
from overread.services.audit import case_lookup
from overread.vault.keys import new_recovery_key
from overread.vault.store import Vault

MOST_EXAMPLES = 200


def write_annex(vault: Vault, run: str | None, out: Path, each: int = 3) -> dict[str, Any]:
    """Up to `each` failures of each figure. The passphrase is returned, and stored nowhere."""
    vault.require("annex.export")
    with atomic_file(out) as draft:
        results = results_of(vault, vault.runs.get(run))
        found = examples(vault, results, each)
        if not 0 < (count := sum(len(figure.entries) for figure in found)) <= MOST_EXAMPLES:
            raise OverreadError(
                f"That would be {count} examples, and an annex takes {MOST_EXAMPLES}."
                if count
                else f"Run {results.run.id} has no stored failure to show.",
                remedy="Give --examples a smaller number." if count else "It needs no annex.",
            )
        passphrase = new_recovery_key()[:29]  # 120 bits
        parts = [(figure, list(_cases(vault, results.run.id, figure))) for figure in found]
        content = annex.encrypt_annex(results.run, parts, vault.user, now(), passphrase)
        draft.write_bytes(content)
        vault.log.record(
            "annex.export",
            run=results.run.id,
            subjects=sorted({s.id for f in found for e in f.entries for s in e.seen.subjects}),
            sha256=hashlib.sha256(content).hexdigest(),
        )
    return {"out": str(out), "run": results.run.id, "examples": count, "passphrase": passphrase}


def _cases(vault: Vault, run: str, figure: Examples) -> Iterator[dict[str, Any]]:
    for entry in figure.entries:
        looked = load_case_detail(vault, run, entry)
        yield annex.case(looked, case_lookup.images(vault, looked))
