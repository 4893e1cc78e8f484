"""Earlier runs of one model on the same images, and how their plans changed."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from overread.core.model_info import DraftsInfo, LocalModelInfo, ModelInfo, ServedModelInfo
from overread.core.plan import Plan
from overread.core.run import Run


def first_attempt(run: Run, earlier: Sequence[Run]) -> Run:
    """Return the run whose plan was the last to be fixed before this model's answers were known.

    Weights that were converted otherwise may answer otherwise, so they start afresh. A server
    at another address, or an edited sheet of drafts, does not.
    """

    def build(model: ModelInfo) -> tuple[str, str]:
        return model.runtime, model.artifact if isinstance(model, LocalModelInfo) else ""

    return next(each for each in (*earlier, run) if build(each.spec.model) == build(run.spec.model))


def same_model(first: ModelInfo, second: ModelInfo) -> bool:
    """Say whether these are one model, wherever it ran and however it was converted."""
    return _weights(first) == _weights(second) or _names(first, second) or _names(second, first)


def amendments(before: Plan, after: Plan) -> list[str]:
    """A line for each setting or limit that differs."""
    was, now = dict(_settings(before)), dict(_settings(after))
    return [
        f"{name}: {was.get(name, 'not set')} -> {now.get(name, 'not set')}"
        for name in {**was, **now}
        if was.get(name) != now.get(name)
    ]


def _weights(model: ModelInfo) -> object:
    """Return what is the same before and after conversion."""
    return model.source.content if isinstance(model, LocalModelInfo) else model.artifact


def _names(model: ModelInfo, other: ModelInfo) -> bool:
    """Say whether a server's id, or the name of a sheet of drafts, is the other's too."""
    if not isinstance(model, ServedModelInfo | DraftsInfo):
        return False
    if model.runtime == other.runtime:
        return model.name == other.name
    # A server's id is often the hub name of its weights.
    return (
        isinstance(other, LocalModelInfo) and "/" in model.name and model.name == other.source.name
    )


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
