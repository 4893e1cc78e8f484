"""Reads a file of labelled replies, and has a judge rule on each."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from overread.core.errors import LabelError
from overread.core.messages import Judgement, Model, Reply, Request, Turn
from overread.core.progress import Progress
from overread.judge.tasks.registry import TASKS, answers_to
from overread.judge.tasks.scales import YesOrNo

LABELLED_TASKS = {task.labelled_as: task for task in TASKS.values() if task.labelled_as}
"""The tasks that a file may have, by their names in it."""

ALL = "all"
LARGEST = 64 * 2**20
_BATCH = 16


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

    kind = LABELLED_TASKS[task]
    options = record["options"].items() if kind.needs_options else ()
    want = Judgement(
        kind.name,
        "" if task == "refusal" else text("question", needed=False),  # as an audit asks it
        text("reference", needed=bool(kind.reference)),
        tuple((str(key), str(words)) for key, words in options),
    )
    is_binary = isinstance(kind.scale, YesOrNo)
    key, allowed = ("label", (0, 1)) if is_binary else ("expected", tuple(answers_to(want)))
    if record[key] not in allowed:
        raise KeyError(key)
    slices = {name: str(record[name]) for name in ("task", "source", "tier") if record.get(name)}
    return LabelledReply(
        str(record.get("id", f"line {number}")),
        Request((Turn("assistant", text("reply", needed=True)),), want, "judge"),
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
