"""Prints the four answers of a report's page 1."""

from rich.console import Console
from rich.text import Text

from overread.analysis.overview.lines import lines_of
from overread.analysis.results import Results
from overread.core.text import printable
from overread.report.public_results import public_overview

_WIDEST = 80


def show_overview(results: Results) -> None:
    console = Console()
    for role, text in lines_of(public_overview(results), min(console.width, _WIDEST)):
        console.print(Text(printable(text), "bold" if role == "question" else ""), soft_wrap=True)
