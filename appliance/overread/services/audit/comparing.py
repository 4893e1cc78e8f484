"""Comparing two runs."""

from dataclasses import replace

from overread.analysis.comparison import paired
from overread.analysis.comparison.paired import Comparison
from overread.vault.store import Vault


def compare(vault: Vault, first: str, second: str, margin: float | None = None) -> Comparison:
    """The second run against the first. The look is logged, and so is that at the changed cases."""
    vault.require("compare.view")
    found = paired.compare(vault, vault.runs.get(first), vault.runs.get(second), margin)
    runs = [found.first.run.id, found.second.run.id]
    vault.log.record("compare.view", runs=runs, margin=found.margin and found.margin.value)
    if not vault.may("case.view"):
        return replace(found, cases=None)
    if found.cases:
        vault.log.record("case.view", runs=runs, listed=True)
    return found
