"""Prints the regressions of a comparison, and a ranking."""

from collections.abc import Sequence

from overread.analysis.comparison import ranking_text, regression_text, sentences
from overread.analysis.comparison.ranking import Ranking
from overread.analysis.comparison.regressions import Regression, Search
from overread.cli.output import fields, narrow_table, paragraph, print_line

_MOST_SHOWN, _MOST_SUSPECTED = 6, 3


def show_regressions(found: Search, everything: bool) -> None:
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
