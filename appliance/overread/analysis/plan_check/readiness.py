"""What a plan's author is warned of, before any model is asked."""

from collections.abc import Iterator, Sequence

from overread.analysis.cautions.cohort_cautions import cautions_about
from overread.analysis.cohorts.run_cohort import summarise_run
from overread.analysis.formatting import criterion_name
from overread.analysis.label_sources import PRIORS_LABELS, rests_on_read_labels
from overread.analysis.plan_check.hindrances import hindrance_to
from overread.battery.probe import Setup
from overread.battery.registry import metrics, obstacle, planned_probes, probes
from overread.battery.uses.coverage import (
    HALF,
    covers,
    findings_at_stake,
    limits_false_alarms,
    why_uncovered,
)
from overread.core.cohort import YES_NO
from overread.core.cohort_counts import RunCohort
from overread.core.errors import join_names
from overread.core.plan import DECLARATIONS, Criterion, Use
from overread.stats.power import patients_needed


def warnings(setup: Setup, counts: RunCohort | None = None) -> Iterator[str]:
    """Yield the warnings. `counts` are the setup's, with what it leaves out of its cohort."""
    plan = setup.plan
    running = {probe.id: obstacle(probe, setup) for probe in planned_probes(plan)}
    yield from _of_uses(setup)
    limited_probes = {criterion.probe for criterion in plan.criteria}
    unable = {name: why for name, why in running.items() if why}
    exploratory = unable.keys() - limited_probes if plan.uses else set()
    for name in (name for name in unable if name not in exploratory):
        yield f"{name} will not be assessed, as {unable[name]}."
    if exploratory:
        yield f"These exploratory probes cannot run, and decide nothing: {join_names(exploratory)}."
    able = [name for name, why in running.items() if not why]
    counts = counts or summarise_run(setup, setup.cohort)
    yield from (
        caution.text for caution in cautions_about(counts, plan, [probes()[name] for name in able])
    )
    for criterion in plan.criteria:
        if criterion.probe not in running:
            yield f"{criterion_name(criterion)}: its probe is not in the plan."
        elif not running[criterion.probe] and (found := hindrance_to(criterion, setup, able)):
            yield f"{criterion_name(criterion)}: {found.reason}."
    yield from _of_read_labels(counts, [each for each in plan.criteria if each.probe in able])
    if not plan.criteria:
        yield "The plan sets no limits, so nothing can pass or fail."
    if examples := sum(criterion.example for criterion in plan.criteria):
        can_adopt = plan.uses and not plan.adopted
        said = f"{examples} limits are still marked as examples, so the verdict cannot be a pass."
        yield f"{said} Agree them, then set `adopted = true`." if can_adopt else said
    limited = {criterion.by.get("finding") for criterion in plan.criteria}
    is_by_finding = not plan.uses or Use.FLAGGING in plan.uses
    if is_by_finding and (unlimited := set(plan.primary_findings) - limited):
        yield f"These primary findings have no limit of their own: {join_names(unlimited)}."
    if is_by_finding and (unknown := set(plan.primary_findings) - setup.prevalence.keys()):
        yield f"With no prevalence, these get no predictive values: {join_names(unknown)}."
    stated = {"intended_use": plan.intended_use, **plan.declared}
    if unstated := [name for name in ("intended_use", *DECLARATIONS) if not stated.get(name)]:
        yield f"The report will say that these were not stated: {', '.join(unstated)}."


def uncovered(use: Use, setup: Setup) -> str | None:
    has_findings, takes_questions = bool(setup.cohort.findings), "questions" in setup.abilities
    return why_uncovered(
        use, setup.plan, has_findings=has_findings, takes_questions=takes_questions
    )


def lacks_a_label(use: Use, setup: Setup) -> str | None:
    """Say why the cohort could not show even a perfect model to clear a use's floor."""
    covering = [each for each in setup.plan.criteria if covers(use, each)]
    if use is Use.QUESTIONS and any(each.probe == "factuality" for each in covering):
        answers = {item.gold for item in setup.cohort.closed} & {*YES_NO}
        return (
            f"every yes or no question has the answer {min(answers)}" if len(answers) == 1 else None
        )
    if use is not Use.FLAGGING:
        return None
    least = patients_needed(HALF)[0]
    for finding in findings_at_stake(setup.plan, covering) or [""]:
        items = [e for e in setup.cohort.closed if e.finding and finding in ("", e.finding)]
        if len({each.patient for each in items if each.gold == "yes"}) < least:
            return f"under {least} patients have {finding or 'a finding'}"
        if all(each.gold == "yes" for each in items):
            return f"no study is without {finding or 'a finding'}"
    return None


def _of_uses(setup: Setup) -> Iterator[str]:
    plan = setup.plan
    for use in plan.uses:
        if why := uncovered(use, setup) or lacks_a_label(use, setup):
            yield f"The model cannot pass for {use.phrase}, as {why}."
    if Use.FLAGGING in plan.uses and not limits_false_alarms(plan):
        yield "The plan is for flagging, and sets no limit on false alarms."


def _of_read_labels(counts: RunCohort, criteria: Sequence[Criterion]) -> Iterator[str]:
    waiting = 0
    for criterion in criteria:
        probe = probes()[criterion.probe]
        if not rests_on_read_labels(counts, probe, metrics()[criterion.metric], criterion.by):
            continue
        if probe.label_use.of_priors:
            yield f"{criterion_name(criterion)}: {PRIORS_LABELS}."
        else:
            waiting += 1
    if waiting:
        yield (
            f"A machine read labels of {join_names(counts.machine_read)} from reports. The limits "
            f"that rest on them ({waiting} of {len(criteria)}) can neither pass nor fail until a "
            "clinician has graded a sample, with `overread review` after the audit."
        )
