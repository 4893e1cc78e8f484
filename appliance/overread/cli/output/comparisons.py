"""Prints a comparison of two runs, and a ranking of more."""

from collections.abc import Sequence

from overread.analysis.comparison import ranking_text, regression_text, sentences
from overread.analysis.comparison.drafts import SAME
from overread.analysis.comparison.paired import Comparison
from overread.analysis.comparison.ranking import Ranking
from overread.analysis.comparison.regressions import Regression, Search
from overread.cli.output import fields, narrow_table, paragraph, print_line, table

_MOST_SHOWN, _MOST_SUSPECTED = 6, 3
_FIRST_FEW = 10


def show_comparison(found: Comparison, everything: bool) -> None:
    *about, result = sentences.heading(found)
    fields(about)
    print_line()
    _show_regressions(found.regressions, everything)
    print_line()
    fields([result])
    for check in found.checks:
        paragraph(f"  {sentences.OUTCOMES[check.result]:12}  {sentences.check_line(check)}")
    for callout in found.callouts:
        print_line()
        paragraph(f"WARNING: {callout}", "bold")
    if found.draft_changes:
        _show_drafts(found, everything)
    if found.readings or not found.draft_changes:
        print_line()
        paragraph(sentences.readings_line(found))
    if cases := found.cases:
        print_line()
        shown = cases if everything else cases[:_FIRST_FEW]
        table(
            sentences.CASE_COLUMNS,
            map(sentences.case_cells, shown),
            left=len(sentences.CASE_COLUMNS),
        )
        if more := len(cases) - len(shown):
            print_line(f"... and {more} more.")
    for probe, differences in sentences.sections(found):
        rows = [
            (sentences.row_name(metric, each), *sentences.cells(metric, each))
            for metric, each in differences
            if everything or (metric.better and tuple(each.by) in ((), metric.leads_with))
            if everything or each.value is not None
        ]
        if rows:
            print_line()
            table((probe.title, *sentences.COLUMNS), rows)
    print_line()
    paragraph(
        "Change is the second minus the first, over the cases that both runs answered. A "
        "percentage changes in points. p is not adjusted for the other rows."
    )
    for note in sentences.notes(found):
        paragraph(note)
    if not everything:
        runs = f"{found.first.run.id} {found.second.run.id}"
        print_line(f"Every slice and case: overread compare {runs} --all")


def _show_drafts(found: Comparison, everything: bool) -> None:
    print_line()
    paragraph(f"{sentences.drafts_line(found)} {sentences.DRAFT_CHANGE}")
    pairs = found.drafts or ()
    if shown := pairs if everything else [p for p in pairs if p.change != SAME][:_FIRST_FEW]:
        print_line()
        columns = sentences.DRAFT_COLUMNS
        table(columns, map(sentences.draft_cells, shown), left=len(columns))
        more = f"... and {len(pairs) - len(shown)} more. " if len(shown) < len(pairs) else ""
        print_line(f"{more}--show CASE sets both drafts beside the report.")


def _show_regressions(found: Search, everything: bool) -> None:
    possible = regression_text.possible(found)
    if possible and not found.shown:
        paragraph(regression_text.headline(found), "bold")
        print_line()
    paragraph(regression_text.summary(found), "bold" if found.shown else "")
    _list("WORSE", found.shown, _MOST_SHOWN, everything)
    if any(everything or each.leads for each in possible):
        print_line()
        paragraph(regression_text.suspected_heading(found))
        _list("maybe", possible, _MOST_SUSPECTED + bool(found.steepest), everything)


def _list(mark: str, regressions: Sequence[Regression], most: int, everything: bool) -> None:
    listed = regressions if everything else [each for each in regressions if each.leads][:most]
    for each in listed:
        paragraph(regression_text.sentence(each), "bold" if mark.isupper() else "", f"  {mark}  ")
        paragraph(sentences.regression_basis(each), opening=" " * (len(mark) + 4))
    if more := len(regressions) - len(listed):
        overlap = "" if any(each.leads for each in regressions[len(listed) :]) else " overlapping"
        print_line(f"  ... and {more:,} more{overlap}, which --all lists.")


def show_ranking(ranking: Ranking) -> None:
    paragraph(ranking_text.conclusion(ranking), "bold")
    print_line()
    rows = (ranking_text.cells(ranking, each) for each in ranking.runs)
    narrow_table(ranking_text.columns(ranking), rows, left=range(3), folding=[2])
    print_line()
    paragraph(ranking_text.basis(ranking))
    fields(ranking_text.heading(ranking))
    print_line()
    narrow_table(
        ranking_text.GAP_COLUMNS, map(ranking_text.gap_cells, ranking.gaps), left=(0, 1, 5)
    )
    print_line()
    for note in (ranking_text.GAP_NOTE, *ranking_text.notes(ranking)):
        paragraph(note)
    best, second = (each.results.run.id for each in ranking.runs[:2])
    print_line("A lead can hide a regression in one finding or group. To look for one:")
    print_line(f"  overread compare {second} {best}")
