"""Asks at the terminal for a draft's errors, for `overread review grade`."""

import sys

import click

from overread.cli.output import paragraph, print_line
from overread.core.draft_marks import NO_ERRORS, NO_REPORT, Mark, written
from overread.judge.tasks.task import UNSURE
from overread.services.review.grading import ReviewItem
from overread.services.review.marking import KINDS

_LETTERS = dict(zip("mfspzcio", KINDS, strict=True))


def ask_for_marks(item: ReviewItem, *, may_go_back: bool) -> str | None:
    """Return the answer, or None to go back, or an empty string to stop."""
    offered: dict[str, Mark] = {}
    number = 0
    for side in item.sides:
        paragraph(f"\n{side.heading}", "bold")
        letters = {letter: kind for letter, kind in _LETTERS.items() if kind in side.kinds}
        for line in side.lines:
            names = dict(enumerate((*line.findings, ""), number + 1))
            number += len(names)
            listed = ", ".join(f"{n} {name or 'other'}" for n, name in names.items())
            paragraph(f"{line.words}  [{listed}]")
            offered |= {f"{n}{c}": Mark(k, names[n]) for n in names for c, k in letters.items()}
        paragraph(
            "Marks: " + ", ".join(f"{c} {KINDS[kind].lower()}" for c, kind in letters.items())
        )
    paragraph(f"\n{item.ask} Type a number and a letter for each, as in: 1m 7s", "bold")
    plain = {"n": NO_ERRORS, "x": NO_REPORT, "?": UNSURE}
    for key, answer in plain.items():
        print_line(f"   {key}  {item.answers[answer]}")
    whole: dict[str, str | None] = {**plain, "q": "", **({"<": None} if may_go_back else {})}
    while True:
        click.echo(f"Answer ({'< goes back, ' if may_go_back else ''}q stops): ", nl=False)
        if (typed := (sys.stdin.readline() or "q").strip().lower()) in whole:
            return whole[typed]
        if (keys := set(typed.replace(",", " ").split())) and keys <= offered.keys():
            marks = [offered[key] for key in keys]
            return written([*{m for m in marks if m.finding}, *(m for m in marks if not m.finding)])
