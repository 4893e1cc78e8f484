"""A report that was just signed or verified, with every signer."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from textual.app import ComposeResult
from textual.content import Content

from overread_tui.frame.page import Page
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.text import DOUBTFUL, GOOD, HEADING, badge, facts, joined, line, safe


class Signed(Page):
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
        about = (
            ("Folder", self.folder),
            ("Run", f"{report['run']}: {report['model']['name']} on {report['cohort']['name']}"),
            ("Verdict", line(badge(report["verdict"]), state)),
        )
        signers = report.get("signers", [report["signature"]])
        parts = [safe(f"✓ {outcome}", f"bold {GOOD}"), facts(about)]
        parts += (joined(_signer(number, each)) for number, each in enumerate(signers))
        self.query_one(Prose).show(joined(parts, "\n\n"))


def _signer(number: int, signer: Mapping[str, Any]) -> Iterator[Content]:
    yield safe(f"{'Countersigned' if number else 'Signed'} by {signer['signer']}", HEADING)
    said: list[tuple[str, object]] = [("Meaning", signer["meaning"]), ("Time", signer["time"])]
    said += [("Condition", condition) for condition in signer["conditions"]]
    said += [("Review by", signer["review_date"])] * bool(signer["review_date"])
    if (named := signer["certificate"])["subject"] != named["issuer"]:
        unchecked = "" if signer.get("certified", True) else " (issuer not checked)"
        said.append(("Certificate", f"{named['subject']}, from {named['issuer']}{unchecked}"))
    said.append(("Key", signer["fingerprint"]))
    if signer.get("certified"):
        said.append(("Identity", "the authority vouches for the name in the certificate"))
    elif signer.get("vouched"):
        said.append(("Identity", "vouched for by a fingerprint that you trust"))
    elif "vouched" in signer:
        doubt = "! NOT VOUCHED FOR: anyone could have signed under this name"
        said.append(("Identity", safe(doubt, DOUBTFUL)))
    yield facts(said)
