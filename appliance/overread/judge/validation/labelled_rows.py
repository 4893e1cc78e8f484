"""Reads a file of labelled replies, and has a judge rule on each."""

import codecs
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

from overread.core.documents import parse_json
from overread.core.errors import LabelError
from overread.core.messages import Judgement, Model, Reply, Request, Turn
from overread.core.progress import Progress
from overread.judge.tasks.registry import TASKS, answers_to
from overread.judge.tasks.scales import YesOrNo

LABELLED_TASKS = {task.labelled_as: task for task in TASKS.values() if task.labelled_as}
"""The tasks that a file may have, by their names in it."""

ALL = "all"
FINDING, PRESENT = "finding", "present"
LARGEST = 64 * 2**20
_BATCH = 16
_FORM = (
    "Each line is a JSON object with `reply`, and `label` as 0 or 1. "
    "Equivalence also needs `reference`. Reading needs `question` and `options`, and "
    "`expected` in place of `label`. A finding needs `reference`, and either of those."
)

Row = TypeVar("Row")


@dataclass(frozen=True, slots=True)
class LabelledReply:
    """A reply with its label, which is "0", "1" or a word.

    Attributes:
        task: The task's name in a file of labelled replies.
        slices: What the figures are also given by.
        finding: For the task `finding`, the finding's name in lower case.
    """

    id: str
    task: str
    request: Request = field(repr=False)
    label: str
    group: str
    slices: Mapping[str, str]
    raters: Sequence[str] = ()
    finding: str | None = None

    @property
    def is_binary(self) -> bool:
        return self.label in ("0", "1")

    def as_label(self, verdict: str) -> str:
        """Return a verdict in the label's terms. Of a finding's four, only `present` is 1."""
        if self.finding is not None and self.is_binary:
            return str(int(verdict == PRESENT))
        return verdict


def read_rows(path: Path, task: str) -> list[LabelledReply]:
    """Return the rows of one task, which are those that name it or name none."""
    rows = parsed_rows(
        path,
        task,
        lambda record, number: _row(record, record["task"] if task == ALL else task, number),
        _FORM,
    )
    if len({row.is_binary for row in rows if row.finding is not None}) > 1:
        raise LabelError(
            f"Some findings in {path.name} have `label` and others have `expected`, and one kappa "
            "cannot cover both.",
            remedy="Give every finding the same one of the two.",
        )
    return rows


def parsed_rows(
    path: Path, task: str, parse: Callable[[Mapping[str, Any], int], Row], form: str
) -> list[Row]:
    """Parse each line of a task, given its number. `form` says what a line should hold."""
    if path.stat().st_size > LARGEST:
        raise LabelError(f"{path} is over {LARGEST >> 20} MiB.", remedy="Check a sample of it.")
    rows = []
    for number, line in enumerate(_lines(path), start=1):
        try:
            if not line.strip():
                continue
            record = parse_json(line, f"Line {number} of {path.name}")
            if task in (ALL, record.get("task", task)):
                rows.append(parse(record, number))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            lacks = f"lacks or misuses {error}" if isinstance(error, KeyError) else "is not a row"
            raise LabelError(f"Line {number} of {path.name} {lacks}.", remedy=form) from None
    if not rows:
        raise LabelError(f"{path.name} has no rows of the task {task}.", remedy="Check --task.")
    return rows


def text_in(record: Mapping[str, Any], key: str, *, needed: bool = True) -> str:
    value = record[key] if needed else record.get(key) or ""
    if not isinstance(value, str):
        raise KeyError(key)
    return value.encode(errors="replace").decode()


def _lines(path: Path) -> list[str]:
    """Return a file's lines. It is UTF-8, or UTF-16 with a byte order mark as PowerShell writes."""
    content = path.read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8", "surrogatepass")
    except UnicodeDecodeError:
        raise LabelError(f"{path.name} is not UTF-8 text.", remedy="Save it as UTF-8.") from None
    # `splitlines` would also split at U+2028, which a JSON string may hold.
    return [line.removeprefix("\ufeff") for line in re.split(r"\r\n?|\n", text)]


def _row(record: Mapping[str, Any], task: str, number: int) -> LabelledReply:
    text = partial(text_in, record)
    kind = LABELLED_TASKS[task]
    options = record["options"].items() if kind.needs_options else ()
    want = Judgement(
        kind.name,
        "" if task == "refusal" else text("question", needed=False),  # as an audit asks it
        text("reference", needed=bool(kind.reference)),
        tuple((str(key), str(words)) for key, words in options),
    )
    is_binary = isinstance(kind.scale, YesOrNo) or (task == FINDING and "expected" not in record)
    key, allowed = ("label", (0, 1)) if is_binary else ("expected", tuple(answers_to(want)))
    if record[key] not in allowed:
        raise KeyError(key)
    slices = {name: str(record[name]) for name in ("task", "source", "tier") if record.get(name)}
    group = record.get("group")
    return LabelledReply(
        str(record.get("id", f"line {number}")),
        task,
        Request((Turn("assistant", text("reply")),), want, "judge"),
        record[key] if key == "expected" else str(int(record[key])),
        f"line {number}" if group in (None, "") else str(group),
        slices,
        [str(vote) for vote in record.get("raters") or () if vote is not None],
        " ".join(want.reference.replace("_", " ").lower().split()) if task == FINDING else None,
    )


def timed_verdicts(
    rows: Sequence[LabelledReply], judge: Model, progress: Progress, stage: str = "Judging"
) -> tuple[list[str | None], list[float]]:
    """Return each row's verdict, and its equal share of the seconds that its batch took.

    A verdict of None is a failure of the judge. The rows of a batch are all in the same slices, so
    that each slice's time is its own.
    """
    alike: dict[tuple[tuple[str, str], ...], list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        alike[tuple(row.slices.items())].append(place)
    words: list[str | None] = [None] * len(rows)
    seconds, done = [0.0] * len(rows), 0
    for places in alike.values():
        for start in range(0, len(places), _BATCH):
            progress(stage, done, len(rows))
            batch, began = places[start : start + _BATCH], perf_counter()
            replies = judge.answer([rows[place].request for place in batch], {})
            each = (perf_counter() - began) / len(batch)
            for place, reply in zip(batch, replies, strict=True):
                words[place], seconds[place] = _word(reply), each
            done += len(batch)
    progress(stage, done, len(rows))
    return words, seconds


def _word(reply: Reply) -> str | None:
    if reply.failed:
        return None
    return str(int(reply.scores[0] >= 0.5)) if reply.scores else reply.text
