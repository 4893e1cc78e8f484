"""A plan from its TOML or stored form. Anything unknown is refused: a typo drops a limit."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from typing import Any

from overread.core.cohort import finding_key
from overread.core.errors import PlanError, join_names
from overread.core.plan import DECLARATIONS, Criterion, Mining, Plan

FORMAT = 1
LONGEST_TEXT = 2000


def parse_plan(settings: Mapping[str, Any]) -> Plan:
    values = _only(settings, _names(Plan), "The plan")
    for name, least in (("limit", 1), ("seed", 0), ("closed_tokens", 1), ("open_tokens", 1)):
        _require(_whole(values.get(name, least), least), name, f"a whole number from {least}")
    for name in ("intended_use", "scope", "out_of_scope", "amendment"):
        _require(_text(values.get(name, "")), name, f"text of up to {LONGEST_TEXT} characters")
    for name in ("probes", "findings", "primary_findings"):
        _require(_list_of(values.get(name, ()), str), name, "a list of names")
        spell = str.lower if name == "probes" else finding_key
        values[name] = tuple(dict.fromkeys(map(spell, values.get(name, ()))))
    _require(_between(values.get("margin", 0.5), 0, 1), "margin", "a fraction, such as 0.05")
    _require(
        values.get("unmentioned", "absent") in ("absent", "unreadable"),
        "unmentioned",
        '"absent" or "unreadable"',
    )

    prevalence = _table(
        values, "prevalence", lambda v: _between(v, 0, 1), "fractions, such as effusion = 0.08"
    )
    values["prevalence"] = {finding_key(name): share for name, share in prevalence.items()}
    values["samples"] = _table(
        values, "samples", lambda v: _whole(v, 1), "numbers of images, such as noise = 100"
    )
    declared = _table(values, "declared", _text, f"texts of up to {LONGEST_TEXT} characters")
    values["declared"] = _only(declared, DECLARATIONS, "[declared]")
    values["pairs"] = _mining(_table(values, "pairs", lambda _: True, "settings"))
    _require(_list_of(values.get("criteria", ()), dict), "criteria", "[[criteria]] tables")
    values["criteria"] = tuple(map(_criterion, values.get("criteria", ())))
    return Plan(**values)


def _mining(table: Mapping[str, Any]) -> Mining:
    values = _only(table, _names(Mining), "[pairs]")
    _require(_text(values.get("encoder", "")), "encoder", "a fetched model's name, or a folder")
    _require(type(values.get("union", False)) is bool, "union", "true or false")
    for name in ("medical", "general"):
        cosine = values.get(name, 0)
        _require(_number(cosine) and -1 <= cosine <= 1, name, "a cosine, from -1 to 1")
    return Mining(**values)


def _criterion(table: Mapping[str, Any]) -> Criterion:
    values = _only(table, _names(Criterion), "A criterion")
    _require(isinstance(values.get("metric"), str), "metric", 'an id such as "factuality.accuracy"')
    by = _table(values, "by", lambda v: _text(v) or _number(v), 'names, as in { finding = "mass" }')
    values["by"] = {
        tag: finding_key(str(v)) if tag == "finding" else str(v) for tag, v in by.items()
    }
    limits = [values[side] for side in ("min", "max") if side in values]
    _require(len(limits) == 1 and _number(limits[0]), "min or max", "one limit in each criterion")
    _require(type(values.get("example", False)) is bool, "example", "true or false")
    return Criterion(**values)


def _table(
    values: Mapping[str, Any], name: str, holds: Callable[[Any], bool], expected: str
) -> dict[str, Any]:
    table = values.get(name, {})
    _require(
        isinstance(table, dict) and all(map(holds, table.values())), name, f"a table of {expected}"
    )
    return dict(table)


def _number(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _between(value: Any, low: float, high: float) -> bool:
    return _number(value) and low < value < high


def _whole(value: object, least: int) -> bool:
    return type(value) is int and value >= least


def _text(value: object) -> bool:
    return isinstance(value, str) and len(value) <= LONGEST_TEXT


def _list_of(value: object, kind: type) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(entry, kind) for entry in value)


def _names(record: type) -> set[str]:
    return {known.name for known in fields(record)}


def _only(settings: Mapping[str, Any], known: Collection[str], what: str) -> dict[str, Any]:
    """The settings that have a value."""
    if unknown := settings.keys() - set(known):
        raise PlanError(
            f"{what} has an unknown setting: {join_names(unknown)}.",
            remedy=f"Use: {join_names(known)}.",
        )
    return {name: value for name, value in settings.items() if value is not None}


def _require(holds: bool, name: str, expected: str) -> None:
    if not holds:
        raise PlanError(f"The plan's {name} is not valid.", remedy=f"Give {expected}.")
