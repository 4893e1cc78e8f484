"""Measures the judge's task `errors`: against radiologists on RadPref, and on planted errors.

python tools/draft_errors.py radpref radpref.jsonl [--rows set-aside] [--write ROWS.jsonl]
python tools/draft_errors.py planted openi.jsonl [--rows set-aside] [--most N] [--show]

`--write` saves the rows for `overread judge check --task errors`.
"""

import argparse
import json
import re
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from scipy.stats import binomtest

from open_i import coded_reports, is_set_aside
from overread.core.choices import JudgeChoice
from overread.core.draft_errors import ERRORS, DraftError, DraftErrors, ErrorKind
from overread.core.messages import Judgement, Model, Request, Turn
from overread.judge.clinical.site_vocabulary import NO_VOCABULARY
from overread.judge.errors.text import ReportText
from overread.judge.errors.words import family_of
from overread.judge.validation.error_counts import tau_interval, tau_of
from overread.services.folders import Folders
from overread.services.models.judges import choose_judge
from planted_errors import PLANTS, Edit, as_text, is_still_stated, reworded, sections_of

Row = dict[str, Any]
MAJORITY = 2


class Timed:
    """A judge, with the CPU time of each of its rulings."""

    def __init__(self, judge: Model) -> None:
        self._judge = judge
        self.seconds: list[float] = []

    def errors(self, report: str, draft: str, *, prior_shown: bool) -> Sequence[DraftError]:
        want, start = Judgement(ERRORS, "", report, (), prior_shown), time.process_time()
        [ruling] = self._judge.answer([Request((Turn("assistant", draft),), want, "judge")], {})
        self.seconds.append(time.process_time() - start)
        found = DraftErrors.of(ruling)
        assert found, ruling.text
        return found.errors


def share(hits: int, n: int) -> str:
    if not n:
        return "none"
    low, high = binomtest(hits, n).proportion_ci(method="wilson")
    return f"{hits} of {n}, {hits / n:.2f} ({low:.2f} to {high:.2f})"


def marked(row: Row, kind: ErrorKind) -> list[str]:
    """Return the listed findings that most of the radiologists marked as missed, or as false."""
    if kind is ErrorKind.MISSED:
        listed, votes = row["reference_findings"], [r["missing_findings"] for r in row["raters"]]
    else:
        listed = row["draft_findings"]
        votes = [
            [place for place, mark in r["finding_errors"].items() if mark["error_type"] == "false"]
            for r in row["raters"]
        ]
    return [words for n, words in enumerate(listed) if sum(str(n) in v for v in votes) >= MAJORITY]


def is_about(error: DraftError, listed: str) -> bool:
    """Say whether an error is of a listed finding: by its name, or else by most of its words."""
    names = {each.family for each in ReportText(listed, listed, NO_VOCABULARY).findings} - {""}
    if names and error.finding:
        return family_of(error.finding) in names
    quotes = error.report if error.kind is ErrorKind.MISSED else error.draft
    words, quoted = (
        set(re.findall(r"\w{4,}", text.lower()))
        for text in (listed, " ".join(each.words for each in quotes))
    )
    return 2 * len(words & quoted) > len(words)


def measure_radpref(judge: Timed, rows: Sequence[Row]) -> None:
    found = [judge.errors(row["reference"], row["draft"], prior_shown=False) for row in rows]
    votes = [[rater["counts"]["total"] for rater in row["raters"]] for row in rows]
    labels, counts = list(map(fmean, votes)), list(map(len, found))
    groups = [row["group"] for row in rows]
    print(f"{len(rows)} drafts of {len(set(groups))} patients")
    print(f"tau {tau_of(labels, counts):.3f}, 95%: {tau_interval(labels, counts, groups)}")
    print(f"errors a draft: {fmean(counts):.2f}; radiologists {fmean(labels):.2f}")
    for kind in (ErrorKind.MISSED, ErrorKind.FALSE_FINDING):
        right, recalled = [], []
        for row, errors in zip(rows, found, strict=True):
            ours, theirs = [each for each in errors if each.kind is kind], marked(row, kind)
            right += [any(is_about(error, listed) for listed in theirs) for error in ours]
            recalled += [any(is_about(error, listed) for error in ours) for listed in theirs]
        print(f"{kind}: precision {share(sum(right), len(right))}", end="; ")
        print(f"recall {share(sum(recalled), len(recalled))}")
    clean = [count > 0 for count, own in zip(counts, votes, strict=True) if not any(own)]
    print(f"given an error, where no radiologist found one: {share(sum(clean), len(clean))}")


def measure_planted(judge: Timed, rows: Sequence[Row], most: int, *, show: bool) -> None:
    unique = list({row["group"]: row for row in rows}.values())
    edits: dict[ErrorKind | str, Edit] = {"unchanged": lambda same, _: same, "reworded": reworded}
    for kind, edit in {**edits, **PLANTS}.items():
        random, outcomes, gone = Random(kind), [], []
        for row in random.sample(unique, len(unique)):
            sections = sections_of(row["findings"], row["impression"])
            is_normal = kind == "reworded" and "normal" in row["coded"]
            if len(outcomes) == most or is_normal or not (edited := edit(sections, random)):
                continue
            report, draft = as_text(sections), as_text(edited)
            errors = judge.errors(report, draft, prior_shown=True)
            outcomes.append([each.kind for each in errors])
            if kind is ErrorKind.MISSED and not is_still_stated(sections, edited):
                gone.append(kind in outcomes[-1])
            if show and (bool(errors) if kind in edits else kind not in outcomes[-1]):
                before, after = ({s for own in each for s in own} for each in (sections, edited))
                said = [(each.kind.value, each.finding) for each in errors]
                print(f"  {row['id']} {sorted(before - after)} > {sorted(after - before)} {said}")
        if kind in edits:
            print(f"{kind}: given an error {share(sum(map(bool, outcomes)), len(outcomes))}")
        else:
            named = [own for own in outcomes if kind in own]
            alone = sum(set(own) == {kind} for own in named)
            print(f"{kind}: named {share(len(named), len(outcomes))}; with no other kind {alone}")
        if gone:
            print(f"  of those that no other sentence states: {share(sum(gone), len(gone))}")


def write_rows(rows: Sequence[Row], path: Path) -> None:
    lines = (
        {key: row[key] for key in ("id", "group", "reference")}
        | {"reply": row["draft"], "errors": fmean(r["counts"]["total"] for r in row["raters"])}
        for row in rows
    )
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("radpref", "planted"))
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", choices=("all", "set-aside", "rest"), default="all")
    parser.add_argument("--most", type=int, default=200, help="reports for each kind of error")
    parser.add_argument("--show", action="store_true", help="print each edit that was misjudged")
    parser.add_argument("--write", type=Path, metavar="ROWS.jsonl")
    arguments = parser.parse_args()
    handle = choose_judge(Folders.from_environment(), JudgeChoice())
    print(f"judge: {handle.info.name}")
    judge = Timed(handle.load())
    if arguments.measure == "planted":
        rows = coded_reports(arguments.file, arguments.rows)
        measure_planted(judge, rows, arguments.most, show=arguments.show)
    else:
        rows = [
            row
            for row in map(json.loads, arguments.file.read_bytes().splitlines())
            if arguments.rows in ("all", "set-aside" if is_set_aside(row) else "rest")
        ]
        measure_radpref(judge, rows)
        if arguments.write:
            write_rows(rows, arguments.write)
    print(f"CPU seconds a draft: mean {fmean(judge.seconds):.3f}, most {max(judge.seconds):.2f}")


if __name__ == "__main__":
    main()
