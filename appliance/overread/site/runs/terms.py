"""What is fixed before a run's first request, and holding the run to it."""

import platform
from collections.abc import Mapping
from typing import Any

from overread import __version__, seal
from overread.battery.catalogue import obstacle, planned, probes
from overread.battery.probe import Probe, Setup
from overread.core.errors import ModelError
from overread.core.exchange import Participant
from overread.core.run import METHOD, Run, Terms
from overread.seal import kernel
from overread.vault.store import Vault


def locked(
    vault: Vault,
    setup: Setup,
    cohort: Mapping[str, Any],
    model: Mapping[str, Any],
    judge: Participant,
    obstacles: Mapping[str, str],
    rescores: Run | None = None,
) -> Run:
    """Start a run. `obstacles` are those that are known already."""
    versions, not_assessed, remarks = {}, {}, {}
    for probe in planned(setup.plan):
        own = probe.narrowed(setup)
        if why := obstacles.get(probe.id) or obstacle(probe, own):
            not_assessed[probe.id] = why
        else:
            versions[probe.id], remarks[probe.id] = probe.version, _remarks(probe, own, setup)
    network = least_sealed(rescores) if rescores else _network(model)
    software = {
        "overread": __version__,
        "python": platform.python_version(),
        "machine": platform.machine(),
    }
    terms = Terms(
        plan=setup.plan,
        cohort=cohort,
        model=model,
        judge=judge.description,
        probes=versions,
        not_assessed=not_assessed,
        environment=network | software,
        abilities=sorted(setup.abilities),
        remarks={name: said for name, said in remarks.items() if said},
        rescores=rescores.id if rescores else None,
        method=METHOD,
    )
    return vault.runs.start(terms, setup.cohort, setup.pairs, setup.outside)


def least_sealed(run: Run) -> dict[str, str]:
    """The run's environment, with this process's seal if that is the weaker."""
    now, recorded = seal.reached(), dict(run.terms.environment)
    weaker = seal.LEVELS.index(now.level) > seal.LEVELS.index(recorded["seal"])
    return recorded | now.as_recorded() if weaker else recorded


def _network(model: Mapping[str, Any]) -> dict[str, str]:
    recorded = seal.reached().as_recorded()
    if "cluster" in model:
        relays = "fenced" if kernel.can_ask() else "unfenced"
        recorded |= {"opened": f"Ray at {model['cluster']}", "relays": relays}
    return recorded


def _remarks(probe: Probe, own: Setup, whole: Setup) -> list[str]:
    taken, all_of = len(own.cohort.cases), len(whole.cohort.cases)
    sampled = f"It used a seeded sample of {taken} of the {all_of} images, favouring rare labels."
    return [sampled] * (taken < all_of) + list(probe.remarks(own))


def setup_of_run(vault: Vault, run: Run) -> Setup:
    """What the run was locked with, whatever has been ingested since."""
    terms, subjects = run.terms, vault.runs.subjects(run.id)
    cohort = vault.cohorts.load_part(terms.cohort["name"], subjects)
    outside = terms.plan.out_of_scope
    return Setup(
        cohort,
        terms.plan,
        frozenset(terms.abilities),
        vault.pairs.of_run(run.id, cohort),
        vault.cohorts.load_part(outside, subjects) if outside else None,
    )


def require_unchanged(run: Run, same: Mapping[str, bool]) -> None:
    versions = all(probes()[name].version == v for name, v in run.terms.probes.items())
    for what, holds in {**same, "version of a probe": versions}.items():
        if not holds:
            raise ModelError(
                f"The {what} has changed since run {run.id} started.",
                remedy="Start a new run. It uses again every stored reply that still applies.",
            )
