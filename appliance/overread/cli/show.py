"""Results and cohorts as text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from overread.battery.probe import Metric
from overread.cli.output import fields, paragraph, say, table
from overread.core.observation import Figure
from overread.findings import words
from overread.findings.results import Results

_FIRST_FEW = 10


def results(shown: Results, *, every_slice: bool = False) -> None:
    fields(words.heading(shown))
    if shown.decisions:
        say()
        rows = (
            (words.result(each.result), words.limit_line(each.criterion), words.finding_line(each))
            for each in shown.decisions
        )
        table(("Result", "Limit", "Found"), rows, left=3)
    for probe, figures in words.sections(shown):
        say()
        paragraph(probe.title, "bold")
        paragraph(f"{probe.asks} {probe.matters}")
        for remark in shown.run.terms.remarks.get(probe.id, ()):
            paragraph(remark, "italic")
        say()
        _figures(
            shown,
            [(m, f) for m, f in figures if every_slice or tuple(f.by) in ((), m.leads_with)],
        )
    say()
    if any(map(shown.unchecked, shown.figures)):
        say("* It rests, in whole or in part, on a judge that this site has not checked.")
    for note in words.notes(shown):
        paragraph(note)
    if not every_slice:
        say(f"Every slice: overread results {shown.run.id} --all")
    say(f"Verdict: {dict(words.heading(shown))['Verdict']}")


def side_by_side(*runs: Results) -> None:
    """The criteria of runs that have the same ones."""
    rows = [
        [words.limit_line(same[0].criterion), *map(words.outcome_cell, same)]
        for same in zip(*(shown.decisions for shown in runs), strict=True)
    ]
    rows.append(["Verdict", *(words.result(shown.verdict) for shown in runs)])
    table(("Limit", *(shown.run.terms.model["name"] for shown in runs)), rows)
    say()


def _figures(shown: Results, figures: Sequence[tuple[Metric, Figure]]) -> None:
    tested = any(figure.p is not None for _, figure in figures)
    rows: list[tuple[str, ...]] = []
    for metric, own in groupby(figures, key=lambda both: both[0]):
        for place, (_, figure) in enumerate(own):
            if figure.by and not place:  # it has no pooled figure to head it
                rows.append((metric.label,))
            name = words.row_name(metric, figure) + " *" * bool(shown.unchecked(figure))
            rows.append((name, *words.cells(metric, figure), *[words.p_value(figure)] * tested))
    table(("", *words.FIGURE_COLUMNS, *["p"] * tested), rows)


def columns(understood: Sequence[Mapping[str, str]]) -> None:
    if understood:
        rows = (
            (
                f"{c['worksheet']}: {c['heading']}".removeprefix(": "),
                f"{c['role']} {c['name']}",
                c["why"],
            )
            for c in understood
        )
        table(("Column", "Taken as", "Because"), rows, left=3)
        say()


def ingested(summary: Mapping[str, Any]) -> None:
    if summary.get("dry_run"):
        say(f"Dry run, from headers alone. Up to {summary['images']} images would be cases.")
    else:
        _cohort(summary)
    if summary["findings"]:
        say()
        rows = ((finding, *labels.values()) for finding, labels in summary["findings"].items())
        table(("Finding", "Positive", "Negative", "Unlabelled"), rows)
    say()
    for reason in Counter(entry["reason"] for entry in summary["excluded"]):
        files = [entry["file"] for entry in summary["excluded"] if entry["reason"] is reason]
        _some(f"Files left out as {reason.meaning} ({reason})", files, "\n  ")
    if summary.get("key"):
        say(f"Rows were matched by their {summary['key']} key.")
    _some("Rows that match no case", summary.get("unmatched_row_numbers", ()))
    _some("Rows taken for notes or totals", summary.get("skipped_row_numbers", ()))
    if asked := summary.get("question_set"):
        say(f"Question set ({asked['format']}): {asked['read']} read, {asked['matched']} matched")
        _some("Questions that match no case", asked["unmatched_row_numbers"])
        rejected = [f"row {each['row']}: {each['reason']}" for each in asked["rejected"]]
        _some("Questions that cannot be scored", rejected, "\n  ")
    _some("Images that no row names", summary.get("unmatched_files", ()), "\n  ")
    unused = [
        c["heading"] for c in summary.get("columns", ()) if c["role"] in ("ignore", "private")
    ]
    if unused:
        say(f"Columns that are not stored: {', '.join(unused)}")
    if ignored := summary.get("windows_ignored"):
        say(f"Images whose window was unusable, shown over their full range: {ignored}")
    if held := summary.get("held"):
        say(f"Images held for review: {held}. See: overread held list --cohort {summary['cohort']}")


def wrote_png(out: Path, size: tuple[int, int]) -> None:
    width, height = size
    say(f"Wrote {out}, {width} x {height}. It is not encrypted: delete it when you have looked.")


def _cohort(summary: Mapping[str, Any]) -> None:
    counts = f"{summary['images']} images of {summary['patients']} patients"
    tallies = {**summary["groups"], "questions": summary["questions"]}
    lines = (
        (name.capitalize(), ", ".join(f"{kind} {n}" for kind, n in found.items() if n))
        for name, found in tallies.items()
        if any(found.values())
    )
    fields([("Cohort", f"{summary['cohort']}: {counts}, {summary['added']} new"), *lines])


def _some(what: str, entries: Sequence[object], between: str = " ") -> None:
    """The count and the first few. `--json` has them all."""
    if entries:
        more = ["..."] if entries[_FIRST_FEW:] else []
        say(between.join([f"{what}, {len(entries)}:", *map(str, entries[:_FIRST_FEW]), *more]))
