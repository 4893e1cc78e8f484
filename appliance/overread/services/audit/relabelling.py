"""Gives a finished run's cases the labels that reviewers have corrected since."""

from dataclasses import replace

from overread.battery.probe import Setup
from overread.battery.registry import probes
from overread.core.label_origin import BY_REVIEWER
from overread.core.run import Run
from overread.services.audit.listed_cases import with_corrections
from overread.vault.store import Vault


def with_corrected_labels(vault: Vault, run: Run, setup: Setup) -> tuple[Setup, dict[str, str]]:
    """Return the setup with those labels, and why some probes cannot take them.

    A pair was chosen by its labels, so one with a corrected label is dropped.
    """
    corrections, labels = vault.label_corrections, vault.label_corrections.since(run.id)
    items = tuple(
        replace(item, id=corrections.add_item(item.id, label), gold=label, origin=BY_REVIEWER)
        if (label := labels.get(item.id))
        else item
        for item in setup.cohort.items
    )
    cohort = replace(setup.cohort, items=items)
    images = {item.image.digest for item in setup.cohort.items if item.id in labels}
    obstacles = {}
    if any(case.prior and case.prior.film.digest in images for case in cohort.cases):
        why = "a reviewer corrected the label of a prior study, which takes a new audit"
        obstacles = {name: why for name, probe in probes().items() if probe.label_use.of_priors}
    if setup.enrichment:
        changed = [(item, labels[item.id]) for item in setup.cohort.items if item.id in labels]
        as_read = vault.enrichments.labels_as_read(cohort.name, run.id)
        setup = replace(setup, enrichment=with_corrections(setup.enrichment, changed, as_read))
    return replace(setup, cohort=cohort, pairs=vault.pairs.of_run(run.id, cohort)), obstacles
