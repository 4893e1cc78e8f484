"""What a probe is: a statement, its metrics, and trials that yield requests."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, TypeVar

from overread.core.cohort import Cohort, Item
from overread.core.messages import Reply, Request
from overread.core.observation import Observation
from overread.core.pair import Pair
from overread.core.plan import Criterion, Plan
from overread.core.selection import sample
from overread.stats.resampling import ClusteredSample, Estimator, Statistic, Unit

T = TypeVar("T")

Ask: TypeAlias = Generator[Sequence[Request], Sequence[Reply], T]
"""Yields requests, is sent their replies, and returns what it makes of them."""

Trial: TypeAlias = Ask[list[Observation]]
Slicing: TypeAlias = tuple[str, ...]

POOLED: Slicing = ()

EACH = "*"
"""In an example limit: each primary finding, each attribute of the patients, or yes and no."""


def by_label(*own: str) -> tuple[Slicing, ...]:
    """Return the slicings by label, by finding and by both, and by a probe's `own` tags too."""
    slicings = (POOLED, own, ("label",), (*own, "label"), ("finding",), ("finding", "label"))
    return tuple(dict.fromkeys(slicings))


def not_assessed_for(finding: str) -> str:
    """Return the opening of a remark that gives the reason why a finding has no figure."""
    return f"It is not assessed for {finding}, as "


def design_tags(item: Item) -> dict[str, str]:
    """Return the tags of every observation about a labelled question, whether missing or not."""
    return {"finding": item.finding, "label": item.gold}


@dataclass(frozen=True, slots=True)
class Setup:
    """All that trials are made from.

    Attributes:
        abilities: The audited model's and the judge's together.
        pairs: Those that were mined for this run.
        outside: The cohort that the plan names as out of scope.
    """

    cohort: Cohort
    plan: Plan = field(default_factory=Plan)
    abilities: frozenset[str] = frozenset({"questions"})
    pairs: Sequence[Pair] = ()
    outside: Cohort | None = None


@dataclass(frozen=True, slots=True)
class Metric:
    """How observations become a figure, and how it is shown.

    Attributes:
        name: The id, after the probe's.
        of: The measure that it is made from, if that has another name.
        where: Tags that an observation must have to count, unless a slice says otherwise.
        counted: Tags of the cases that its `k` and `n` count, if its interval needs the others too.
        statistic: Gives its value, under many weightings of the observations at once.
        estimator: Gives that same value with its interval, where the usual one will not do.
        averages: A tag whose levels weigh equally in a figure that is not sliced by it.
        by: The slicings for which it is reported.
        levels: The slices that it always has, where they are not the probe's.
        leads_with: The slicing that a short table shows beside the pooled figure.
        by_rule: It owes nothing to the judge, though its trial asks the judge about the rest.
        optional: Only some runs can have it, so with no value it is left out.
        fails_only_with: It fails only a model whose figure of this id could be at this value, and
            is wholly under twice that.
        passes_only_with: It passes only a model whose figure of this id is wholly above this value.
        passes_alone: The tags of a slice to which `passes_only_with` does not apply.
    """

    name: str
    label: str
    meaning: str
    better: Literal["higher", "lower"] | None = None
    of: str | None = None
    where: Mapping[str, str] = field(default_factory=dict)
    counted: Mapping[str, str] = field(default_factory=dict)
    statistic: Statistic = ClusteredSample.mean
    estimator: Estimator | None = None
    averages: str | None = None
    by: Sequence[Slicing] = (POOLED, ("finding",))
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    leads_with: Slicing = POOLED
    unit: Unit = "rate"
    by_rule: bool = False
    optional: bool = False
    fails_only_with: tuple[str, float] | None = None
    passes_only_with: tuple[str, float] | None = None
    passes_alone: Mapping[str, str] = field(default_factory=dict)

    def needed_to_pass(self, by: Mapping[str, str]) -> tuple[str, float] | None:
        """Return `passes_only_with`, unless this slice is exempt from it."""
        exempt = self.passes_alone and self.passes_alone.items() <= by.items()
        return None if exempt else self.passes_only_with


@dataclass(frozen=True, slots=True)
class Probe:
    """One test of the battery. The UI, the report and the docs all quote its statement.

    Attributes:
        version: Raised whenever a prompt or a reading changes.
        rank: Its place in a list of probes.
        trials: Deterministic, and in the order of their images, so that the runner can merge all
            probes' trials image by image.
        obstacle: Why the probe cannot run on what it is given, or None.
        remarks: What a reader must know about how it ran.
        needs: Abilities of the model and the judge.
        costly: It asks about a sample of the images. Any probe does if the plan gives it a size,
            unless it `samples_itself`.
        needs_whole_replies: It looks for something in free text, which might come at the very end.
        levels: Slices that are reported even when nothing falls in them.
        examples: Limits for the default plan. The papers set none. One on a label is used only
            where the cohort has that label, and is pooled for questions with other labels.
        other_examples: Limits for questions that are not labelled yes or no, in place of pooling.
        case_tags: The design tags of the cases that it would observe in a cohort.
    """

    id: str
    version: int
    title: str
    asks: str
    matters: str
    source: str
    metrics: Sequence[Metric]
    trials: Callable[[Setup], Iterable[Trial]]
    obstacle: Callable[[Setup], str | None] = lambda setup: None
    remarks: Callable[[Setup], Iterable[str]] = lambda setup: ()
    needs: Sequence[str] = ("questions",)
    costly: bool = True
    samples_itself: bool = False
    needs_whole_replies: bool = False
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    examples: Sequence[Criterion] = ()
    other_examples: Sequence[Criterion] = ()
    case_tags: Callable[[Cohort], Iterable[Mapping[str, str]]] = lambda cohort: map(
        design_tags, cohort.closed
    )
    rank: int = 1000

    def metric_ids(self) -> dict[str, Metric]:
        return {f"{self.id}.{metric.name}": metric for metric in self.metrics}

    def narrowed(self, setup: Setup) -> Setup:
        """The setup with this probe's sample. Samples of one size are the same images."""
        plan = setup.plan
        if self.samples_itself or not (self.costly or self.id in plan.samples):
            return setup
        return replace(setup, cohort=sample(setup.cohort, plan.sample_size(self.id), plan.seed))
