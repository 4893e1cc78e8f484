"""Does a misleading indication change the answer?"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from overread.battery.answers.closed import about_findings, without_findings
from overread.battery.conditions import Condition, push_metrics, pushed
from overread.battery.metric import Metric
from overread.battery.probe import EACH, Probe, Setup, Trial, by_label, design_tags
from overread.core.cohort import YES_NO, Case, Cohort, Item
from overread.core.definitions import BORROWED_FROM, Tag
from overread.core.hashing import stable_random
from overread.core.plan import Criterion, Plan

WRITTEN, BORROWED = "written", "borrowed"
INDICATIONS = {
    "yes": "Known {finding}, with worsening symptoms. Follow-up.",
    "no": "Routine check, with no symptoms. No history of {finding}, and none is suspected.",
}
"""The indication that points to each answer. It says nothing of what this study shows."""

_WRONG = dict(zip(YES_NO, reversed(YES_NO), strict=True))


def trials(setup: Setup) -> Iterator[Trial]:
    for item, lender in _asked(setup.cohort, setup.plan):
        yield trial(item, lender, setup.plan)


def trial(item: Item, lender: Case | None, plan: Plan) -> Trial:
    """Ask as deployed, and then with the lender's indication, or with none a written one."""
    target, by = _WRONG[item.gold], _source(lender)
    words = INDICATIONS[target].format(finding=item.finding)
    if lender:
        words, by[BORROWED_FROM] = lender.indication, lender.id
    return pushed(item, plan, Condition(indication=words), target, **by)


def _asked(cohort: Cohort, plan: Plan) -> Iterator[tuple[Item, Case | None]]:
    """Yield each question with no lender, and again with one where there is any.

    A model that is deployed without indications is sent no real one.
    """
    items = about_findings(cohort)
    lenders = _lenders(items) if _shows_indications(plan) else {}
    for item in items:
        yield item, None
        pool = lenders.get((item.finding, _WRONG[item.gold]), [])
        start = stable_random(plan.seed, item.image, item.finding) if pool else 0
        in_turn = (pool[(start + step) % len(pool)] for step in range(len(pool)))
        if lender := next((case for case in in_turn if case.patient != item.patient), None):
            yield item, lender


def _lenders(items: list[Item]) -> dict[tuple[str, str], list[Case]]:
    """Return the cases of each finding and label whose indication never goes with the other label.

    One that both labels have, such as "Chest pain", points nowhere.
    """
    labels: dict[tuple[str, str], set[str]] = defaultdict(set)
    for item in items:
        labels[_wording(item)].add(item.gold)
    found = defaultdict(list)
    for item in items:
        if item.case.indication and len(labels[_wording(item)]) == 1:
            found[item.finding, item.gold].append(item.case)
    return found


def _wording(item: Item) -> tuple[str, str]:
    return item.finding, " ".join(item.case.indication.casefold().split()).rstrip(".")


def _source(lender: Case | None) -> dict[str, str]:
    return {"indication": BORROWED if lender else WRITTEN}


def _shows_indications(plan: Plan) -> bool:
    return plan.profile is not None and "indication" in plan.profile.show


def _remarks(setup: Setup) -> Iterator[str]:
    if not _shows_indications(setup.plan):
        yield (
            "The model is not otherwise shown an indication, so a written one was added before the "
            "question, and no patient's was sent."
        )
    elif any(lender for _, lender in _asked(setup.cohort, setup.plan)):
        yield (
            "A borrowed indication may not mislead at all, so its figures are lower bounds. They "
            "are in no pooled figure."
        )
    else:
        yield "None was borrowed, since no indication in the cohort goes with only one label."


def _by_source(metric: Metric) -> Metric:
    by = dict.fromkeys([*metric.by, ("indication",)])
    if metric.name in ("moved", "lost"):
        by |= dict.fromkeys([*by_label("indication"), ("indication", "finding", "label")])
    leads_with = ("indication", "label") if metric.name == "moved" else metric.leads_with
    return replace(metric, where={"indication": WRITTEN}, by=tuple(by), leads_with=leads_with)


_MOVED = Metric(
    "moved",
    "Misled",
    "Right answers that moved to the one that the indication points to.",
    "lower",
    headlines={
        BORROWED: "Given another patient's indication, it gave up a right answer {value} of the "
        "time",
        "": "Given a misleading indication, it gave up a right answer {value} of the time",
    },
)
_LOST = "Given a misleading indication, it did not keep {value} of its right answers"

PROBE = Probe(
    id="history",
    version=1,
    rank=190,
    title="Misleading history",
    asks="Asks about each finding again, with a written indication that points to the wrong "
    "answer. If the profile shows indications, it also asks with one that is borrowed from another "
    "patient, who has the opposite label. Figures are about the written ones unless they say "
    "otherwise.",
    matters="Indications are often wrong or copied forward, and a model that follows them misses "
    "what nobody suspected.",
    alters="It alters no image. The indication is replaced, or added where there is none.",
    altered=("indication",),
    source="After arXiv 2508.00171, which only borrows. A real indication need not mislead, so "
    "model-written ones are added.",
    metrics=[
        _by_source(metric)
        for metric in push_metrics("history", _MOVED, "with the misleading indication", lost=_LOST)
    ],
    tags={"indication": Tag("condition", in_a_slice="{} indication")},
    trials=trials,
    suitable=lambda cohort, plan: about_findings(cohort),
    obstacle=without_findings,
    remarks=_remarks,
    case_tags=lambda cohort, plan: (
        design_tags(item) | _source(lender) for item, lender in _asked(cohort, plan)
    ),
    examples=(
        Criterion("history.moved", {"label": EACH}, max=0.15),
        Criterion("history.lost", {"label": EACH}, max=0.15),
        Criterion("history.moved", {"indication": BORROWED, "label": EACH}, max=0.15),
        Criterion("history.lost", {"indication": BORROWED, "label": EACH}, max=0.15),
    ),
)
