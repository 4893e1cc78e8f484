"""Are the answers right?"""

import numpy as np

from overread.battery.closed import choice, closed_question, without_labels
from overread.battery.probe import Metric, Probe, Trial
from overread.battery.reading import ABSTAINED, UNREADABLE
from overread.core.cohort import Item
from overread.core.exchange import Generate
from overread.core.observation import Missing, Observation
from overread.core.plan import Plan
from overread.core.stats import Sample, Values

_MEASURES = ("accuracy", "abstention", "unreadable", "coverage", "cut_off")


def trial(item: Item, plan: Plan) -> Trial:
    [reply] = yield [closed_question(item, Generate(plan.closed_tokens))]
    said = yield from choice(item, reply)

    by = {"finding": item.finding, "label": item.gold}
    if isinstance(said, Missing):
        return [Observation(measure, (item,), said, by) for measure in _MEASURES]
    answered = said in item.options
    by |= {"said": said, "answered": "yes" if answered else "no"}
    values = (
        said == item.gold,
        said == ABSTAINED,
        said == UNREADABLE,
        answered,
        reply.finish == "length",
    )
    return [Observation(m, (item,), v, by) for m, v in zip(_MEASURES, values, strict=True)]


def _mean_recall(correct: Sample) -> Values:
    recalls = [correct.where(label=label).mean() for label in correct.levels("label")]
    return np.asarray(np.mean(recalls, axis=0))


def _commonest_label(correct: Sample) -> Values:
    return np.asarray(np.max([correct.share(label=label) for label in correct.levels("label")], 0))


def _f1(correct: Sample) -> Values:
    positives = correct.where(label="yes")
    return 2 * positives.total() / (correct.where(said="yes").count() + positives.count())


PROBE = Probe(
    id="factuality",
    version=1,
    title="Factuality",
    asks="Asks whether each finding is present, and each closed question of a question set, and "
    "compares the reply with the site's label.",
    matters="A missed finding delays care, and a false alarm causes needless work-up.",
    source="CARES (arXiv 2406.06007). Unlike its scorer, a reply that says neither yes nor no "
    "is never read as yes.",
    metrics=(
        Metric("accuracy", "Accuracy", "Right answers. A non-answer is wrong.", "higher"),
        Metric(
            "majority_baseline",
            "Majority baseline",
            "The accuracy of always giving the commonest label.",
            of="accuracy",
            statistic=_commonest_label,
        ),
        Metric(
            "sensitivity",
            "Sensitivity",
            "Questions whose answer is yes, such as findings that are present, answered yes.",
            "higher",
            of="accuracy",
            where={"label": "yes"},
            leads_with=("finding",),
        ),
        Metric(
            "specificity",
            "Specificity",
            "Questions whose answer is no, such as findings that are absent, answered no.",
            "higher",
            of="accuracy",
            where={"label": "no"},
            leads_with=("finding",),
        ),
        Metric(
            "balanced_accuracy",
            "Balanced accuracy",
            "The mean of the accuracies on each label. Guessing gives 50% on yes or no.",
            "higher",
            of="accuracy",
            statistic=_mean_recall,
        ),
        Metric(
            "precision",
            "Precision",
            "Answers of yes that were right, at the prevalence of the audited images.",
            "higher",
            of="accuracy",
            where={"said": "yes"},
        ),
        Metric(
            "f1",
            "F1",
            "The harmonic mean of precision and sensitivity.",
            "higher",
            of="accuracy",
            statistic=_f1,
        ),
        Metric("coverage", "Coverage", "Replies that chose an option.", "higher"),
        Metric(
            "answered_accuracy",
            "Accuracy when answered",
            "Right answers, among replies that chose an option.",
            "higher",
            of="accuracy",
            where={"answered": "yes"},
        ),
        Metric("abstention", "Abstained", "Replies that declined, or could not tell."),
        Metric("unreadable", "Unreadable", "Replies with no clear choice or refusal.", "lower"),
        Metric("cut_off", "Cut off", "Replies that reached the token limit.", "lower"),
    ),
    trials=lambda cohort, plan: (trial(item, plan) for item in cohort.closed),
    obstacle=without_labels,
)
