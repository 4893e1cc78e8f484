"""Could a radiologist sign the report that the model drafts?"""

from collections import defaultdict
from collections.abc import Iterator

from overread.battery.drafts.metrics import METRICS, OF_LABELS
from overread.battery.drafts.trials import (
    finish_trial,
    has_report,
    label_trial,
    labelled,
    report_trial,
)
from overread.battery.probe import NOTHING_ALTERED, Probe, Setup, Trial
from overread.core.definitions import LabelUse
from overread.core.draft_errors import ERRORS
from overread.judge.errors.weights import judges_name


def trials(setup: Setup) -> Iterator[Trial]:
    items = defaultdict(list)
    for item in labelled(setup.cohort):
        items[item.case.id].append(item)
    findings = [name for name in setup.cohort.findings if judges_name(name)]
    for case in setup.cohort.cases:
        if has_report(case):
            yield report_trial(case, findings, setup)
        yield from (label_trial(item, setup) for item in items[case.id])
        if has_report(case) or items[case.id]:
            yield finish_trial(case, setup)


def _obstacle(setup: Setup) -> str | None:
    if labelled(setup.cohort) or any(map(has_report, setup.cohort.cases)):
        return None
    return "the cohort has no reports, and no labelled findings"


PROBE = Probe(
    id="drafting",
    version=1,
    rank=25,
    title="Drafted reports",
    asks="Asks for a whole report, or takes a vendor's draft. The judge lists its errors against "
    "the signed report, and reads what it says of each labelled finding.",
    matters="A fluent draft can leave out a finding, add one or swap a side, and still be signed.",
    alters=NOTHING_ALTERED,
    source="The kinds of error follow ReXVal, and the weights follow CRIMSON (arXiv 2603.06183). "
    "Errors are counted, and make no score.",
    metrics=METRICS,
    label_use=LabelUse(tuple(each.name for each in METRICS if each not in OF_LABELS)),
    trials=trials,
    obstacle=_obstacle,
    needs=(ERRORS, "finding"),
)
