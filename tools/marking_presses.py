"""Counts the taps and keys that it takes to mark the judge's errors in RadPref's drafts.

    python tools/marking_presses.py radpref.jsonl

The errors are marked in reading order, with no slip. Scrolling and reading are not counted.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from overread.core.draft_errors import ERRORS, DraftErrors, ErrorKind
from overread.core.messages import Judgement, Request, Turn
from overread.core.review import Line
from overread.judge.clinical.site_vocabulary import NO_VOCABULARY
from overread.judge.compact.compact_judge import CompactJudge
from overread.judge.errors.lines import lines_of

Place = tuple[int, int, int]
"""A side, a line of it, and one of that line's findings."""


def places(found: DraftErrors, sides: Sequence[Sequence[Line]]) -> Iterator[Place]:
    for error in found.errors:
        side = int(error.kind is not ErrorKind.MISSED)
        lines, quotes = sides[side], (error.report, error.draft)[side]
        quoted = (n for n, e in enumerate(lines) if any(q.words[:30] in e.words for q in quotes))
        names = (*lines[number := next(quoted, len(lines) - 1)].findings, "")
        yield side, number, names.index(error.finding if error.finding in names else "")


def presses(marks: Sequence[Place], sizes: Sequence[int]) -> tuple[int, int, int]:
    """Return the page's taps, the page's keys and the UI's keys, each with the one that ends."""
    taps = page = ui = len(marks) + 1
    was: Place | None = None
    for now in sorted(marks):
        side, line, finding = now
        is_same_line = was is not None and was[:2] == now[:2]
        turns = finding - (was[2] if was and is_same_line else 0)
        taps += (not is_same_line) + bool(turns)
        place = side * sizes[0] + line
        ahead = place - (was[0] * sizes[0] + was[1]) if was else place + 1
        page += turns + min(ahead, sum(sizes) - (ahead if was else place))
        from_side, from_line, _ = was or (0, 0, 0)
        ui += turns + (side != from_side) + abs(line - min(from_line, sizes[side] - 1))
        was = now
    return taps, page, ui


def main(path: Path) -> None:
    counts, judge = [], CompactJudge()
    for row in map(json.loads, path.read_bytes().splitlines()):
        want = Judgement(ERRORS, reference=row["reference"])
        [ruling] = judge.answer([Request((Turn("assistant", row["draft"]),), want, "judge")], {})
        found = DraftErrors.of(ruling)
        assert found, ruling.text
        sides = [lines_of(row[name], NO_VOCABULARY, head=False) for name in ("reference", "draft")]
        marks = list(places(found, sides))
        counts.append((len(marks), *presses(marks, [len(each) for each in sides])))
    print(f"{len(counts)} drafts: the median, and the 90th percentile")
    names = ("errors", "taps on the page", "keys on the page", "keys in the UI")
    for name, own in zip(names, np.array(counts).T, strict=True):
        print(f"{name}: {np.median(own):g}, {np.percentile(own, 90, method='higher')}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
