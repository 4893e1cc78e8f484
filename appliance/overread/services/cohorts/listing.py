"""Describes a stored cohort."""

from typing import Any

from overread.analysis.cohort_summary import summarise_cohort
from overread.vault.store import Vault


def describe_cohort(vault: Vault, name: str) -> dict[str, Any]:
    """Its counts, as `ingest` gives them, and how many files were left out for each reason."""
    counts = summarise_cohort(vault.cohorts.load(name), vault.cohorts.findings(name)).as_json()
    [held] = (line.held for line in vault.cohorts.lines() if line.name == name)
    return {"cohort": name, **counts, "held": held, "exclusions": vault.cohorts.exclusions(name)}
