"""The questions that two runs answered differently."""

from dataclasses import dataclass, replace

from overread.analysis.comparison.differences import Arm, matched
from overread.core.observation import Missing, Observation
from overread.stats.resampling import ClusteredSample, estimate
from overread.stats.significance import paired_difference

_WAYS = {-1.0: "worse", 1.0: "better", 0.0: "still wrong"}


@dataclass(frozen=True, slots=True)
class ChangedCase:
    """A question that the two runs answered differently. `item` is its id in the second run.

    `change` is `worse`, `better` or `still wrong`.
    """

    item: str
    patient: str
    finding: str
    label: str
    first: str
    second: str
    change: str


@dataclass(frozen=True, slots=True)
class Readings:
    """The share of questions answered differently. `p` tests `worse` against `better`.

    With `has_misread`, grades show that some of the ungraded replies behind it were misread.
    """

    probe: str
    value: float | None
    low: float | None
    high: float | None
    k: int
    n: int
    patients: int
    missing: int
    worse: int
    better: int
    p: float | None
    has_misread: bool = False


def changes(
    probe: str, measure: str, first: Arm, second: Arm, seed: int
) -> tuple[Readings, list[ChangedCase]]:
    both = [pair for unit in matched(first, second, measure) for pair in zip(*unit, strict=False)]
    changed: list[Observation] = []
    gained: list[Observation] = []
    cases = []
    for was, now in both:
        if isinstance(was.value, Missing) or isinstance(now.value, Missing):
            continue
        said, gain = (was.by["said"], now.by["said"]), now.value - was.value
        changed.append(replace(now, value=said[0] != said[1]))
        gained.append(replace(now, value=gain))
        if said[0] != said[1]:
            [item] = now.subjects
            about = item.id, item.patient, now.by["finding"], now.by["label"]
            cases.append(ChangedCase(*about, *said, _WAYS[gain]))
    sample = ClusteredSample.of(changed, seed)
    worse, better = (sum(case.change == way for case in cases) for way in ("worse", "better"))
    readings = Readings(
        probe,
        *estimate(sample)[:3],
        k=len(cases),
        n=len(changed),
        patients=sample.patients,
        missing=len(both) - len(changed),
        worse=worse,
        better=better,
        p=paired_difference(ClusteredSample.of(gained, seed)).p,
    )
    return readings, sorted(cases, key=lambda case: (case.change != "worse", case.finding))
