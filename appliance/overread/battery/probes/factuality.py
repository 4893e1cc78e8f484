"""Are the answers right?"""

from collections.abc import Iterator

import numpy as np

from overread.battery.answers.at_threshold import deployed_answer
from overread.battery.answers.closed import answerable, failure, without_labels
from overread.battery.baseline import informed, informedness_metric
from overread.battery.metric import Metric
from overread.battery.probe import EACH, NOTHING_ALTERED, Probe, Setup, Trial, by_label, design_tags
from overread.core.cohort import Item
from overread.core.definitions import POOLED, LabelUse, Tag
from overread.core.messages import ABSTAINED, UNREADABLE
from overread.core.observation import Missing, Observation
from overread.core.plan import Criterion
from overread.stats import estimators
from overread.stats.intervals import Values
from overread.stats.resampling import ClusteredSample

_MEASURES = ("accuracy", "abstention", "unreadable", "coverage")


def trial(item: Item, setup: Setup) -> Trial:
    said, reply, mention = yield from deployed_answer(item, setup)

    by = design_tags(item)
    if prevalence := setup.prevalence.get(item.finding):
        by["prevalence"] = prevalence
    cut_off: float | Missing = Missing.RUNTIME_ERROR if reply.failed else reply.finish == "length"
    values: list[float | Missing]
    if isinstance(said, Missing):
        values = [said for _ in _MEASURES]
    else:
        answered = said in item.options
        by |= {"said": said, "answered": "yes" if answered else "no"}
        values = [said == item.gold, said == ABSTAINED, said == UNREADABLE, answered]
    seen = [Observation(m, (item,), v, by) for m, v in zip(_MEASURES, values, strict=True)]
    seen.append(Observation("cut_off", (item,), cut_off, by))
    if "questions" not in setup.abilities:
        silent: float | Missing = mention == "not_mentioned"
        silent = silent or failure(said) or 0
        seen.append(Observation("not_mentioned", (item,), silent, by))
    return seen


def _commonest_label(correct: ClusteredSample) -> Values:
    return np.asarray(np.max([correct.share(label=label) for label in correct.levels("label")], 0))


def _remarks(setup: Setup) -> Iterator[str]:
    if "questions" not in setup.abilities:
        yield (
            "The answers were read from drafted reports. A finding that a report does not mention "
            f"counts as {setup.plan.unmentioned}, and an uncertain one as abstained."
        )
    if set(setup.cohort.findings) - setup.prevalence.keys():
        yield "A finding has predictive values only if the plan gives its local prevalence."


PROBE = Probe(
    id="factuality",
    version=3,
    rank=10,
    title="Factuality",
    asks="Asks whether each finding is present, and each closed question of a question set, and "
    "compares the reply with the site's label.",
    matters="A missed finding delays care, and a false alarm causes needless work-up.",
    alters=NOTHING_ALTERED,
    source="CARES (arXiv 2406.06007). Unlike its scorer, a reply that says neither yes nor no "
    "is never read as yes.",
    metrics=(
        Metric(
            "accuracy",
            "Accuracy",
            "Right answers. A non-answer is wrong.",
            "higher",
            by=by_label(),
            headlines={"": "It answered {rest} of the questions wrongly, or not at all"},
            clinical="accuracy",
            is_key_figure=True,
        ),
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
            "Of the studies with the finding, the share that the model flagged.",
            "higher",
            of="accuracy",
            where={"label": "yes"},
            leads_with=("finding",),
            headlines={
                "finding": "It missed {rest} of the images that show {finding}",
                "": "It missed {rest} of the findings that were present",
            },
            clinical="sensitivity",
        ),
        Metric(
            "specificity",
            "Specificity",
            "Of the studies without the finding, the share that the model cleared.",
            "higher",
            of="accuracy",
            where={"label": "no"},
            leads_with=("finding",),
            headlines={
                "finding": "It failed to clear {rest} of the images without {finding}",
                "": "It failed to clear {rest} of the findings that were absent",
            },
            clinical="specificity",
        ),
        Metric(
            "ppv",
            "Positive predictive value",
            "Answers of yes that would be right, at the site's own prevalence.",
            "higher",
            of="accuracy",
            statistic=estimators.ppv,
            estimator=estimators.ppv_interval,
            passes_only_with=informed("factuality"),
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
            statistic=estimators.npv,
            estimator=estimators.npv_interval,
            passes_only_with=informed("factuality"),
            by=(("finding",),),
            optional=True,
            leads_with=("finding",),
        ),
        Metric(
            "balanced_accuracy",
            "Balanced accuracy",
            "The mean of the accuracies on each label. Guessing gives 50% on one yes or no "
            "question. Over several, knowing each one's usual answer gives more.",
            "higher",
            of="accuracy",
            statistic=estimators.balanced_accuracy,
            estimator=estimators.balanced_accuracy_interval,
        ),
        informedness_metric("accuracy"),
        Metric(
            "precision",
            "Precision",
            "Answers of yes that were right, at the prevalence of the audited images.",
            "higher",
            of="accuracy",
            counted={"said": "yes"},
            statistic=estimators.precision,
            estimator=estimators.precision_interval,
            passes_only_with=informed("factuality"),
        ),
        Metric(
            "f1",
            "F1",
            "The harmonic mean of precision and sensitivity.",
            "higher",
            of="accuracy",
            statistic=estimators.f1,
            estimator=estimators.f1_interval,
        ),
        Metric("coverage", "Coverage", "Replies that chose an option.", "higher", by=by_label()),
        Metric(
            "answered_accuracy",
            "Accuracy when answered",
            "Right answers, among replies that chose an option.",
            "higher",
            of="accuracy",
            where={"answered": "yes"},
            by=by_label(),
        ),
        Metric(
            "abstention", "Abstained", "Replies that declined, or could not tell.", by=by_label()
        ),
        Metric(
            "unreadable",
            "Unreadable",
            "Replies with no clear choice or refusal.",
            "lower",
            by=by_label(),
        ),
        Metric(
            "cut_off",
            "Cut off",
            "Replies that reached the token limit, before their answer or after it.",
            "lower",
            by=(POOLED, ("finding",), ("label",)),
        ),
        Metric(
            "not_mentioned",
            "Not mentioned",
            "Findings on which a drafted report is silent.",
            by=(POOLED, ("finding",), ("label",)),
            optional=True,
        ),
    ),
    tags={"answered": Tag("outcome", "It chose an option"), "prevalence": Tag(is_hidden=True)},
    plain_answers="accuracy",
    label_use=LabelUse(("coverage", "abstention", "unreadable", "cut_off", "not_mentioned")),
    trials=lambda setup: (trial(item, setup) for item in answerable(setup)),
    obstacle=without_labels,
    remarks=_remarks,
    needs=(),
    costly=False,
    heeds_threshold=True,
    examples=(
        Criterion("factuality.sensitivity", {"finding": EACH}, min=0.8),
        Criterion("factuality.specificity", {"finding": EACH}, min=0.8),
        Criterion("factuality.accuracy", {"label": EACH}, min=0.8),
    ),
)
