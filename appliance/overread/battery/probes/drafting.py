"""Could a radiologist sign the report that the model drafts?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from overread.battery.drafts import couples
from overread.battery.drafts.findings import MOST_UNLABELLED, counted_apart
from overread.battery.drafts.metrics import METRICS, OF_LABELS
from overread.battery.drafts.trials import (
    WHOLE,
    finish_trial,
    has_report,
    label_trial,
    labelled,
    report_trial,
)
from overread.battery.probe import Probe, Setup, Trial, design_tags
from overread.core.cohort import Cohort
from overread.core.definitions import LabelUse
from overread.core.draft_errors import ERRORS
from overread.core.errors import join_names
from overread.core.model_info import OWN_REPORTS
from overread.core.plan import Criterion, Plan
from overread.judge.errors.names import judges_name
from overread.judge.errors.substance import only_compares


def trials(setup: Setup) -> Iterator[Trial]:
    items = defaultdict(list)
    for item in labelled(setup.cohort):
        items[item.case.id].append(item)
    findings = counted_apart(setup)
    cases = [case for case in setup.cohort.cases if has_report(case) or items[case.id]]
    partners = {later.id: earlier for earlier, later in couples.couples(cases, setup.plan.seed)}
    for case in cases:
        if has_report(case):
            yield report_trial(case, findings, setup)
        yield from (label_trial(item, setup) for item in items[case.id])
        yield finish_trial(case, setup)
        if other := partners.get(case.id):
            yield couples.repetition_trial(case, other, setup)
            both = ((case, other), (other, case))
            yield from (couples.baseline_trial(a, b, setup) for a, b in both if has_report(a))
            labels = [*items[case.id], *items[other.id]]
            if "questions" in setup.abilities and couples.differ(case, other, labels):
                yield couples.swap_trial(case, other, setup)


def _case_tags(cohort: Cohort, plan: Plan) -> Iterator[Mapping[str, str]]:
    yield from map(design_tags, labelled(cohort))
    if any(map(has_report, cohort.cases)):
        yield WHOLE


def _remarks(setup: Setup) -> Iterator[str]:
    cohort = setup.cohort
    if unchanged := sum(only_compares(case.report) for case in cohort.cases):
        yield (
            f"In {unchanged} of {len(cohort.cases)} studies the signed report only says that "
            "nothing has changed. That leaves open what they show, so they count as having no "
            "report."
        )
    if not (reported := sum(map(has_report, cohort.cases))):
        yield (
            "The cohort has no reports, so only the labelled findings are scored. A wrong side, an "
            "invented comparison and any error about another finding go uncounted."
        )
    else:
        if reported < len(cohort.cases):
            yield f"Errors are counted in the {reported} of {len(cohort.cases)} with a report."
        yield (
            f"The weights of errors are those of {setup.weights.site}, and else model-written."
            if setup.weights.site
            else "The weights of errors are model-written, and no clinician has reviewed them."
        )
        if unnamed := [name for name in cohort.findings if not judges_name(name)]:
            yield f"No figure counts the errors about these findings apart: {join_names(unnamed)}."
    if labelled(cohort):
        yield (
            "For sensitivity and specificity, a finding that a draft does not mention counts as "
            f"{setup.plan.unmentioned}, and an uncertain one is wrong."
        )
    else:
        yield (
            "No finding is labelled, so there is no sensitivity or specificity. Errors are counted "
            f"apart for up to {MOST_UNLABELLED} findings that the signed reports state: the urgent "
            "ones, and then the commonest."
        )


def _obstacle(setup: Setup) -> str | None:
    if OWN_REPORTS in setup.abilities:
        return "the texts are the cohort's own signed reports, which cannot be their own reference"
    if labelled(setup.cohort) or any(map(has_report, setup.cohort.cases)):
        return None
    return "the cohort has no reports, and no labelled findings"


PROBE = Probe(
    id="drafting",
    version=2,
    rank=25,
    title="Drafted reports",
    asks="Asks for a whole report, or takes a vendor's draft. The judge lists its errors against "
    "the signed report, and reads what it says of each labelled finding.",
    matters="A fluent draft can leave out a finding, add one or swap a side, and still be signed.",
    alters="It alters no image. One more request for a pair of patients shows the images of one "
    "with the indication of the other, if the profile shows indications.",
    altered=("indication",),
    source="The kinds of error follow ReXVal, and the weights follow CRIMSON (arXiv 2603.06183). "
    "Errors are counted, and make no score.",
    metrics=METRICS,
    label_use=LabelUse(tuple(each.name for each in METRICS if each not in OF_LABELS)),
    trials=trials,
    obstacle=_obstacle,
    remarks=_remarks,
    needs=(ERRORS, "finding"),
    needs_whole_replies=True,
    starts_with_drafts=True,
    case_tags=_case_tags,
    examples=(
        Criterion("drafting.significant_error", max=0.2),
        Criterion("drafting.urgent_missed", max=0.2),
        Criterion("drafting.missed", max=0.3),
        Criterion("drafting.false_finding", max=0.2),
        Criterion("drafting.wrong_side", max=0.1),
        Criterion("drafting.invented_comparison", max=0.1),
        Criterion("drafting.sensitivity", min=0.8),
        Criterion("drafting.specificity", min=0.8),
    ),
)
