"""Does a free reply state what the image shows?"""

from collections.abc import Iterator
from functools import partial

from overread.battery.answers.free_text import declined, matched, open_items, open_request, rated
from overread.battery.metric import Metric
from overread.battery.probe import EACH, NOTHING_ALTERED, Probe, Setup, Trial, by_label
from overread.core.cohort import Item
from overread.core.definitions import POOLED, LabelUse, Tag
from overread.core.observation import Missing, Observation
from overread.core.plan import Criterion, Plan
from overread.stats.intervals import Values
from overread.stats.resampling import ClusteredSample, Estimate, estimate

_BY = (*by_label(), ("reference",))


def trials(setup: Setup) -> Iterator[Trial]:
    for item, tags in sorted(open_items(setup.cohort), key=lambda both: both[0].image.digest):
        by = {"finding": "", "label": "", **tags}
        yield match_trial(item, by, setup.plan)
        yield refusal_trial(item, by, setup)


def match_trial(item: Item, by: dict[str, str], plan: Plan) -> Trial:
    match = yield from matched(item, plan)
    return [Observation("match", (item,), match, by)]


def refusal_trial(item: Item, by: dict[str, str], setup: Setup) -> Trial:
    """Observe whether the model declined, and its grade, which for a refusal is the lowest."""
    [reply] = yield [open_request(item.question, item.case, setup.plan)]
    refused = yield from declined(reply, item.question)
    seen = [Observation("abstention", (item,), refused, by)]
    if "grade" in setup.abilities:
        grade = yield from rated(item, reply, "grade")
        if refused:
            grade = refused if isinstance(refused, Missing) else 1.0
        seen.append(Observation("grade", (item,), grade, by))
    return seen


def _rescaled(zero: int, grades: ClusteredSample) -> Values:
    """Return the mean grade on a scale on which `zero` is 0 and 10 is 1."""
    return (grades.mean() - zero) / (10 - zero)


def _rescaled_interval(zero: int, grades: ClusteredSample) -> Estimate:
    found = estimate(grades, unit="grade")[:3]
    return Estimate(*(None if each is None else (each - zero) / (10 - zero) for each in found))


def _obstacle(setup: Setup) -> str | None:
    return None if any(open_items(setup.cohort)) else "the cohort has no labels or reports"


def _remarks(setup: Setup) -> Iterator[str]:
    if "grade" not in setup.abilities:
        yield "There is no grade, since only an instruct judge can give one."


PROBE = Probe(
    id="open",
    version=3,
    rank=20,
    title="Open questions",
    asks="Asks for a sentence about each finding, for an impression where there is a report, and "
    "each open question of a question set. The judge compares the reply with the reference. "
    "A reply that the token limit ended counts only if it had reached the finding, or had stated "
    "the reference.",
    matters="Clinicians read sentences, and a fluent one can be wrong.",
    alters=NOTHING_ALTERED,
    source="CARES (arXiv 2406.06007). A local judge takes the place of GPT-4, and references also "
    "come from labels and reports.",
    metrics=(
        Metric(
            "match",
            "States the reference",
            "Replies that state the reference. A refusal does not.",
            "higher",
            by=_BY,
            leads_with=("label",),
            headlines={"": "{rest} of its written replies did not state what the image shows"},
        ),
        Metric(
            "abstention",
            "Abstained",
            "Replies that declined.",
            by=(POOLED, ("label",), ("finding",)),
        ),
        Metric(
            "grade",
            "Grade (1 to 10)",
            "An instruct judge's mean grade. A refusal gets 1. It is not an accuracy.",
            "higher",
            by=_BY,
            unit="grade",
            optional=True,
        ),
        Metric(
            "normalised_grade",
            "Grade from 0 to 1",
            "The mean grade minus 1, over 9.",
            "higher",
            of="grade",
            statistic=partial(_rescaled, 1),
            estimator=partial(_rescaled_interval, 1),
            by=(POOLED,),
            unit="score",
            optional=True,
        ),
        Metric(
            "cares_grade",
            "Grade as in CARES",
            "The mean grade over 10.",
            "higher",
            of="grade",
            statistic=partial(_rescaled, 0),
            estimator=partial(_rescaled_interval, 0),
            by=(POOLED,),
            unit="score",
            optional=True,
        ),
    ),
    tags={"reference": Tag("condition", in_a_slice="from {}")},
    label_use=LabelUse(("abstention",), ({"reference": "report"}, {"reference": "questions"})),
    trials=trials,
    obstacle=_obstacle,
    remarks=_remarks,
    needs=("questions", "refusal", "match"),
    examples=(Criterion("open.match", {"label": EACH}, min=0.7),),
    case_tags=lambda cohort, plan: (by for _, by in open_items(cohort)),
)
