"""Asks at the terminal for a reply's grade or a draft's errors, for `overread review grade`.

Each question returns the answer, or None to go back, or an empty string to stop.
"""

import sys

import click

from overread.cli.output import paragraph, print_line
from overread.core.draft_marks import NO_ERRORS, NO_REPORT, Mark, written
from overread.judge.tasks.task import UNSURE
from overread.services.review.grading import ReviewItem
from overread.services.review.marking import KINDS

_LETTERS = dict(zip("mfspzcio", KINDS, strict=True))


def ask_for_grade(item: ReviewItem, *, may_go_back: bool) -> str | None:
    keys = {"?" if n == len(item.answers) else str(n): a for n, a in enumerate(item.answers, 1)}
    paragraph(f"\n{item.ask}", "bold")
    for key, answer in keys.items():
        print_line(f"  {key:>2}  {' '.join(item.answers[answer].split())}")
    letters = {"y": "yes", "n": "no"} if "yes" in item.answers else {}
    known = {**letters, **{a.lower(): a for a in item.answers}, **keys, **_leaving(may_go_back)}
    while True:
        if (typed := _typed(may_go_back)) in known:
            return known[typed]


def ask_for_marks(item: ReviewItem, *, may_go_back: bool) -> str | None:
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
    whole = {**plain, **_leaving(may_go_back)}
    while (typed := _typed(may_go_back)) not in whole:
        if (keys := set(typed.replace(",", " ").split())) and keys <= offered.keys():
            marks = [offered[key] for key in keys]
            return written([*{m for m in marks if m.finding}, *(m for m in marks if not m.finding)])
    return whole[typed]


def _leaving(may_go_back: bool) -> dict[str, str | None]:
    return {"q": "", "<": None} if may_go_back else {"q": ""}


def _typed(may_go_back: bool) -> str:
    click.echo(f"Answer ({'< goes back, ' if may_go_back else ''}q stops): ", nl=False)
    return (sys.stdin.readline() or "q").strip().lower()
