"""This module describes a stored cohort."""

from overread.analysis.cautions.ingest_cautions import warnings_about
from overread.analysis.cohorts.cohort_summary import summarise_cohort, with_readers
from overread.core.cohort_counts import CohortCounts
from overread.services.cohorts.reports.summary import count_reports
from overread.services.cohorts.summaries import CohortOverview, StudyParts
from overread.vault.store import Vault


def count_cohort(vault: Vault, name: str) -> tuple[CohortCounts, StudyParts]:
    cohort = vault.cohorts.load(name, only_to_count=True)
    counts = summarise_cohort(cohort, vault.cohorts.findings(name))
    return with_readers(counts, cohort, counts.findings), StudyParts.of(cohort.cases)


def describe_cohort(vault: Vault, name: str) -> CohortOverview:
    """Return a cohort's counts, and how many files were left out for each reason."""
    counts, parts = count_cohort(vault, name)
    [held] = (line.held for line in vault.cohorts.lines() if line.name == name)
    exclusions = vault.exclusions.counts(name)
    warnings = warnings_about(
        counts.case_notes,
        vault.exclusions.studies_without_a_case(name),
        vault.pulls.partial_studies(name),
    )
    return CohortOverview(
        cohort=name,
        **counts.model_dump(),
        held=held,
        exclusions=exclusions,
        study_reports=count_reports(vault, name),
        study_parts=parts,
        warnings=warnings,
    )
