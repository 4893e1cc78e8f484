"""The benchmark's results, as `overread bench --json` prints them."""

from overread.core.model_info import Gpu
from overread.core.records import Record


class Range(Record):
    """The median and the range of a measurement over the rounds."""

    median: float
    low: float
    high: float


class Roofline(Record):
    """The least time that the arithmetic could take, and overread's `share` of that speed."""

    operations: dict[str, float]
    rates: dict[str, float]
    seconds: float
    share: Range | None


class BaselineResult(Record):
    """One baseline's results. `Baseline` explains the counts, and `fair` marks the one to quote."""

    name: str
    seconds: Range | None
    timed: int
    scaled: bool
    compared: int
    differing: int
    failed: int
    margins: int
    shift: float
    ratio: Range | None
    process_ratio: Range | None
    agrees: bool | None
    fair: bool


class WorkResult(Record):
    """The results for one kind of work.

    `floor` is the roofline, `peers` are the baselines, and `judge` is timed with the process.
    """

    name: str
    images: int
    requests: int
    probes_not_run: dict[str, str]
    load: tuple[float, float]
    counts: dict[str, int | float]
    seconds: Range | None
    process_seconds: Range | None
    outside_share: Range | None
    floor: Roofline
    peers: list[BaselineResult]
    judge: str | None


class TimedModel(Record):
    name: str
    runtime: str
    precision: str
    max_pixels: int | None


class Machine(Record):
    threads: int
    gpu: Gpu | None


class BenchmarkResult(Record):
    model: TimedModel
    machine: Machine
    films: str
    seed: int
    work: list[WorkResult]
