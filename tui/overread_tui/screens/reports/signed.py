"""A report that was just signed or verified, with every signer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textual.app import ComposeResult
from textual.content import Content

from overread.services.reports.signer_text import one_line, signer_lines, signers
from overread_tui.frame.page import Page
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.text import DOUBTFUL, GOOD, HEADING, badge, facts, joined, line, safe


class SignedScreen(Page):
    TITLE = "Report"
    ABOUT = (
        "Anyone can verify this folder on another machine, with no vault. Trust comes from the "
        "signer's fingerprint, which must reach them apart from the report."
    )
    COMMAND = "overread verify DIR --fingerprint F"

    def __init__(self, report: Mapping[str, Any], folder: Path, *, checked: bool) -> None:
        super().__init__()
        self.folder = folder
        self._report, self._checked = report, checked

    def body(self) -> ComposeResult:
        yield Prose("Report")

    def on_mount(self) -> None:
        report = self._report
        outcome = "The report is exactly what was signed." if self._checked else "Signed."
        state = "" if report["complete"] else line("  ", badge("incomplete"))
        run = f"{report['run']}: {report['model']['name']} on {report['cohort']['name']}"
        about = (
            ("Folder", self.folder),
            ("Run", one_line(run)),
            ("Verdict", line(badge(report["verdict"]), state)),
        )
        parts = [safe(f"✓ {outcome}", f"bold {GOOD}"), facts(about)]
        parts += (_signer(number, each) for number, each in enumerate(signers(report)))
        self.query_one(Prose).show(joined(parts, "\n\n"))


def _signer(number: int, signer: Mapping[str, Any]) -> Content:
    name, meaning, time = (one_line(signer[key]) for key in ("signer", "meaning", "time"))
    said: list[tuple[str, object]] = [("Meaning", meaning), ("Time", time)]
    for label, value in signer_lines(signer):
        doubted = label == "Identity" and not signer["vouched"]
        # A short label leaves a fingerprint on one line of 80 columns.
        said.append((label.replace("Fingerprint", "Key"), safe(value, DOUBTFUL * doubted)))
    heading = safe(f"{'Countersigned' if number else 'Signed'} by {name}", HEADING)
    return joined([heading, facts(said)])
