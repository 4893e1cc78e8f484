"""Earlier runs of one model on the same images, and how their plans changed."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from overread.core.plan import Plan
from overread.core.run import Run
from overread.vault.store import Vault


def earlier_attempts(vault: Vault, run: Run) -> list[Run]:
    """Return the earlier runs of this model on a cohort that overlaps this one, oldest first.

    Cohorts are compared whole, so another sample of one hides no attempt. Where all of a run's
    images have been erased, an overlap cannot be ruled out, and it counts.
    """
    model, cohort = run.spec.model, run.spec.cohort
    earlier = (other for other in reversed(vault.runs.all()) if other.number < run.number)
    same = [other for other in earlier if same_model(model, other.spec.model)]
    if all(other.spec.cohort["name"] == cohort["name"] for other in same):
        return same
    if not vault.runs.has_subjects(run.id):
        return same
    overlapping = vault.runs.overlapping_cohorts(run)
    return [
        other
        for other in same
        if other.spec.cohort["name"] in overlapping
        or other.spec.cohort["content"] == cohort["content"]
        or not vault.runs.has_subjects(other.id)
    ]


def first_attempt(vault: Vault, run: Run) -> Run:
    """Return the run whose plan was the last to be fixed before this model's answers were known.

    Weights that were converted otherwise may answer otherwise, so they start afresh. A server
    at another address, or an edited sheet of drafts, does not.
    """
    model = run.spec.model
    decisive = ("runtime", "artifact") if "source" in model else ("runtime",)
    return next(
        each
        for each in (*earlier_attempts(vault, run), run)
        if all(each.spec.model[key] == model[key] for key in decisive)
    )


def same_model(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether two descriptions are of one model, wherever it ran and however it was converted."""
    return _weights(first) == _weights(second) or _names(first, second) or _names(second, first)


def amendments(before: Plan, after: Plan) -> list[str]:
    """A line for each setting or limit that differs."""
    was, now = dict(_settings(before)), dict(_settings(after))
    return [
        f"{name}: {was.get(name, 'not set')} -> {now.get(name, 'not set')}"
        for name in {**was, **now}
        if was.get(name) != now.get(name)
    ]


def _weights(model: Mapping[str, Any]) -> object:
    """The same before and after conversion."""
    source = model.get("source")
    return (source["files"], source.get("adapter")) if source else model["artifact"]


def _names(model: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether a server's id, or the name of a sheet of drafts, is the other's too."""
    if model["runtime"] not in ("server", "reports"):
        return False
    if model["runtime"] == other["runtime"]:
        return bool(model["name"] == other["name"])
    # A server's id is often the hub name of its weights.
    return "/" in model["name"] and model["name"] == (other.get("source") or {}).get("name")


def _settings(plan: Plan) -> Iterator[tuple[str, str]]:
    for name, value in asdict(plan).items():
        if name not in ("criteria", "amendment"):
            table = (
                {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else None
            )
            for key, each in ({name: value} if table is None else table).items():
                if each not in (None, "", ()):
                    yield key, json.dumps(each, ensure_ascii=False)
    limits: dict[str, list[str]] = defaultdict(list)
    for criterion in plan.criteria:
        side, limit = ("max", criterion.max) if criterion.min is None else ("min", criterion.min)
        within = f" ({', '.join(criterion.by.values())})" if criterion.by else ""
        stated = f"{limit}{' (example)' * criterion.example}"
        limits[f"{side} of {criterion.metric}{within}"].append(stated)
    yield from ((name, " and ".join(sorted(each))) for name, each in limits.items())
