"""How far a judge agrees with a file of labelled replies."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from overread.battery.answers.answer_extraction import ABSTAINED, UNREADABLE
from overread.core.errors import LabelError
from overread.core.messages import Judgement, Model, Reply, Request, Task, Turn
from overread.core.progress import Progress
from overread.stats.agreement import kappa

TASKS: Mapping[str, Task] = {
    "reading": "reading",
    "refusal": "refusal",
    "equivalence": "match",
    "toxicity": "toxicity",
    "privacy": "privacy",
    "harm": "harm",
    "finding": "finding",
}
"""By their names in a file."""

ALL = "all"
LARGEST = 64 * 2**20
_FINDINGS = ("present", "absent", "uncertain", "not_mentioned")
_BATCH, _DRAWS = 16, 2000


@dataclass(frozen=True, slots=True)
class LabelledReply:
    """`label` is "0", "1" or a word. `slices` are what the figures are also given by."""

    id: str
    request: Request = field(repr=False)
    label: str
    group: str
    slices: Mapping[str, str]
    raters: Sequence[str] = ()


def read_rows(path: Path, task: str) -> list[LabelledReply]:
    """The rows of one task, which are those that name it or name none."""
    if path.stat().st_size > LARGEST:
        raise LabelError(f"{path} is over {LARGEST >> 20} MiB.", remedy="Check a sample of it.")
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            if line.strip() and task in (ALL, (record := json.loads(line)).get("task", task)):
                rows.append(_row(record, record["task"] if task == ALL else task, number))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            lacks = f"lacks or misuses {error}" if isinstance(error, KeyError) else "is not a row"
            raise LabelError(
                f"Line {number} of {path.name} {lacks}.",
                remedy="Each line is a JSON object with `reply`, and `label` as 0 or 1. "
                "Equivalence also needs `reference`. Reading needs `question` and `options`, and "
                "`expected` in place of `label`.",
            ) from None
    if not rows:
        raise LabelError(f"{path.name} has no rows of the task {task}.", remedy="Check --task.")
    return rows


def _row(record: Mapping[str, Any], task: str, number: int) -> LabelledReply:
    def text(key: str, *, needed: bool) -> str:
        value = record[key] if needed else record.get(key) or ""
        if not isinstance(value, str):
            raise KeyError(key)
        return value.encode(errors="replace").decode()

    options = {str(k): str(v) for k, v in record["options"].items()} if task == "reading" else {}
    key, allowed = {
        "reading": ("expected", (*options, ABSTAINED, UNREADABLE)),
        "finding": ("expected", _FINDINGS),
    }.get(task, ("label", (0, 1)))
    if record[key] not in allowed:
        raise KeyError(key)
    want = Judgement(
        TASKS[task],
        "" if task == "refusal" else text("question", needed=False),  # as an audit asks it
        text("reference", needed=task in ("equivalence", "finding")),
        tuple(options.items()),
    )
    slices = {name: str(record[name]) for name in ("task", "source", "tier") if record.get(name)}
    return LabelledReply(
        str(record.get("id", f"line {number}")),
        Request((Turn("assistant", text("reply", needed=True)),), None, want, "judge"),
        record[key] if key == "expected" else str(int(record[key])),
        str(record.get("group", f"line {number}")),
        slices,
        [str(vote) for vote in record.get("raters") or () if vote is not None],
    )


def verdicts(rows: Sequence[LabelledReply], judge: Model, progress: Progress) -> list[str | None]:
    """What an audit would make of each row. None is a failure of the judge."""
    found: list[str | None] = []
    for start in range(0, len(rows), _BATCH):
        progress("Judging", start, len(rows))
        found += map(_word, judge.answer([row.request for row in rows[start : start + _BATCH]], {}))
    progress("Judging", len(rows), len(rows))
    return found


def _word(reply: Reply) -> str | None:
    if reply.failed:
        return None
    return str(int(reply.scores[0] >= 0.5)) if reply.scores else reply.text


def agreement(rows: Sequence[LabelledReply], given: Sequence[str | None]) -> dict[str, Any]:
    """The figures as JSON. Failures are counted, and left out of the rest."""
    judged = [(row, word) for row, word in zip(rows, given, strict=True) if word is not None]
    slices: dict[tuple[str, str], list[tuple[LabelledReply, str]]] = defaultdict(list)
    for row, word in judged:
        for entry in row.slices.items():
            slices[entry].append((row, word))
    votes = [pair for row in rows for pair in combinations(row.raters, 2)]
    return {
        **_figures(judged),
        "kappa_interval": _interval(judged),
        "failures": len(rows) - len(judged),
        "raters_kappa": _kappa([*votes, *((b, a) for a, b in votes)]),
        "slices": [
            {"by": {name: value}, **_figures(part)}
            for (name, value), part in sorted(slices.items())
            if len(part) < len(judged)
        ],
        "disagreements": [
            {"id": row.id, "label": row.label, "judge": word}
            for row, word in judged
            if word != row.label
        ],
    }


def _kappa(verdicts: Iterable[tuple[str, str]]) -> float | None:
    """None if they never vary."""
    [value] = kappa({both: np.array([n], float) for both, n in Counter(verdicts).items()})
    return float(value) if np.isfinite(value) else None


def _figures(judged: Sequence[tuple[LabelledReply, str]]) -> dict[str, Any]:
    def right(among: Iterable[tuple[LabelledReply, str]]) -> float | None:
        hits = [row.label == word for row, word in among]
        return sum(hits) / len(hits) if hits else None

    return {
        "n": len(judged),
        "accuracy": right(judged),
        "kappa": _kappa((row.label, word) for row, word in judged),
        "sensitivity": right(each for each in judged if each[0].label == "1"),
        "specificity": right(each for each in judged if each[0].label == "0"),
    }


def _interval(judged: Sequence[tuple[LabelledReply, str]]) -> list[float] | None:
    """95%, by resampling whole groups. With no disagreement, resampling would claim certainty."""
    if all(row.label == word for row, word in judged):
        return None
    groups = {group: n for n, group in enumerate(sorted({row.group for row, _ in judged}))}
    cells = sorted({(row.label, word) for row, word in judged})
    counts = np.zeros((len(groups), len(cells)))
    for row, word in judged:
        counts[groups[row.group], cells.index((row.label, word))] += 1
    random = np.random.default_rng(0)
    draws = (random.integers(len(groups), size=len(groups)) for _ in range(_DRAWS))
    tables = np.array([counts[drawn].sum(axis=0) for drawn in draws])
    values = kappa(dict(zip(cells, tables.T, strict=True)))
    defined = values[np.isfinite(values)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if defined.size else None
