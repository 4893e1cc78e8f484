"""Earlier runs of one model on one cohort, and how their plans changed."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from overread.core.plan import Plan
from overread.core.run import Run
from overread.vault.store import Vault


def earlier_attempts(vault: Vault, run: Run) -> list[Run]:
    """The first comes first. A new name for the model or the cohort hides none."""
    runs = vault.runs.all()
    same = (other for other in runs if other.number < run.number and _alike(run, other))
    return sorted(same, key=lambda other: other.number)


def amendments(before: Plan, after: Plan) -> list[str]:
    """A line for each setting or limit that differs."""
    was, now = dict(_settings(before)), dict(_settings(after))
    return [
        f"{name}: {was.get(name, 'not set')} -> {now.get(name, 'not set')}"
        for name in {**was, **now}
        if was.get(name) != now.get(name)
    ]


def _alike(run: Run, other: Run) -> bool:
    ours, theirs = run.terms, other.terms
    same_cohort = any(ours.cohort[key] == theirs.cohort[key] for key in ("name", "content"))
    return same_cohort and _weights(ours.model) == _weights(theirs.model)


def _weights(model: Mapping[str, Any]) -> object:
    """The same before and after conversion."""
    source = model.get("source")
    return (source["files"], source.get("adapter")) if source else model["artifact"]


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
