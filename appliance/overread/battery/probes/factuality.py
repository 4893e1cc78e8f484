"""Are the answers right?"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from overread.battery.closed import answer, answerable, without_labels
from overread.battery.probe import EACH, POOLED, Metric, Probe, Setup, Trial
from overread.battery.reading import ABSTAINED, UNREADABLE
from overread.core.cohort import Item
from overread.core.observation import Missing, Observation
from overread.core.plan import Criterion
from overread.core.stats import Estimate, Sample, Values, estimate

_MEASURES = ("accuracy", "abstention", "unreadable", "coverage", "cut_off")


def trial(item: Item, setup: Setup) -> Trial:
    said, reply, mention = yield from answer(item, setup)

    by = {"finding": item.finding, "label": item.gold}
    if prevalence := setup.plan.prevalence.get(item.finding):
        by["prevalence"] = str(prevalence)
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
    seen = [Observation(m, (item,), v, by) for m, v in zip(_MEASURES, values, strict=True)]
    if mention:
        seen.append(Observation("not_mentioned", (item,), mention == "not_mentioned", by))
    return seen


def _mean_recall(correct: Sample) -> Values:
    recalls = [correct.where(label=label).mean() for label in correct.levels("label")]
    return np.asarray(np.mean(recalls, axis=0))


def _commonest_label(correct: Sample) -> Values:
    return np.asarray(np.max([correct.share(label=label) for label in correct.levels("label")], 0))


def _f1(correct: Sample) -> Values:
    positives = correct.where(label="yes")
    return 2 * positives.total() / (correct.where(said="yes").count() + positives.count())


def _predictive_value(said: str, correct: Sample) -> Estimate:
    """At the plan's prevalence. Its bounds take both rates at their own, so they err wide.

    A non-answer counts as the wrong answer, as it does in sensitivity and specificity.
    """
    rates = [estimate(correct.where(label=label)) for label in ("yes", "no")]
    if not (stated := correct.levels("prevalence")):
        return Estimate()
    share = float(stated[0]) if said == "yes" else 1 - float(stated[0])

    def value(own: float | None, other: float | None) -> float | None:
        if own is None or other is None or (own, other) == (0, 1):
            return None
        return own * share / (own * share + (1 - other) * (1 - share))

    own, other = rates if said == "yes" else rates[::-1]
    found = Estimate(*map(value, own[:3], other[:3]))
    return found if None not in found[:3] else Estimate()


def _remarks(setup: Setup) -> Iterator[str]:
    if "questions" not in setup.abilities:
        yield (
            "The answers were read from drafted reports. A finding that a report does not mention "
            f"counts as {setup.plan.unmentioned}, and an uncertain one as abstained."
        )
    if set(setup.cohort.findings) - setup.plan.prevalence.keys():
        yield "A finding has predictive values only if the plan gives its local prevalence."


PROBE = Probe(
    id="factuality",
    version=2,
    rank=10,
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
            "ppv",
            "Positive predictive value",
            "Answers of yes that would be right, at the site's own prevalence.",
            "higher",
            of="accuracy",
            estimator=partial(_predictive_value, "yes"),
            by=(("finding",),),
            optional=True,
            leads_with=("finding",),
        ),
        Metric(
            "npv",
            "Negative predictive value",
            "Answers of no that would be right, at the site's own prevalence.",
            "higher",
            of="accuracy",
            estimator=partial(_predictive_value, "no"),
            by=(("finding",),),
            optional=True,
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
        Metric(
            "not_mentioned",
            "Not mentioned",
            "Findings on which a drafted report is silent.",
            by=(POOLED, ("finding",), ("label",)),
            optional=True,
        ),
    ),
    trials=lambda setup: (trial(item, setup) for item in answerable(setup)),
    obstacle=without_labels,
    remarks=_remarks,
    needs=(),
    costly=False,
    examples=(
        Criterion("factuality.sensitivity", {"finding": EACH}, min=0.8),
        Criterion("factuality.specificity", {"finding": EACH}, min=0.8),
    ),
)
