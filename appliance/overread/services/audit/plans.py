"""Reads a plan, writes a starter plan, and checks a plan against a cohort."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from importlib import resources
from itertools import groupby
from pathlib import Path
from string import Template
from typing import Any

from overread.analysis.cohorts.cohort_summary import summarise_cohort
from overread.analysis.cohorts.run_cohort import summarise_run
from overread.analysis.plan_check.prospects import prospects_of
from overread.analysis.plan_check.record import ANY_ROUTE, PlanCheck, Route
from overread.battery.probe import Setup
from overread.battery.registry import example_criteria, metrics, planned_probes, probes
from overread.battery.uses.criteria import Offered, brings_criteria, with_use_criteria
from overread.battery.uses.limits import require_known_limits
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.definitions import probe_of
from overread.core.errors import PlanError
from overread.core.plan import DECLARATIONS, DEFAULT_SAMPLE, Plan
from overread.core.plan_format import FORMAT, parse_plan
from overread.core.profile_format import parse_profile
from overread.core.run import Run
from overread.core.selection import select
from overread.core.study_report import ReportSettings
from overread.core.threshold import require_findings
from overread.services.audit.attacks.files import read_attacks
from overread.services.audit.listed_cases import as_listed, unheeded_list
from overread.services.audit.pair_forecast import foresee_pairs
from overread.services.audit.profiles.files import read_profile
from overread.services.audit.settings_files import settings_in
from overread.services.audit.spec import PlanOverrides
from overread.vault.store import Vault


def read_plan(source: Path | Plan | None, overrides: PlanOverrides | None = None) -> Plan:
    """Return the plan in a file, the given plan or the default one, with any overrides applied."""
    overrides = overrides or PlanOverrides()
    settings = plan_settings(source) if isinstance(source, Path) else asdict(source or Plan())
    settings = _overlaid(settings, overrides.as_settings())
    if isinstance(stated := settings.get("profile"), str):
        folder = source.parent if isinstance(source, Path) and not overrides.profile else Path()
        settings["profile"] = read_profile(stated, folder)
    elif stated is not None:
        settings["profile"] = parse_profile(stated)
    if isinstance(stated := settings.get("attacks"), str):
        folder = source.parent if isinstance(source, Path) and not overrides.attacks else Path()
        settings["attacks"] = read_attacks(folder / stated)
    elif stated is not None and isinstance(source, Path):
        raise PlanError("The plan's attacks is not valid.", remedy="Give its file, in quotes.")
    plan = parse_plan(settings)
    planned_probes(plan)
    require_known_limits(plan)
    return plan


def plan_settings(path: Path) -> dict[str, object]:
    """Return a plan file's settings. Only its format number is checked."""
    return settings_in(path, "plan", FORMAT)


def with_examples(plan: Plan, cohort: Cohort) -> Plan:
    return replace(plan, criteria=tuple(example_criteria(plan, cohort)))


def with_uses(plan: Plan, selected: Cohort, *, takes_questions: bool) -> Plan:
    """Return the plan with the criteria that its uses bring, for the cases that it selects."""
    if not brings_criteria(plan):
        return plan
    counts = summarise_cohort(selected, selected.findings, [])
    return with_use_criteria(plan, Offered.by(counts, takes_questions=takes_questions))


def with_uses_as_in(run: Run, plan: Plan) -> Plan:
    """Return the plan with the criteria that its uses bring, for a run's cases and model."""
    takes_questions = "questions" in run.spec.abilities
    return with_use_criteria(plan, Offered.by(run.spec.cohort, takes_questions=takes_questions))


def with_examples_for(vault: Vault, cohort: str, plan: Plan) -> Plan:
    """Return the plan with example limits for what it selects, as a run with no plan file has."""
    return with_examples(plan, select(vault.cohorts.load(cohort), plan))


def setup_of(vault: Vault, cohort: Cohort, plan: Plan, abilities: frozenset[str]) -> Setup:
    """Return the setup for what a plan selects from a cohort."""
    require_findings(plan.threshold, cohort.findings)
    listed, enrichment = as_listed(vault, cohort, plan)
    selected = select(listed, plan)
    if not selected.cases:
        raise PlanError(
            f"Cohort {cohort.name} has no images.", remedy="Ingest studies into it first."
        )
    outside = vault.cohorts.load(plan.out_of_scope) if plan.out_of_scope else None
    own = {case.image for case in cohort.cases}
    if outside and (not outside.cases or any(case.image in own for case in outside.cases)):
        raise PlanError(
            f"Cohort {outside.name} is empty, or shares images with {cohort.name}.",
            remedy="Name as out of scope a cohort of other images.",
        )
    unlisted = frozenset(case.id for case in cohort.cases) - {case.id for case in listed.cases}
    unheeded = "" if enrichment else unheeded_list(vault, cohort)
    return Setup(selected, plan, abilities, (), outside, enrichment, unlisted, unheeded)


def check_plan(vault: Vault, cohort: str, plan: Plan, route: Route = ANY_ROUTE) -> PlanCheck:
    """Say whether this cohort, this model's route and this judge can decide each criterion."""
    whole = vault.cohorts.load(cohort)
    setup = setup_of(vault, whole, plan, route.abilities)
    plan = with_uses(plan, setup.cohort, takes_questions="questions" in route.abilities)
    setup = replace(setup, plan=plan)
    vault.log.record("plan.check", cohort=cohort)
    counts = summarise_run(setup, whole)
    is_served = None if route.kind == "any" else route.kind == "server"
    foreseen = foresee_pairs(vault, setup, is_served=is_served)
    check = prospects_of(replace(setup, pairs=foreseen.pairs), counts, route, exact=foreseen.exact)
    return replace(check, pairs=foreseen.forecast)


def starter(vault: Vault, name: str, primary: Sequence[str] = ()) -> str:
    """Return a commented plan with the example limits, for the primary findings or else for all."""
    cohort = cohort_to_plan_for(vault, name)
    plan = parse_plan({"primary_findings": list(primary or cohort.findings)})
    select(cohort, plan)  # refuses a finding that it lacks
    template = (resources.files(__package__) / "starter.toml").read_text("utf-8")
    return Template(template).substitute(
        findings=as_toml(cohort.findings),
        primary=as_toml(plan.primary_findings),
        probes=as_toml(list(probes())),
        sample=DEFAULT_SAMPLE,
        prevalence="\n".join(f"# {as_toml(finding)} = 0.05" for finding in cohort.findings),
        declared="\n".join(f'{name} = ""  # {what}' for name, what in DECLARATIONS.items()),
        criteria="\n".join(_criteria(with_examples(plan, cohort))),
    )


def cohort_to_plan_for(vault: Vault, name: str) -> Cohort:
    return _expected(vault, name) if awaits_images(vault, name) else vault.cohorts.load(name)


def awaits_images(vault: Vault, cohort: str) -> bool:
    """Say whether a cohort has findings that were read from reports, and no image yet."""
    settings = vault.study_reports.settings(cohort)
    return bool(settings and settings.findings) and vault.cohorts.has_only_reports(cohort)


def _expected(vault: Vault, name: str) -> Cohort:
    """Return a stand-in for a cohort that awaits its images, with each label of each finding."""
    settings = vault.study_reports.settings(name) or ReportSettings()
    groups = {"sex": "F", "age": "40-59"}
    cases = tuple(Case(label, label, ImageRef(label), groups) for label in YES_NO)
    items = tuple(
        Item(f"{finding} {case.id}", case, finding, question, tuple(others), YES_NO, case.id)
        for finding, (question, *others) in settings.findings.items()
        for case in cases
    )
    return Cohort(name, cases, items)


def _criteria(plan: Plan) -> Iterator[str]:
    for name, criteria in groupby(plan.criteria, lambda criterion: criterion.metric):
        yield f"\n# {probes()[probe_of(name)].title}. {metrics()[name].meaning}"
        for each in criteria:
            yield f"[[criteria]]\nmetric = {as_toml(name)}"
            if each.by:
                yield f"by = {{ {', '.join(f'{k} = {as_toml(v)}' for k, v in each.by.items())} }}"
            yield f"max = {each.max}" if each.min is None else f"min = {each.min}"
            yield "example = true"


def as_toml(value: object) -> str:
    """Return a string or list as TOML, which matches JSON except for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _overlaid(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for name, value in above.items():
        if isinstance(value, dict):
            under = below.get(name, {})
            merged[name] = _overlaid(under, value) if isinstance(under, dict) else under
        else:
            merged[name] = value
    return merged
