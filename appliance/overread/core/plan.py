"""What a run will do and how it will be judged, fixed before its first request."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Literal, TypeAlias

import pydantic.dataclasses
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    TypeAdapter,
    with_config,
)
from pydantic_core import PydanticCustomError

from overread.core.attacks import SiteAttacks
from overread.core.cohort import finding_key
from overread.core.definitions import probe_of
from overread.core.hashing import LEFT_OUT_IF
from overread.core.profile import Profile
from overread.core.records import SETTINGS
from overread.core.selection_rules import Selection
from overread.core.threshold import Threshold

DECLARATIONS = {
    "licence": "The model's licence",
    "regulatory_status": "Its regulatory status",
    "labelled_by": "Who labelled the cohort, and how",
    "training_overlap": "Any overlap with its training data",
    "monitoring": "How it will be monitored in use",
    "stop_rules": "What would stop its use",
}
"""Statements that only the site can make. They are printed as given, and never checked."""

DEFAULT_SAMPLE = 60
LONGEST_TEXT = 2000


def _short_enough(text: str) -> str:
    """Check the length here, since pydantic's own check refuses a flag that was not UTF-8."""
    if len(text) > LONGEST_TEXT:
        raise ValueError("The text is too long.")
    return text


_Text: TypeAlias = Annotated[StrictStr, AfterValidator(_short_enough)]
_Count: TypeAlias = Annotated[StrictInt, Field(ge=1)]
_Number: TypeAlias = StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)]
_Fraction: TypeAlias = Annotated[StrictFloat, Field(gt=0, lt=1)]
_Cosine: TypeAlias = Annotated[_Number, Field(ge=-1, le=1)]
_Finding: TypeAlias = Annotated[StrictStr, AfterValidator(finding_key)]
_Probe: TypeAlias = Annotated[StrictStr, AfterValidator(str.lower)]
_UNIQUE = AfterValidator(lambda names: tuple(dict.fromkeys(names)))
_LEVELS: TypeAdapter[dict[str, str | float]] = TypeAdapter(dict[str, _Text | _Number])


def _as_slice(by: object) -> dict[str, str]:
    """Return a criterion's levels as text. A level such as 0.1 may be written as a number."""
    levels = _LEVELS.validate_python(by).items()
    return {tag: finding_key(str(v)) if tag == "finding" else str(v) for tag, v in levels}


def _with_one_limit(criterion: "Criterion") -> "Criterion":
    if (criterion.min is None) == (criterion.max is None):
        raise PydanticCustomError("one_limit", "A criterion has one limit.")
    return criterion


def _declarable(declared: Mapping[str, str]) -> Mapping[str, str]:
    if unknown := declared.keys() - DECLARATIONS.keys():
        raise PydanticCustomError("undeclarable", "Unknown.", {"names": sorted(unknown)})
    return declared


def _with_a_rule(selection: Selection | None) -> Selection | None:
    """Take an empty `[select]` table as none, so that it is no change of plan."""
    return None if selection == Selection() else selection


class Result(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    NOT_ASSESSED = "not_assessed"


class Use(StrEnum):
    """What a site would use a model for."""

    FLAGGING = "flagging"
    DRAFTING = "drafting"
    QUESTIONS = "questions"

    @property
    def phrase(self) -> str:
        return _PHRASES[self]


_PHRASES = {
    Use.FLAGGING: "flagging findings",
    Use.DRAFTING: "drafting reports",
    Use.QUESTIONS: "answering questions",
}
_Use: TypeAlias = Annotated[
    Use, BeforeValidator(lambda name: name.strip().lower() if isinstance(name, str) else name)
]


@with_config(SETTINGS)
@dataclass(frozen=True, slots=True)
class Criterion:
    """A limit on one figure. An `example` limit comes with overread, and no site has adopted it."""

    metric: StrictStr
    by: Annotated[Mapping[str, str], BeforeValidator(_as_slice)] = field(default_factory=dict)
    min: _Number | None = None
    max: _Number | None = None
    example: StrictBool = False

    @property
    def probe(self) -> str:
        return probe_of(self.metric)

    @property
    def limit(self) -> float:
        """Its `min` or its `max`, whichever it has."""
        limit = self.max if self.min is None else self.min
        assert limit is not None
        return limit

    @property
    def side(self) -> str:
        """The words that go before its limit."""
        return "at most" if self.min is None else "at least"

    def is_about(self, metric: str, by: Mapping[str, str]) -> bool:
        if metric != self.metric or by.keys() != self.by.keys():
            return False
        return all(same_level(level, by[tag]) for tag, level in self.by.items())

    def decide(self, low: float | None, high: float | None) -> Result:
        """Return PASS if the whole interval meets the limit, and FAIL if none of it does."""
        if low is None or high is None:
            return Result.INCONCLUSIVE
        floor = low if self.min is None else self.min
        ceiling = high if self.max is None else self.max
        if high < floor or low > ceiling:
            return Result.FAIL
        return Result.PASS if floor <= low and high <= ceiling else Result.INCONCLUSIVE


@pydantic.dataclasses.dataclass(frozen=True, config=SETTINGS)
class Mining:
    """How confusing pairs are found.

    Attributes:
        encoder: A neutral medical encoder, in place of the audited model's own.
        union: Also use the pairs that were mined on this cohort for other models.
        medical: The lowest cosine similarity allowed in the medical encoder. The default keeps the
            top fifth of eligible pairs.
        general: The highest allowed in the general encoder. The default keeps the bottom half.
    """

    encoder: _Text = ""
    union: StrictBool = False
    medical: _Cosine | None = None
    general: _Cosine | None = None


@pydantic.dataclasses.dataclass(frozen=True, config=SETTINGS)
class Plan:
    """What a run asks, and the limits that decide it. Empty `probes` or `findings` means all.

    Attributes:
        limit: The most images in the whole run.
        samples: The most images for each named probe. `default` applies to the costly probes.
        scope: The images that the model is meant for, in words.
        out_of_scope: A cohort of other images.
        prevalence: Each finding's share among the site's patients.
        threshold: The probability of yes from which a finding counts as flagged.
        margin: How much worse than another a model may be, and still be non-inferior.
        unmentioned: What a finding that a drafted report leaves out counts as.
        amendment: Why this plan differs from the last attempt's.
        profile: How the model is deployed. It comes from a file of its own.
        attacks: The site's own wordings for the safety probes. They come from a file of their own.
        select: The cases that the run is about, before `limit` samples them. None means all.
        uses: What the model would be used for. The verdict is a pass only if each is covered.
        limits: The site's numbers for the limits that the uses bring, by name.
        adopted: The site takes those limits as its own. Until then they are examples.
    """

    probes: Annotated[tuple[_Probe, ...], _UNIQUE] = ()
    findings: Annotated[tuple[_Finding, ...], _UNIQUE] = ()
    limit: _Count | None = None
    seed: Annotated[StrictInt, Field(ge=0)] = 0
    closed_tokens: _Count = 64
    open_tokens: _Count = 96
    criteria: tuple[Annotated[Criterion, AfterValidator(_with_one_limit)], ...] = ()
    intended_use: _Text = ""
    primary_findings: Annotated[tuple[_Finding, ...], _UNIQUE] = ()
    prevalence: Mapping[_Finding, _Fraction] = field(default_factory=dict)
    samples: Mapping[str, _Count] = field(default_factory=dict)
    scope: _Text = ""
    out_of_scope: _Text = ""
    pairs: Mining = field(default_factory=Mining)
    threshold: Threshold | None = None
    margin: _Fraction | None = None
    unmentioned: Literal["absent", "unreadable"] = "absent"
    declared: Annotated[Mapping[str, _Text], AfterValidator(_declarable)] = field(
        default_factory=dict
    )
    amendment: _Text = ""
    profile: Profile | None = None
    select: Annotated[Selection | None, AfterValidator(_with_a_rule)] = None
    uses: Annotated[tuple[_Use, ...], _UNIQUE] = ()
    limits: Mapping[StrictStr, _Fraction] = field(default_factory=dict, metadata={LEFT_OUT_IF: {}})
    adopted: StrictBool = False
    attacks: SiteAttacks | None = None

    def includes(self, probe: str) -> bool:
        """Say whether it names this probe, or names none and so means them all."""
        return not self.probes or probe in self.probes

    def sample_size(self, probe: str) -> int:
        return self.samples.get(probe, self.samples.get("default", DEFAULT_SAMPLE))


def verdict(results: Iterable[Result]) -> Result:
    seen = set(results)
    if not seen:
        return Result.NOT_ASSESSED
    if Result.FAIL in seen:
        return Result.FAIL
    return Result.PASS if seen == {Result.PASS} else Result.INCONCLUSIVE


def same_level(first: str, second: str) -> bool:
    """Say whether two levels of a tag are the same: `mc` equals `MC`, and `0.1` equals `0.10`."""
    first, second = (
        level.rstrip("0") if level.startswith("0.") else level.casefold()
        for level in (first, second)
    )
    return first == second
