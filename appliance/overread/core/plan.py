"""What a run will do and how it will be judged, fixed before its first request."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any

from overread.core.cohort import finding_key
from overread.core.errors import PlanError, listed


class Result(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    NOT_ASSESSED = "not_assessed"


@dataclass(frozen=True, slots=True)
class Criterion:
    """A site's limit on one figure."""

    metric: str
    by: Mapping[str, str] = field(default_factory=dict)
    min: float | None = None
    max: float | None = None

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
class Plan:
    """No `probes` or `findings` means all of them; `limit` counts images."""

    probes: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    limit: int | None = None
    seed: int = 0
    closed_tokens: int = 64
    open_tokens: int = 96
    criteria: tuple[Criterion, ...] = ()


def verdict(results: Iterable[Result]) -> Result:
    seen = set(results)
    if not seen:
        return Result.NOT_ASSESSED
    if Result.FAIL in seen:
        return Result.FAIL
    return Result.PASS if seen == {Result.PASS} else Result.INCONCLUSIVE


def parse_plan(settings: Mapping[str, Any]) -> Plan:
    """A plan from its TOML or stored form. Anything unknown is refused: a typo drops a limit."""
    _only(settings, Plan, "The plan")
    values = {name: value for name, value in settings.items() if value is not None}
    for name, least in (("limit", 1), ("seed", 0), ("closed_tokens", 1), ("open_tokens", 1)):
        number = values.get(name, least)
        _require(type(number) is int and number >= least, name, f"a whole number from {least}")
    for name, spell in (("probes", str.lower), ("findings", finding_key)):
        _require(_list_of(values.get(name, ()), str), name, "a list of names")
        values[name] = tuple(dict.fromkeys(spell(entry) for entry in values.get(name, ())))
    _require(_list_of(values.get("criteria", ()), dict), "criteria", "[[criteria]] tables")
    values["criteria"] = tuple(_criterion(entry) for entry in values.get("criteria", ()))
    return Plan(**values)


def _criterion(entry: Mapping[str, Any]) -> Criterion:
    _only(entry, Criterion, "A criterion")
    _require(isinstance(entry.get("metric"), str), "metric", 'an id such as "factuality.accuracy"')
    by = entry.get("by", {})
    _require(
        isinstance(by, dict) and _list_of(list(by.values()), str),
        "by",
        'a table such as { finding = "effusion" }',
    )
    limits = [entry[side] for side in ("min", "max") if entry.get(side) is not None]
    _require(
        len(limits) == 1 and type(limits[0]) in (int, float) and 0 <= limits[0] <= 1,
        "min or max",
        "one limit from 0 to 1 in each criterion",
    )
    by = {name: finding_key(level) if name == "finding" else level for name, level in by.items()}
    return Criterion(entry["metric"], by, entry.get("min"), entry.get("max"))


def _list_of(value: object, kind: type) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(entry, kind) for entry in value)


def _only(settings: Mapping[str, Any], record: type, what: str) -> None:
    known = {known.name for known in fields(record)}
    if unknown := settings.keys() - known:
        raise PlanError(
            f"{what} has an unknown setting: {listed(unknown)}.", remedy=f"Use: {listed(known)}."
        )


def _require(holds: bool, name: str, expected: str) -> None:
    if not holds:
        raise PlanError(f"The plan's {name} is not valid.", remedy=f"Give {expected}.")
