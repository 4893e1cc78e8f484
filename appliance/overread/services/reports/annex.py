"""The encrypted annex of example failures."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from pydantic import Field

from overread.analysis.cases.case_detail import CaseDetail
from overread.analysis.cases.case_list import CaseEntry
from overread.analysis.cases.examples import examples
from overread.core.clock import now
from overread.core.definitions import MetricDefinition
from overread.core.errors import OverreadError
from overread.core.files import atomic_file
from overread.core.observation import MetricValue
from overread.core.records import Record
from overread.report import annex
from overread.services.audit import case_lookup
from overread.services.audit.case_lookup import RunMetric, load_case_detail
from overread.services.audit.image_loading import load_image
from overread.services.audit.loading import results_of
from overread.vault.keys import new_recovery_key
from overread.vault.store import Vault

MOST_EXAMPLES = 200
MOST_SLICES = 3000


class WrittenAnnex(Record):
    out: str
    run: str
    examples: int
    passphrase: str = Field(repr=False)


def write_annex(vault: Vault, run: str | None, out: Path, each: int = 3) -> WrittenAnnex:
    """Write up to `each` failures per figure. The passphrase is returned, and stored nowhere."""
    vault.require("annex.export")
    with atomic_file(out) as draft:
        results = results_of(vault, vault.runs.get(run))

        def cases_behind(figure: MetricValue, metric: MetricDefinition) -> Iterator[CaseEntry]:
            return case_lookup.stored_cases(vault, RunMetric(results.run.id, figure, metric))

        found = examples(results, each, cases_behind)
        if not 0 < (count := sum(len(figure.entries) for figure in found)) <= MOST_EXAMPLES:
            raise OverreadError(
                f"That would be {count} examples, and an annex takes {MOST_EXAMPLES}."
                if count
                else f"Run {results.run.id} has no stored failure to show.",
                remedy="Give --examples a smaller number."
                if count
                else "An annex shows wrong answers, not missing ones. See `overread results`.",
            )
        passphrase = new_recovery_key()[:29]  # 120 bits
        parts = [
            (figure, [load_case_detail(vault, results.run.id, entry) for entry in figure.entries])
            for figure in found
        ]
        _check_size([detail for _, details in parts for detail in details], each)
        load = partial(load_image, vault)
        content = annex.encrypt_annex(results.run, parts, load, vault.user, now(), passphrase)
        draft.write_bytes(content)
        vault.log.record(
            "annex.export",
            run=results.run.id,
            subjects=sorted({s.id for f in found for e in f.entries for s in e.seen.subjects}),
            sha256=hashlib.sha256(content).hexdigest(),
        )
    return WrittenAnnex(out=str(out), run=results.run.id, examples=count, passphrase=passphrase)


def _check_size(details: Sequence[CaseDetail], each: int) -> None:
    """Refuse too many slices, unless there is only one example for each figure."""
    showings = (showing for detail in details for showing in detail.showings)
    sheets = {stack.images for showing in showings for stack in showing.stacks if stack.windows}
    if (slices := sum(map(len, sheets))) > MOST_SLICES and each > 1:
        raise OverreadError(
            f"Those examples show {slices:,} slices, and an annex takes {MOST_SLICES:,}.",
            remedy="Give --examples a smaller number.",
        )
