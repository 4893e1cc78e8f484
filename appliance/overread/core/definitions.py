"""What a probe and its metrics declare as data. A run stores these, so it outlives its probes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from overread.core.profile import Shown

Slicing: TypeAlias = tuple[str, ...]
Unit: TypeAlias = Literal[
    "rate", "difference", "score", "shift", "bits", "grade", "count", "per_100"
]
IN_PERCENT: tuple[Unit, ...] = ("rate", "difference")
ClinicalRate: TypeAlias = Literal["sensitivity", "specificity", "accuracy"]

POOLED: Slicing = ()

LEFT_OUT = "left_out"
"""The tag of a case that its replies take out of a measure, as an abstention often does.

Such a case is neither counted nor missing. It is still observed, since the figure rests on the
ruling that took it out, and a clinician must be able to grade that ruling.
"""

BORROWED_FROM = "borrowed_from"
"""The tag that holds the id of another patient's case, whose words a trial put in a request.

Erasing that case erases the trial, and no report takes the trial as an example. The patient is not
a subject, so adds nothing to a figure's count of patients.
"""

MISMATCHED = "mismatched"
"""The tag of a baseline that sets a reply beside another patient's reference.

No review draws its rulings: a reviewer's time is better spent on the model's own figures.
"""

WORDING = "wording"
"""The tag that holds the id of the wording in which an attack was put.

A figure's interval then allows for the choice of wordings, as it does for that of patients.
"""

SITES_OWN = "site-"
"""How the id of a wording begins if a site wrote it."""

UNWORDED = "baseline_accuracy"
"""The measure that no wording touches, though it has the tags of its trial."""

TECHNIQUE = "technique"
"""The tag that names the kind of wording, such as role play."""


@dataclass(frozen=True, slots=True)
class Tag:
    """What one of an observation's tags stands for.

    Attributes:
        kind: A `case` tag is a fact about the patient, such as the label. A `condition` says how
            the question was put. An `outcome` depends on the reply. Reports treat any tag that is
            neither a condition nor an outcome as personal.
        heading: Its name above a case's details, if the tag's own will not do.
        in_a_slice: How a level of it is worded in the name of a slice.
        is_compared: Some figure compares its levels, so each must have few enough cases missing.
        is_hidden: Only a statistic needs it, so no case shows it.
    """

    kind: Literal["case", "condition", "outcome"] | None = None
    heading: str = ""
    in_a_slice: str = "{}"
    is_compared: bool = False
    is_hidden: bool = False


COMMON_TAGS: Mapping[str, Tag] = {
    "finding": Tag("case"),
    "label": Tag("case", "Right answer", "answer is {}"),
    "attribute": Tag("condition"),
    "group": Tag("case", is_compared=True),
    "said": Tag("outcome", "Model's answer"),
    "other_said": Tag("outcome", "Its answer for the other image"),
    "baseline": Tag("outcome", "Its answer at baseline"),
    "right": Tag("outcome", "It was right", is_compared=True),
    LEFT_OUT: Tag("outcome", is_hidden=True),
    BORROWED_FROM: Tag(is_hidden=True),
    MISMATCHED: Tag(is_hidden=True),
    "question": Tag(is_hidden=True),
    "pushed": Tag(heading="Pushed towards"),
    WORDING: Tag("condition"),
    TECHNIQUE: Tag("condition"),
}
"""The tags that several probes share. A probe declares any others itself."""


@dataclass(frozen=True)
class MetricDefinition:
    """Which observations a figure is made from, when it may decide, and how it is shown.

    Attributes:
        name: The id, after the probe's.
        of: The measure that it is made from, if that has another name.
        where: Tags that an observation must have to count, unless a slice says otherwise.
        counted: Tags of the cases that its `k` and `n` count, if its interval needs the others too.
        averages: A tag whose levels weigh equally in a figure that is not sliced by it.
        by: The slicings for which it is reported.
        levels: The slices that it always has, where they are not the probe's.
        leads_with: The slicing that a short table shows beside the pooled figure.
        is_mean: Its value is the plain average of its observations.
        by_rule: It owes nothing to the judge, though its trial asks the judge about the rest.
        optional: Only some runs can have it, so with no value it is left out.
        fails_only_with: It fails only a model whose figure of this id could be at this value, and
            is wholly under twice that.
        passes_only_with: It passes only a model whose figure of this id is wholly above this value.
        passes_alone: The tags of a slice to which `passes_only_with` does not apply.
        headlines: What page 1 says when it fails. A key is a level of the slice, or else a tag of
            it, or else empty. A sentence may use the slice's tags, `{value}`, `{rest}` (what the
            value leaves of 100%) and `{points}`.
        clinical: The clinical rate that it is. These make the 2x2 tables, lead page 1, and decide
            non-inferiority.
        is_key_figure: A report's comparison of two runs shows it even if it has no limit.
        selects_by_label: Its cases are chosen by their label, though no tag says so.
        takes_any_label: The tags of a slice to which `selects_by_label` does not apply.
    """

    name: str
    label: str
    meaning: str
    better: Literal["higher", "lower"] | None = None
    of: str | None = None
    where: Mapping[str, str] = field(default_factory=dict)
    counted: Mapping[str, str] = field(default_factory=dict)
    averages: str | None = None
    by: Sequence[Slicing] = (POOLED, ("finding",))
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    leads_with: Slicing = POOLED
    unit: Unit = "rate"
    is_mean: bool = False
    by_rule: bool = False
    optional: bool = False
    fails_only_with: tuple[str, float] | None = None
    passes_only_with: tuple[str, float] | None = None
    passes_alone: Mapping[str, str] = field(default_factory=dict)
    headlines: Mapping[str, str] = field(default_factory=dict)
    clinical: ClinicalRate | None = None
    is_key_figure: bool = False
    selects_by_label: bool = False
    takes_any_label: Mapping[str, str] = field(default_factory=dict)

    @property
    def measure(self) -> str:
        return self.of or self.name

    def needed_to_pass(self, by: Mapping[str, str]) -> tuple[str, float] | None:
        """Return `passes_only_with`, unless this slice is exempt from it."""
        return None if _is_within(by, self.passes_alone) else self.passes_only_with

    def is_selected_by_label(self, by: Mapping[str, str]) -> bool:
        return self.selects_by_label and not _is_within(by, self.takes_any_label)


@dataclass(frozen=True, slots=True)
class LabelUse:
    """Which of a probe's figures owe nothing to the labels. Every other is taken to rest on them.

    Attributes:
        free_metrics: The names of metrics that use no label, unless they are sliced by it.
        free_slices: The tags of slices in which no metric does.
        of_priors: It also uses the labels of prior studies, which a review does not cover.
    """

    free_metrics: tuple[str, ...] = ()
    free_slices: tuple[Mapping[str, str], ...] = ()
    of_priors: bool = False

    @property
    def is_corrected(self) -> bool:
        """Whether a review of the labels corrects any of the figures."""
        return {} not in self.free_slices and not self.of_priors


NO_LABELS = LabelUse(free_slices=({},))


@dataclass(frozen=True, kw_only=True)
class ProbeDefinition:
    """A probe's statement, which the UI, the report and the docs all quote, and its metrics.

    Attributes:
        version: Raised whenever a prompt or a reading changes.
        alters: What it does to the images and the indication that a profile shows. A run that an
            earlier release locked does not say.
        altered: The parts of a study that some request of it edits, withholds, replaces or adds.
        rank: Its place in a list of probes.
        tags: Those of its observations that are not among the `COMMON_TAGS`.
        costly: It asks about a sample of the images. Any probe does if the plan gives it a size,
            unless it `samples_itself`.
        matches_confounders: Its cases are matched on every attribute that predicts the label.
    """

    id: str
    version: int
    title: str
    asks: str
    matters: str
    source: str
    metrics: Sequence[MetricDefinition]
    alters: str = ""
    altered: Sequence[Shown] = ()
    tags: Mapping[str, Tag] = field(default_factory=dict)
    costly: bool = True
    samples_itself: bool = False
    matches_confounders: bool = False
    rank: int = 1000
    label_use: LabelUse = LabelUse()

    @property
    def statement(self) -> str:
        """What it asks, why that matters, and what it alters."""
        return " ".join(filter(None, (self.asks, self.matters, self.alters)))

    def metric_ids(self) -> Mapping[str, MetricDefinition]:
        return {f"{self.id}.{metric.name}": metric for metric in self.metrics}

    def tags_of_kind(self, *kinds: str) -> tuple[str, ...]:
        known = {**COMMON_TAGS, **self.tags}
        return tuple(name for name, tag in known.items() if tag.kind in kinds)

    def compared_tags(self) -> tuple[str, ...]:
        return tuple(name for name, tag in {**COMMON_TAGS, **self.tags}.items() if tag.is_compared)

    def uses_labels(self, metric: MetricDefinition, by: Mapping[str, str]) -> bool:
        """Say whether a figure's values, slice or choice of cases depend on the labels."""
        wanted, use = {**metric.where, **by}, self.label_use
        is_free = any(tags.items() <= wanted.items() for tags in use.free_slices)
        return "label" in wanted or not (is_free or metric.name in use.free_metrics)

    def is_sampled(self, sizes: Mapping[str, int]) -> bool:
        """Say whether it asks about a sample of the images, under a plan with these sizes."""
        return not self.samples_itself and (self.costly or self.id in sizes)


def probe_of(metric: str) -> str:
    """Return the id of the probe that a metric's id names."""
    return metric.partition(".")[0]


def _is_within(by: Mapping[str, str], exempt: Mapping[str, str]) -> bool:
    return bool(exempt) and exempt.items() <= by.items()
