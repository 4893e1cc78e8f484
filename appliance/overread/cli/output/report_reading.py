"""Prints how the judge reads a report."""

from overread.cli.output import fields, print_line, table
from overread.services.models.report_reading import ReportReading, StatementShown


def show_reading(reading: ReportReading) -> None:
    if reading.sections:
        fields(
            (section.kind.capitalize() + ("" if section.read else " (not read)"), section.text)
            for section in reading.sections
        )
        print_line()
    if reading.statements:
        rows = ((s.finding, s.presence, _details(s), s.sentence) for s in reading.statements)
        table(("finding", "is", "details", "sentence"), rows, left=4)
    else:
        print_line("It states and denies no finding that the judge knows.")
    if reading.findings:
        print_line()
        fields((name, word.replace("_", " ")) for name, word in reading.findings.items())


def _details(statement: StatementShown) -> str:
    size = " x ".join(f"{length:g}" for length in statement.size_mm)
    place = " ".join(sorted(statement.place, key=lambda word: word == "lobe"))
    details = (statement.side, place, statement.severity, size and f"{size} mm")
    return ", ".join(filter(None, [*details, statement.change]))
