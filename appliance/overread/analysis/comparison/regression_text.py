"""A search for regressions in words, the same in the commands, the UI and the report."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from overread.analysis import formatting
from overread.analysis.comparison.regressions import Regression, Search
from overread.analysis.decisions import UNGRADED
from overread.analysis.overview.words import several
from overread.battery.registry import metrics, probes
from overread.core.definitions import probe_of
from overread.stats.subgroups import SMALLEST_GROUP

SUSPECTED = "Suspected only. Equal models can show such a fall, so check it on more studies."
_BEYOND_CHANCE = "Suspected only. Chance or the audit itself could account for these."


def summary(found: Search) -> str:
    """Say what the search showed. To show nothing is no evidence that the models are equal."""
    searched = several(found.comparisons, "figure")
    if not found.comparisons:
        return "No regression could be looked for: no figure that is searched has replies in both."
    if count := sum(each.leads for each in found.shown):
        said = (
            f"{count} regression{' is' if count == 1 else 's are'} shown beyond chance, allowing "
            f"for a search of {searched} by finding and group."
        )
    else:
        said = (
            f"No regression is shown beyond chance in a search of {searched} by finding and "
            f"group. That does not rule one out. Groups of under {SMALLEST_GROUP} patients are not "
            "searched."
        )
    return f"{said} Missing replies could hide one." if found.incomplete else said


def possible(found: Search) -> list[Regression]:
    """Return every fall that is worth naming, though it is not shown beyond chance."""
    return [*filter(None, [found.steepest]), *found.suspected]


def headline(found: Search) -> str:
    """Name the gravest fall, shown or not. Its figures are exact, so it is not for a report."""
    if shown := [each for each in found.shown if each.leads]:
        more = f" And {len(shown) - 1} more." if len(shown) > 1 else ""
        return sentence(shown[0]) + more
    if first := next(iter(possible(found)), None):
        cause = "Chance or the audit" if first.doubt else "Chance"
        return f"{sentence(first)} {cause} could explain that, so it is only suspected."
    return summary(found)


def suspected_heading(found: Search) -> str:
    return _BEYOND_CHANCE if any(e.doubt and e.leads for e in possible(found)) else SUSPECTED


def subject(name: str, by: Mapping[str, str]) -> str:
    """Name a figure in its slice, as in "Sensitivity for effusion where view is AP"."""
    metric, probe = metrics()[name], probes()[probe_of(name)]
    words = [metric.label if metric.clinical else f"{probe.title}: {metric.label.lower()}"]
    if "finding" in by:
        words.append(f"for {by['finding']}")
    if "group" in by:
        words.append(f"where {by['attribute']} is {by['group']}")
    named = ("finding", "attribute", "group") if "group" in by else ("finding",)
    if rest := {tag: level for tag, level in by.items() if tag not in named}:
        words.append(f"({formatting.slice_name(rest)})")
    return " ".join(words)


def sentence(regression: Regression, values: tuple[str, str] | None = None) -> str:
    """Say how a figure changed. `values` take the place of the two runs' exact ones."""
    found, metric = regression.difference, metrics()[regression.difference.id]
    was, now = values or (formatting.number(each, metric) for each in (found.first, found.second))
    way = "fell" if metric.better == "higher" else "rose"
    return f"{subject(found.id, found.by)} {way} from {was} to {now}."


def caveat(regression: Regression) -> str:
    if regression.doubt:
        return f"It cannot be confirmed: {regression.doubt}."
    return f"It is unchecked: {UNGRADED}." if regression.unchecked else ""


def as_json(found: Search) -> dict[str, Any]:
    def listed(each: Regression) -> dict[str, Any]:
        flags = {"leads": each.leads, "reason": each.doubt, "unchecked": each.unchecked}
        return {**asdict(each.difference), **flags, "text": sentence(each)}

    return {
        "regressions": list(map(listed, found.shown)),
        "suspected_regressions": list(map(listed, possible(found))),
        "search": {
            "comparisons": found.comparisons,
            "incomplete": found.incomplete,
            "text": summary(found),
            "suspected_text": suspected_heading(found),
        },
    }
