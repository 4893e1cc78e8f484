"""An ingest, or its dry run, as text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from overread.cli.output import fields, print_line, table

_FIRST_FEW = 10


def show_columns(understood: Sequence[Mapping[str, str]]) -> None:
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
        print_line()


def show_ingested(summary: Mapping[str, Any]) -> None:
    if summary.get("dry_run"):
        print_line(f"Dry run, from headers alone. Up to {summary['images']} images would be cases.")
    else:
        _cohort(summary)
    if summary["findings"]:
        print_line()
        rows = ((finding, *labels.values()) for finding, labels in summary["findings"].items())
        table(("Finding", "Positive", "Negative", "Unlabelled"), rows)
    print_line()
    for reason in Counter(entry["reason"] for entry in summary["excluded"]):
        files = [entry["file"] for entry in summary["excluded"] if entry["reason"] is reason]
        _some(f"Files left out ({reason}: {reason.meaning})", files, "\n  ")
    if summary.get("key"):
        print_line(f"Rows were matched by their {summary['key']} key.")
    _some("Rows that match no case", summary.get("unmatched_row_numbers", ()))
    _some("Rows taken for notes or totals", summary.get("skipped_row_numbers", ()))
    if asked := summary.get("question_set"):
        print_line(
            f"Question set ({asked['format']}): {asked['read']} read, {asked['matched']} matched"
        )
        _some("Questions that match no case", asked["unmatched_row_numbers"])
        rejected = [f"row {each['row']}: {each['reason']}" for each in asked["rejected"]]
        _some("Questions that cannot be scored", rejected, "\n  ")
    _some("Images that no row names", summary.get("unmatched_files", ()), "\n  ")
    unused = [
        c["heading"] for c in summary.get("columns", ()) if c["role"] in ("ignore", "private")
    ]
    if unused:
        print_line(f"Columns that are not stored: {', '.join(unused)}")
    if ignored := summary.get("windows_ignored"):
        print_line(f"Images whose window was unusable, shown over their full range: {ignored}")
    if held := summary.get("held"):
        print_line(
            f"Images held for review: {held}. See: overread held list --cohort {summary['cohort']}"
        )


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
        print_line(
            between.join([f"{what}, {len(entries)}:", *map(str, entries[:_FIRST_FEW]), *more])
        )
