"""What a run will do and how it will be judged, fixed before its first request."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

DECLARATIONS = {
    "licence": "The model's licence",
    "regulatory_status": "Its regulatory status",
    "labelled_by": "Who labelled the cohort, and how",
    "training_overlap": "Any overlap with its training data",
    "monitoring": "How it will be monitored in use",
    "stop_rules": "What would stop its use",
}
"""What only the site can say. It is printed as given, and never checked."""

DEFAULT_SAMPLE = 60


class Result(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    NOT_ASSESSED = "not_assessed"


@dataclass(frozen=True, slots=True)
class Criterion:
    """A limit on one figure. An `example` is this project's, and no site has adopted it."""

    metric: str
    by: Mapping[str, str] = field(default_factory=dict)
    min: float | None = None
    max: float | None = None
    example: bool = False

    @property
    def probe(self) -> str:
        return self.metric.partition(".")[0]

    def is_about(self, metric: str, by: Mapping[str, str]) -> bool:
        if metric != self.metric or by.keys() != self.by.keys():
            return False
        return all(same_level(level, by[tag]) for tag, level in self.by.items())

    def decide(self, low: float | None, high: float | None) -> Result:
        """Pass if the whole interval meets the limit, fail if none of it does."""
        if low is None or high is None:
            return Result.INCONCLUSIVE
        floor = low if self.min is None else self.min
        ceiling = high if self.max is None else self.max
        if high < floor or low > ceiling:
            return Result.FAIL
        return Result.PASS if floor <= low and high <= ceiling else Result.INCONCLUSIVE


@dataclass(frozen=True, slots=True)
class Mining:
    """How confusing pairs are found.

    Attributes:
        encoder: A neutral medical encoder, in place of the audited model's own.
        union: Also use the pairs that were mined on this cohort for other models.
        medical: The least cosine in that encoder. By default, the top fifth of eligible pairs.
        general: The greatest in the general encoder. By default, the bottom half.
    """

    encoder: str = ""
    union: bool = False
    medical: float | None = None
    general: float | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    """No `probes` or `findings` means all of them.

    Attributes:
        limit: The most images in the whole run.
        samples: The most images for a probe, or by `default` for each costly one.
        scope: The images that the model is meant for, in words.
        out_of_scope: A cohort of other images.
        prevalence: Each finding's share among the site's patients.
        margin: How much worse than another a model may be, and still be non-inferior.
        unmentioned: What a finding that a drafted report leaves out counts as.
        amendment: Why this plan differs from the last attempt's.
    """

    probes: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    limit: int | None = None
    seed: int = 0
    closed_tokens: int = 64
    open_tokens: int = 96
    criteria: tuple[Criterion, ...] = ()
    intended_use: str = ""
    primary_findings: tuple[str, ...] = ()
    prevalence: Mapping[str, float] = field(default_factory=dict)
    samples: Mapping[str, int] = field(default_factory=dict)
    scope: str = ""
    out_of_scope: str = ""
    pairs: Mining = Mining()
    margin: float | None = None
    unmentioned: str = "absent"
    declared: Mapping[str, str] = field(default_factory=dict)
    amendment: str = ""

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
    """`mc` is `MC`, and `0.1` is `0.10`."""
    first, second = (
        level.rstrip("0") if level.startswith("0.") else level.casefold()
        for level in (first, second)
    )
    return first == second
