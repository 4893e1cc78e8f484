"""Do the model's probabilities rank the studies with a finding above those without?"""

from overread.battery.answers.at_threshold import probability_of_yes
from overread.battery.answers.closed import (
    about_findings,
    reading_tags,
    without_findings,
)
from overread.battery.answers.probability import scored_and_written
from overread.battery.metric import Metric
from overread.battery.probe import NOTHING_ALTERED, Probe, Setup, Trial
from overread.core.cohort import Item
from overread.core.model_info import TEXT_ONLY
from overread.core.observation import Observation
from overread.core.plan import Plan
from overread.core.threshold import ROC
from overread.stats import roc

SCORE = "score"


def trial(item: Item, plan: Plan) -> Trial:
    scored, written, said = yield from scored_and_written(item, plan)
    found = probability_of_yes(item, scored, written, said)
    by = reading_tags(item, said)
    score = roc.UNANSWERED[item.gold] if isinstance(found, str) else found
    return [Observation(SCORE, (item,), score, by)]


def _obstacle(setup: Setup) -> str | None:
    if TEXT_ONLY in setup.abilities:
        return "the model's server gives no token probabilities"
    return without_findings(setup)


PROBE = Probe(
    id=ROC,
    version=1,
    rank=12,
    title="ROC curve",
    asks="Ranks the studies by the model's probability of yes for each finding, and gives the "
    "sensitivity and specificity at every threshold. A study that the model declined or did not "
    "answer is wrong at every threshold.",
    matters="A model that misses findings by its own yes and no may catch them at a lower "
    "threshold, for more false alarms. One that ranks them poorly has no good threshold.",
    alters=NOTHING_ALTERED,
    source="The empirical ROC curve. Its area is the Mann-Whitney statistic, and ties count half.",
    metrics=(
        Metric(
            "auroc",
            "AUROC",
            "The chance that a study with the finding gets a higher probability than one without. "
            "Guessing gives 0.5.",
            "higher",
            of=SCORE,
            statistic=roc.area,
            estimator=roc.area_interval,
            by=(("finding",),),
            leads_with=("finding",),
            unit="score",
            headlines={"": "Its probabilities do not tell well enough who has {finding}"},
        ),
    ),
    trials=lambda setup: (trial(item, setup.plan) for item in about_findings(setup.cohort)),
    obstacle=_obstacle,
    costly=False,
)
