"""Amends a finished run's plan, as far as its stored replies can answer the new one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from overread.battery.driver import drive
from overread.battery.probe import Probe, Setup
from overread.battery.registry import obstacle, planned_probes
from overread.core.cohort import Cohort
from overread.core.errors import PlanError, join_names
from overread.core.messages import Reply, Request
from overread.core.plan import Criterion, Plan
from overread.core.run import Run
from overread.core.selection import select
from overread.core.stored_requests import key_of
from overread.services.audit.locking import added_since
from overread.services.audit.plans import plan_settings, read_plan, with_uses_as_in
from overread.services.audit.spec import PlanOverrides
from overread.vault.store import Vault

_FIXED = (
    "limit",
    "seed",
    "closed_tokens",
    "open_tokens",
    "out_of_scope",
    "pairs",
    "profile",
    "attacks",
    "select",
)
"""Settings whose change would put other requests to the model, whatever the probes."""

_INHERITED = (*_FIXED, "probes", "findings", "samples", "scope", "uses")
"""Settings that say what to ask, and why. One that an amended plan leaves out stays the run's."""

_REMEDY = (
    "Leave that as it was, or run a new audit. Unless the model is on a server, that reuses every "
    "stored reply that still applies."
)


def amended_plan(run: Run, source: Path | Plan | None, overrides: PlanOverrides) -> Plan:
    """Return the given plan, or else the run's, with the overrides applied."""
    was = run.spec.plan
    plan = read_plan(source or replace(was, amendment=""), overrides)
    if isinstance(source, Path):
        stated = plan_settings(source).keys() | overrides.as_settings().keys()
        inherited = {name: getattr(was, name) for name in _INHERITED if name not in stated}
        # The second time, it undoes the larger samples that a use would bring to a new audit.
        plan = replace(with_uses_as_in(run, replace(plan, **inherited)), **inherited)
    elif source is None:
        kept = (each for each in plan.criteria if not each.example or _is_asked(each, plan))
        plan = replace(plan, criteria=tuple(kept))
    else:
        plan = with_uses_as_in(run, plan)
    return was if plan == replace(was, amendment="") else plan


def amended_cohort(vault: Vault, run: Run, cohort: Cohort, plan: Plan) -> Cohort:
    """Return the run's cases that the plan asks about, or refuse a plan that needs others."""
    was = run.spec.plan
    if changed := [name for name in _FIXED if getattr(plan, name) != getattr(was, name)]:
        raise PlanError(
            f"The plan changes {join_names(changed)}, which needs replies that run {run.id} lacks.",
            remedy=_REMEDY,
        )
    known = set(vault.cohorts.findings(cohort.name))
    unasked = known - set(cohort.findings)
    wanted = plan.findings or (known if was.findings else ())
    if more := unasked & set(wanted) - set(was.findings):
        raise PlanError(f"Run {run.id} did not ask about {join_names(more)}.", remedy=_REMEDY)
    # The run's cases are selected already, and may lack a finding that the whole cohort has.
    asked = replace(
        plan,
        limit=None,
        select=None,
        findings=tuple(name for name in plan.findings if name not in unasked),
        primary_findings=tuple(n for n in plan.primary_findings if n not in was.primary_findings),
        prevalence={name: v for name, v in plan.prevalence.items() if name not in unasked},
    )
    return select(cohort, asked)


def unanswerable(vault: Vault, run: Run, before: Setup, after: Setup) -> dict[str, str]:
    """Return why each probe that the amendment leaves without its replies is not assessed.

    A probe that the run never had is refused, unless other probes' replies answer all of it.
    """
    reasons, unasked = {}, {*run.spec.not_assessed, *added_since(run)}
    for probe in planned_probes(after.plan):
        if probe.id in unasked or obstacle(probe, probe.narrowed(after)):
            continue
        lacking = set(_lacking(vault, run, probe, after))
        if lacking and probe.id not in run.spec.probes:
            raise PlanError(
                f"Run {run.id} has no replies for the probe {probe.id}.", remedy=_REMEDY
            )
        if lacking and lacking - set(_lacking(vault, run, probe, before)):
            reasons[probe.id] = (
                f"the amended plan would put questions to the model that run {run.id} did not, "
                "which takes a new audit"
            )
    return reasons


def _lacking(vault: Vault, run: Run, probe: Probe, setup: Setup) -> list[Request]:
    """Return the requests to the audited model at which the probe's trials lack a stored reply."""
    identities = {"candidate": run.spec.model.identity, "judge": run.spec.judge.identity}
    failed, lacking = vault.exchanges.failures(run.id), list[Request]()

    def respond(requests: Sequence[Request]) -> list[Reply] | None:
        keys = {request: key_of(identities[request.role], request) for request in requests}
        found = vault.exchanges.with_keys(list(keys.values()))
        found |= {key: failed[key] for key in keys.values() if key in failed}
        if absent := [request for request, key in keys.items() if key not in found]:
            lacking.extend(request for request in absent if request.role == "candidate")
            return None
        return [found[keys[request]].reply for request in requests]

    for trial in probe.trials(probe.narrowed(setup)):
        drive(trial, respond)
    return lacking


def _is_asked(criterion: Criterion, plan: Plan) -> bool:
    finding = criterion.by.get("finding")
    in_findings = not (finding and plan.findings) or finding in plan.findings
    return in_findings and plan.includes(criterion.probe)
