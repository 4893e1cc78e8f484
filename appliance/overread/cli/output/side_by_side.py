"""Prints the four answers of a report's page 1 for two runs, briefly and in two columns."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest

from overread.analysis import formatting
from overread.analysis.overview.lines import SIGNS, bar
from overread.analysis.overview.record import Overview, ThousandAnswer
from overread.analysis.results import Results
from overread.cli.output import paragraph, print_line
from overread.report.public_results import public_overview

_COLUMN = 37
"""Two of these, with their indent and the rule between them, fit 80 columns."""


def show_side_by_side(runs: Mapping[str, Results]) -> None:
    """Print each run's name and verdict, and its answers under them."""
    overviews = [public_overview(results) for results in runs.values()]
    _show_columns([name, formatting.result(results.verdict)] for name, results in runs.items())
    for answer, *sides in zip(overviews[0].answers, *map(_answers, overviews), strict=True):
        print_line()
        paragraph(answer.question, "bold")
        _show_columns(sides)


def _answers(overview: Overview) -> list[list[str]]:
    """Return the paragraphs under each question."""
    use = overview.use
    return [
        [use.lead, *(failure.text for failure in use.failures[:1])],
        list(_first_finding(overview.thousand)),
        [overview.groups.brief],
        [overview.next_steps.brief],
    ]


def _first_finding(answer: ThousandAnswer) -> Iterator[str]:
    picture = next((each for each in answer.pictures if each.finding), None)
    if not (picture and picture.parts):
        yield picture.basis if picture else "Not known: no finding was asked about."
        return
    yield bar(picture, _COLUMN)
    yield from (f"{SIGNS[part.kind]} {part.text}" for part in picture.parts)


def _show_columns(columns: Iterable[Iterable[str]]) -> None:
    wrapped = ([line for text in own for line in textwrap.wrap(text, _COLUMN)] for own in columns)
    for row in zip_longest(*wrapped, fillvalue=""):
        print_line(f"  {' | '.join(cell.ljust(_COLUMN) for cell in row)}".rstrip())
