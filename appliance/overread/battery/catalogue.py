"""Every probe, found by its file in `probes/`."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache

from overread.battery import probes as package
from overread.battery.probe import Metric, Probe
from overread.core.errors import PlanError, listed
from overread.core.plan import Plan


@cache
def probes() -> Mapping[str, Probe]:
    modules = (found.name for found in pkgutil.iter_modules(package.__path__))
    found = (importlib.import_module(f"{package.__name__}.{name}").PROBE for name in modules)
    return {probe.id: probe for probe in found}


@cache
def metrics() -> Mapping[str, Metric]:
    return {name: m for probe in probes().values() for name, m in probe.metric_ids().items()}


def planned(plan: Plan) -> list[Probe]:
    """The probes of a plan, once every name in it is known."""
    if unknown := set(plan.probes) - probes().keys():
        raise PlanError(
            f"There is no probe named {listed(unknown)}.",
            remedy=f"Choose from: {listed(probes())}.",
        )
    for criterion in plan.criteria:
        metric = metrics().get(criterion.metric)
        if metric is None or set(criterion.by) not in map(set, metric.by):
            raise PlanError(
                f"No probe reports {criterion.metric} by {listed(criterion.by)}.",
                remedy="`overread probes` lists the metrics and their slices.",
            )
    return [probes()[name] for name in plan.probes or probes()]
