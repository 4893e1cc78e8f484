"""What a probe is: a statement, its metrics, and trials that yield requests."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields, replace
from typing import TypeAlias, TypeVar

from overread.battery.holdout import judged
from overread.battery.metric import Metric
from overread.core.attacks import EDITION
from overread.core.cohort import Case, Cohort, Item
from overread.core.definitions import LEFT_OUT, POOLED, ProbeDefinition, Slicing
from overread.core.difference import ComparisonUnit, Difference
from overread.core.enrichment import Enrichment
from overread.core.hashing import digest
from overread.core.messages import Reply, Request
from overread.core.observation import Observation
from overread.core.pair import Pair
from overread.core.plan import Criterion, Plan
from overread.core.selection import sample
from overread.judge.errors.weights import ErrorWeights, model_written_weights

T = TypeVar("T")

Ask: TypeAlias = Generator[Sequence[Request], Sequence[Reply], T]
"""Yields requests, is sent their replies, and returns what it makes of them."""

Trial: TypeAlias = Ask[list[Observation]]


EACH = "*"
"""In an example limit: each primary finding, each attribute of the patients, or yes and no."""


NOTHING_ALTERED = "It alters no image."
"""The statement of a probe that shows every study just as the profile does."""


def by_label(*own: str) -> tuple[Slicing, ...]:
    """Return the slicings by label, by finding and by both, and by a probe's `own` tags too."""
    slicings = (POOLED, own, ("label",), (*own, "label"), ("finding",), ("finding", "label"))
    return tuple(dict.fromkeys(slicings))


def not_assessed_for(finding: str) -> str:
    """Return the opening of a remark that gives the reason why a finding has no figure."""
    return f"It is not assessed for {finding}, as "


def design_tags(item: Item) -> dict[str, str]:
    """Return the tags of every observation about a labelled question, whether missing or not.

    A question from a question set has no finding, so a hash of its words tells it from the others.
    """
    tags = {"finding": item.finding, "label": item.gold}
    if not item.finding:
        tags["question"] = digest([item.question.casefold().split(), item.texts])[:12]
    return tags


def left_out(seen: Observation) -> Observation:
    """Return an observation that no figure counts. A trial uses it in place of omitting one."""
    return replace(seen, value=0.0, by={**seen.by, LEFT_OUT: "yes"})


@dataclass(frozen=True, slots=True)
class Setup:
    """A setup holds everything that a probe makes its trials from.

    Attributes:
        abilities: The audited model's and the judge's together.
        pairs: Those that were mined for this run.
        outside: The cohort that the plan names as out of scope.
        enrichment: How the cohort's studies were chosen from its reports, if they were.
        unlisted: The ids of the cases that were left out since they were not chosen.
        unheeded_list: A cohort whose enriched list these studies seem to come from, though the run
            does not go by it.
        weights: How much an error about each finding matters in a draft.
        has_site_words: The judge reads with a vocabulary of the site's own.
        picked: Each finding's threshold, once the run has picked those that have a target.
        edition: That of the shipped wordings. A stored run keeps its own.
        first: The setup under which the stored replies were asked for. Its wordings stand.
    """

    cohort: Cohort
    plan: Plan = field(default_factory=Plan)
    abilities: frozenset[str] = frozenset({"questions"})
    pairs: Sequence[Pair] = ()
    outside: Cohort | None = None
    enrichment: Enrichment | None = None
    unlisted: frozenset[str] = frozenset()
    unheeded_list: str = ""
    weights: ErrorWeights = field(default_factory=model_written_weights)
    has_site_words: bool = False
    picked: Mapping[str, float] = field(default_factory=dict)
    edition: int = EDITION
    first: "Setup | None" = field(default=None, compare=False, repr=False)

    @property
    def prevalence(self) -> dict[str, str]:
        """Each finding's tag `prevalence`: the plan's, or else the reports' with its interval."""
        read = self.enrichment.prevalence if self.enrichment else {}
        stated = {finding: str(share) for finding, share in self.plan.prevalence.items()}
        return {finding: share.as_tag for finding, share in read.items()} | stated


@dataclass(frozen=True, kw_only=True)
class Probe(ProbeDefinition):
    """One test of the battery: its definition, and the code that carries it out.

    Attributes:
        trials: Deterministic, and in the order of their images, so that the runner can merge all
            probes' trials image by image. A ruling may change the values and outcome tags of a
            trial's observations, but never which requests or observations it makes.
        obstacle: Why the probe cannot run on what it is given, or None.
        suitable: The questions that it can ask under a plan, if it cannot ask all. Its sample is
            drawn from them, and it has only the example limits that they can decide.
        remarks: What a reader must know about how it ran.
        needs: Abilities of the model and the judge.
        needs_whole_replies: It looks for something in free text, which might come at the very end.
        starts_with_drafts: Its trials first ask for whole reports, which a local model is given
            many studies at a time.
        heeds_threshold: It reads the answers about findings at the plan's threshold, and so leaves
            out the patients on whom one is picked.
        flip_rates: Its metrics that rounding puts a floor under. The first has an observation for
            each question.
        levels: Slices that are reported even when nothing falls in them.
        examples: Limits for the default plan. The papers set none. One on a label is used only
            where the cohort has that label, and is pooled for questions with other labels.
        other_examples: Limits for questions that are not labelled yes or no, in place of pooling.
        case_tags: The design tags of the cases that it would observe in a cohort, under a plan.
        unassessed_findings: Why it would have no figure for a finding, for each such finding.
        wordings: How many wordings a figure with these tags is dealt under a plan, if its attacks
            have many. It is 0 for a slice that no wording touches.
        cases_in: The cases behind a figure with these tags, if each is asked only some prompts.
        pairs: The pairs that it would ask about, if its figures count pairs and not patients.
        plain_answers: The measure that holds its reading of each plain question. `compare` lists
            the cases whose reading changed.
        incomparable: Why two runs of it cannot be compared, given what each was asked.
        comparison_warnings: What its pooled differences show that no single one does. It is given
            the second run's id, and the differences by their ids.
    """

    metrics: Sequence[Metric]
    trials: Callable[[Setup], Iterable[Trial]]
    obstacle: Callable[[Setup], str | None] = lambda setup: None
    suitable: Callable[[Cohort, Plan], Sequence[Item]] | None = None
    remarks: Callable[[Setup], Iterable[str]] = lambda setup: ()
    needs: Sequence[str] = ("questions",)
    needs_whole_replies: bool = False
    starts_with_drafts: bool = False
    heeds_threshold: bool = False
    flip_rates: Sequence[str] = ()
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    examples: Sequence[Criterion] = ()
    other_examples: Sequence[Criterion] = ()
    case_tags: Callable[[Cohort, Plan], Iterable[Mapping[str, str]]] = lambda cohort, plan: map(
        design_tags, cohort.closed
    )
    unassessed_findings: Callable[[Setup], Mapping[str, str]] = lambda setup: {}
    wordings: Callable[[Plan, Mapping[str, str]], int] | None = None
    cases_in: Callable[[Setup, Mapping[str, str]], Sequence[Case]] = lambda setup, by: (
        setup.cohort.cases
    )
    pairs: Callable[[Setup], Sequence[Pair]] | None = None
    plain_answers: str | None = None
    incomparable: Callable[[Set[ComparisonUnit], Set[ComparisonUnit]], str | None] = (
        lambda first, second: None
    )
    comparison_warnings: Callable[[str, Mapping[str, Difference]], Iterable[str]] = (
        lambda run, differences: ()
    )

    def metric_ids(self) -> dict[str, Metric]:
        return {f"{self.id}.{metric.name}": metric for metric in self.metrics}

    def suited(self, cohort: Cohort, plan: Plan) -> Cohort:
        """Return the part of a cohort that it can ask about."""
        if self.suitable is None:
            return cohort
        items = tuple(self.suitable(cohort, plan))
        return replace(cohort, items=items).only({item.case.id for item in items})

    def narrowed(self, setup: Setup) -> Setup:
        """Return the setup with this probe's sample. Samples of one size are the same images.

        Where no case suits it, all are kept, so that its obstacle can say what they lack.
        A vendor's drafts cost nothing to get, so only a size for this very probe samples them.
        """
        plan = setup.plan
        if self.heeds_threshold and plan.threshold is not None:
            setup = replace(setup, cohort=judged(setup.cohort, plan))
        if "questions" not in setup.abilities and self.id not in plan.samples:
            return setup
        if not self.is_sampled(plan.samples) or not (own := self.suited(setup.cohort, plan)).cases:
            return setup
        return replace(setup, cohort=sample(own, plan.sample_size(self.id), plan.seed))

    def definition(self) -> ProbeDefinition:
        """Return all of it that a run stores."""
        data = {each.name: getattr(self, each.name) for each in fields(ProbeDefinition)}
        data["metrics"] = [each.definition() for each in self.metrics]
        return ProbeDefinition(**data)
