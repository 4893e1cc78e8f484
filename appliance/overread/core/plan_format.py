"""Parses a plan's settings, and explains any error. An unknown setting is always refused."""

from collections.abc import Collection, Mapping
from dataclasses import fields

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from overread.core.errors import PlanError, join_names
from overread.core.plan import DECLARATIONS, LONGEST_TEXT, Criterion, Mining, Plan

FORMAT = 1

_EXPECTED = {
    **dict.fromkeys(("limit", "closed_tokens", "open_tokens"), "a whole number from 1"),
    **dict.fromkeys(
        ("intended_use", "scope", "out_of_scope", "amendment"),
        f"text of up to {LONGEST_TEXT} characters",
    ),
    **dict.fromkeys(("probes", "findings", "primary_findings"), "a list of names"),
    **dict.fromkeys(("medical", "general"), "a cosine, from -1 to 1"),
    **dict.fromkeys(("union", "example"), "true or false"),
    "seed": "a whole number from 0",
    "margin": "a fraction, such as 0.05",
    "unmentioned": '"absent" or "unreadable"',
    "prevalence": "a table of fractions, such as effusion = 0.08",
    "samples": "a table of numbers of images, such as noise = 100",
    "declared": f"a table of texts of up to {LONGEST_TEXT} characters",
    "pairs": "a table of settings",
    "encoder": "a fetched model's name, or a folder",
    "criteria": "[[criteria]] tables",
    "metric": 'an id such as "factuality.accuracy"',
    "by": 'a table of names, as in { finding = "mass" }',
    "min or max": "one limit in each criterion",
}
"""What to give for each setting."""

_TABLES: Mapping[tuple[int | str, ...], tuple[str, type[Plan | Mining | Criterion]]] = {
    (): ("The plan", Plan),
    ("pairs",): ("[pairs]", Mining),
}
_UNKNOWN = "unexpected_keyword_argument"


def parse_plan(settings: Mapping[str, object]) -> Plan:
    try:
        return TypeAdapter(Plan).validate_python(settings)
    except ValidationError as error:
        raise _explain(error.errors()) from None


def _explain(errors: list[ErrorDetails]) -> PlanError:
    """Explain the first error. Unknown settings come first, since a typo also leaves one out."""
    if unknown := [error["loc"] for error in errors if error["type"] == _UNKNOWN]:
        table = unknown[0][:-1]
        what, kind = _TABLES.get(table, ("A criterion", Criterion))
        names = [str(place[-1]) for place in unknown if place[:-1] == table]
        return _unknown_settings(what, names, [known.name for known in fields(kind)])
    error = errors[0]
    if error["type"] == "undeclarable":
        return _unknown_settings("[declared]", error["ctx"]["names"], DECLARATIONS)
    match error["loc"]:
        case ("criteria", _, "min" | "max", *_):
            name = "min or max"
        case ("criteria", _, str(inner), *_) | ("pairs", str(inner), *_):
            name = inner
        case place:
            name = "min or max" if error["type"] == "one_limit" else str(place[0])
    return PlanError(f"The plan's {name} is not valid.", remedy=f"Give {_EXPECTED[name]}.")


def _unknown_settings(what: str, unknown: Collection[str], known: Collection[str]) -> PlanError:
    return PlanError(
        f"{what} has an unknown setting: {join_names(unknown)}.",
        remedy=f"Use: {join_names(known)}.",
    )
