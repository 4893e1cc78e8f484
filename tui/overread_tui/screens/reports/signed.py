"""This screen shows a report that was just signed or verified, with every signer."""

from pathlib import Path

from textual.app import ComposeResult
from textual.content import Content

from overread.report.signed_report import ReportHeading, Signature, SignedReport
from overread.services.reports.signer_text import clock_lines, is_unvouched, one_line, signer_lines
from overread_tui.frame.page import Page
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.text import DOUBTFUL, GOOD, HEADING, badge, facts, joined, safe


class SignedScreen(Page):
    TITLE = "Report"
    ABOUT = (
        "Anyone can verify this folder on another machine, with no vault. Trust comes from the "
        "signer's fingerprint, which must reach them separately from the report."
    )
    COMMAND = "overread verify DIR --fingerprint F"

    def __init__(self, report: SignedReport, folder: Path, *, checked: bool) -> None:
        super().__init__()
        self.folder = folder
        self._report, self._checked = report, checked

    def body(self) -> ComposeResult:
        yield Prose("Report")

    def on_mount(self) -> None:
        heading = self._report.heading
        outcome = "The report is exactly what was signed." if self._checked else "Signed."
        about: dict[str, object] = {"Folder": self.folder}
        about |= {name: one_line(value) for name, value in heading.facts()}
        if isinstance(heading, ReportHeading):
            about["Verdict"] = badge(heading.verdict)
        parts = [safe(f"✓ {outcome}", f"bold {GOOD}")]
        parts += (safe(f"Warning: {each}", DOUBTFUL) for each in clock_lines(self._report))
        parts.append(facts(about.items()))
        signers = enumerate(self._report.signers)
        parts += (_signer(number, each, heading.outcome) for number, each in signers)
        self.query_one(Prose).show(joined(parts, "\n\n"))


def _signer(number: int, signer: Signature, verdict: str) -> Content:
    name, meaning, time = map(one_line, (signer.signer, signer.meaning, signer.time))
    said: list[tuple[str, object]] = [("Meaning", meaning), ("Time", time)]
    for label, value in signer_lines(signer, verdict):
        style = DOUBTFUL if label == "Identity" and is_unvouched(signer) else ""
        # A short label leaves a fingerprint on one line of 80 columns.
        said.append((label.replace("Fingerprint", "Key"), safe(value, style)))
    heading = safe(f"{'Countersigned' if number else 'Signed'} by {name}", HEADING)
    return joined([heading, facts(said)])
