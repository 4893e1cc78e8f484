"""Prints a baseline's periods against its limits."""

from collections.abc import Iterable

from overread.analysis import formatting
from overread.analysis.monitoring import display, sentences
from overread.analysis.monitoring.record import Baseline, Monitoring, Period, Reading, Trend
from overread.cli.output import fields, paragraph, print_line, table


def show_monitoring(shown: Monitoring) -> None:
    status = sentences.STATUS_WORDS[shown.status]
    paragraph(f"{status}. {sentences.headline(shown)}", "bold")
    print_line()
    _show_baseline(shown.baseline)
    if shown.periods:
        print_line()
        headings = ("Period", "Run", "Of", "Status", "Cases", "Patients")
        table(headings, map(_period_row, shown.periods), left=4)
    for trend in display.worst_first(shown):
        _show_trend(shown, trend)
    _show_list("Drift, which is a warning and no verdict", _drift(shown))
    _show_list("Cautions", [*shown.cautions, *[sentences.error_bound(shown)] * bool(shown.periods)])
    _show_list("Next steps", display.next_steps(shown))
    print_line()
    print_line(f"Status: {status}")


def _show_baseline(baseline: Baseline) -> None:
    size = f"{baseline.cases:,} cases, {baseline.patients:,} patients"
    signed = [
        "\n  ".join([f"{each.meaning}, by {each.signer} on {each.time[:10]}", *each.conditions])
        for each in baseline.signatures
    ]
    fields(
        [
            ("Baseline", f"{baseline.run}: {baseline.model}, on {baseline.cohort} ({size})"),
            ("Approved", "yes" if baseline.approved else "NO"),
            *(("Signed", each) for each in signed),
        ]
    )
    paragraph(sentences.approval(baseline))


def _period_row(period: Period) -> tuple[object, ...]:
    source = period.model if period.source == "model" else f"Drafts: {period.model}"
    status = sentences.STATUS_WORDS[period.status]
    return period.label, period.run, source, status, period.cases, period.patients


def _show_trend(shown: Monitoring, trend: Trend) -> None:
    def cells(reading: Reading) -> tuple[str, int]:
        figure = sentences.figure(reading, trend)
        if reading.uncorrected is not None:
            figure += f", before grades {sentences.number(reading.uncorrected, trend)}"
        return figure, reading.patients

    rows = [("Baseline", formatting.result(trend.baseline.result), *cells(trend.baseline))]
    for period, point in zip(shown.periods, trend.points, strict=True):
        state = "; ".join(filter(None, [sentences.STATE_WORDS[point.state], point.reason]))
        rows.append((period.label, state, *cells(point)))
    print_line()
    paragraph(f"{sentences.limit_line(trend)}: {sentences.STATUS_WORDS[trend.status]}", "bold")
    if trend.alarm:
        paragraph(sentences.alarm_line(trend))
    table(("Period", "Result", "Value (95% interval)", "Patients"), rows, left=2)


def _drift(shown: Monitoring) -> Iterable[str]:
    """Yield every period's warnings, and what could not be compared in the latest."""
    for period in shown.periods:
        for warning in period.drift.warnings if period.drift else ():
            yield f"{period.label}: {warning}"
    if shown.periods and (latest := shown.periods[-1]).drift:
        if quiet := [each.title for each in latest.drift.checks if each.state == "none_found"]:
            yield f"{latest.label}: none found in: {'; '.join(quiet).lower()}."
        for check in latest.drift.checks:
            yield from (f"{latest.label}: {note}" for note in check.notes)


def _show_list(title: str, lines: Iterable[str]) -> None:
    if lines := dict.fromkeys(lines):
        print_line()
        paragraph(title, "bold")
        for line in lines:
            paragraph(line, opening="- ")
