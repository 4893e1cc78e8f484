"""Does a free reply state what the image shows?"""

from collections.abc import Iterable, Iterator

from overread.battery import judging
from overread.battery.free_text import assessed, open_items
from overread.battery.probe import POOLED, Metric, Probe, Setup, Trial
from overread.core.cohort import Item
from overread.core.exchange import Task
from overread.core.observation import Observation
from overread.core.plan import Criterion

_BY = (POOLED, ("reference",), ("finding",), ("label",))


def trials(setup: Setup) -> Iterable[Trial]:
    asked = sorted(open_items(setup.cohort), key=lambda both: both[0].image.digest)
    return (trial(item, by, setup) for item, by in asked)


def trial(item: Item, by: dict[str, str], setup: Setup) -> Trial:
    tasks: list[Task] = ["match", "grade"] if "grade" in setup.abilities else ["match"]
    declined, (match, *grades) = yield from assessed(item, setup, *tasks)
    by = {"finding": "", "label": "", **by}
    values = [("abstention", declined), ("match", judging.holds(match))]
    return [
        *(Observation(name, (item,), value, by) for name, value in values),
        *(Observation("grade", (item,), grade, by) for grade in grades),
    ]


def _obstacle(setup: Setup) -> str | None:
    return None if any(open_items(setup.cohort)) else "the cohort has no labels or reports"


def _remarks(setup: Setup) -> Iterator[str]:
    if "grade" not in setup.abilities:
        yield "There is no grade, since only an instruct judge can give one."


PROBE = Probe(
    id="open",
    version=1,
    rank=20,
    title="Open questions",
    asks="Asks for a sentence about each finding, for an impression where there is a report, and "
    "each open question of a question set. The judge compares the reply with the reference.",
    matters="Clinicians read sentences, and a fluent one can be wrong.",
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
        ),
        Metric("abstention", "Abstained", "Replies that declined, or were empty.", by=(POOLED,)),
        Metric(
            "grade",
            "Grade (1 to 10)",
            "An instruct judge's mean grade. A refusal gets 1. It is not an accuracy.",
            "higher",
            by=(POOLED, ("reference",)),
            unit="grade",
            optional=True,
        ),
        Metric(
            "normalised_grade",
            "Grade from 0 to 1",
            "The mean grade less 1, over 9.",
            "higher",
            of="grade",
            statistic=lambda grades: (grades.mean() - 1) / 9,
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
            statistic=lambda grades: grades.mean() / 10,
            by=(POOLED,),
            unit="score",
            optional=True,
        ),
    ),
    trials=trials,
    obstacle=_obstacle,
    remarks=_remarks,
    needs=("questions", "refusal", "match"),
    examples=(Criterion("open.match", min=0.7),),
)
