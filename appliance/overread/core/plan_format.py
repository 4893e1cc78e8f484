"""Parses a plan's settings, and explains any error. An unknown setting is always refused."""

import calendar
import re
from collections.abc import Collection, Mapping
from dataclasses import fields
from datetime import date

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from overread.core.errors import PlanError, join_names
from overread.core.plan import DECLARATIONS, LONGEST_TEXT, Criterion, Mining, Plan
from overread.core.selection_rules import OLDEST, Selection
from overread.core.threshold import HOW_TO_STATE

FORMAT = 1

_DATES = ("first_date", "last_date")
_DAY_OR_MONTH = re.compile(r"([0-9]{4})-([0-9]{2})(?:-([0-9]{2}))?")

_EXPECTED = {
    **dict.fromkeys(("limit", "closed_tokens", "open_tokens"), "a whole number from 1"),
    **dict.fromkeys(
        ("intended_use", "scope", "out_of_scope", "amendment"),
        f"text of up to {LONGEST_TEXT} characters",
    ),
    **dict.fromkeys(("probes", "findings", "primary_findings"), "a list of names"),
    **dict.fromkeys(("medical", "general"), "a cosine, from -1 to 1"),
    **dict.fromkeys(("union", "example", "adopted"), "true or false"),
    **dict.fromkeys(("min_age", "max_age"), f"whole years, from 0 to {OLDEST}"),
    **dict.fromkeys(_DATES, 'a day with no time, such as 2025-03-31, or a month, as "2025-03"'),
    "select": "a table of rules, such as min_age = 18",
    "groups": 'the groups to keep, as in { sex = "F", view = ["AP", "PA"] }',
    "uses": 'a list of any of "flagging", "drafting" and "questions"',
    "limits": "a table of fractions between 0 and 1, such as sensitivity = 0.8",
    "seed": "a whole number from 0",
    "margin": "a fraction, such as 0.05",
    "unmentioned": '"absent" or "unreadable"',
    "prevalence": "a table of fractions, such as effusion = 0.08",
    "samples": "a table of numbers of images, such as noise = 100",
    "declared": f"a table of texts of up to {LONGEST_TEXT} characters",
    "threshold": HOW_TO_STATE,
    "pairs": "a table of settings",
    "encoder": "a fetched model's name, or a folder",
    "criteria": "[[criteria]] tables",
    "metric": 'an id such as "factuality.accuracy"',
    "by": 'a table of names, as in { finding = "mass" }',
    "min or max": "one limit in each criterion",
}
"""What to give for each setting."""

_TABLES: Mapping[tuple[int | str, ...], tuple[str, type[Plan | Mining | Selection | Criterion]]] = {
    (): ("The plan", Plan),
    ("pairs",): ("[pairs]", Mining),
    ("select",): ("[select]", Selection),
}
_UNKNOWN = "unexpected_keyword_argument"


def parse_plan(settings: Mapping[str, object]) -> Plan:
    if isinstance(rules := settings.get("select"), Mapping):
        days = {name: _day(name, rules[name]) for name in _DATES if rules.get(name) is not None}
        settings = {**settings, "select": {**rules, **days}}
    try:
        plan = TypeAdapter(Plan).validate_python(settings)
    except ValidationError as error:
        raise _explain(error.errors()) from None
    for lower, upper in (("min_age", "max_age"), _DATES) if plan.select else ():
        low, high = getattr(plan.select, lower), getattr(plan.select, upper)
        if None not in (low, high) and low > high:
            raise PlanError(
                f"In [select], {lower} ({low}) is beyond {upper} ({high}).",
                remedy="Swap the two. A range includes both of its ends.",
            )
    return plan


def _day(name: str, given: object) -> str:
    """Return a date in ISO 8601. A month stands for its first day, or as `last_date` its last."""
    if not (written := _DAY_OR_MONTH.fullmatch(str(given))):
        raise _invalid(name)
    year, month = int(written[1]), int(written[2])
    try:
        end = calendar.monthrange(year, month)[1] if name == "last_date" else 1
        return date(year, month, int(written[3] or end)).isoformat()
    except ValueError:
        raise _invalid(name) from None


def _explain(errors: list[ErrorDetails]) -> PlanError:
    """Explain the first error. Unknown settings come first, since a typo also leaves one out."""
    if unknown := [error["loc"] for error in errors if error["type"] == _UNKNOWN]:
        table = unknown[0][:-1]
        what, kind = _TABLES.get(table, ("A criterion", Criterion))
        names = [str(place[-1]) for place in unknown if place[:-1] == table]
        refusal = _unknown_settings(what, names, [known.name for known in fields(kind)])
        if kind is Selection:
            refusal.remedy += ' An attribute goes in groups, as in groups = { sex = "F" }.'
        return refusal
    error = errors[0]
    if error["type"] == "undeclarable":
        return _unknown_settings("[declared]", error["ctx"]["names"], DECLARATIONS)
    match error["loc"]:
        case ("criteria", _, "min" | "max", *_):
            name = "min or max"
        case ("criteria", _, str(inner), *_) | ("pairs" | "select", str(inner), *_):
            name = inner
        case place:
            name = "min or max" if error["type"] == "one_limit" else str(place[0])
    return _invalid(name)


def _invalid(name: str) -> PlanError:
    return PlanError(f"The plan's {name} is not valid.", remedy=f"Give {_EXPECTED[name]}.")


def _unknown_settings(what: str, unknown: Collection[str], known: Collection[str]) -> PlanError:
    return PlanError(
        f"{what} has an unknown setting: {join_names(unknown)}.",
        remedy=f"Use: {join_names(known)}.",
    )
