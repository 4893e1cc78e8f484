"""This screen checks a report's signatures and files."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from overread.report.signed_report import SignedReport
from overread.vault.store import Vault
from overread_tui.frame.form import Form, sends
from overread_tui.frame.working import once
from overread_tui.screens.reports.sign import CountersignScreen
from overread_tui.screens.reports.signed import SignedScreen
from overread_tui.widgets.fields import PathEntry, TextEntry
from overread_tui.widgets.text import MUTED, safe


class VerifyScreen(Form):
    TITLE = "Verify a report"
    BUTTON = "Verify"
    ABOUT = "It fails if a file was changed, added or removed, or if no key that you trust signed."
    COMMAND = "overread verify DIR --fingerprint F"
    BINDINGS: ClassVar[list[BindingType]] = [sends("Verify", "Check the report.")]

    def __init__(self) -> None:
        super().__init__()
        self._folder = PathEntry("Report", "The folder that holds report.pdf.", folders=True)
        self._trusted = TextEntry(
            "Fingerprints",
            "The signers' fingerprints, obtained separately from the report. Use commas.",
            blank="those of this vault's present users",
        )
        self._authority = PathEntry(
            "Authority", "The root certificate of an authority that you trust.", blank="none"
        )

    def fields(self) -> ComposeResult:
        yield from (self._folder, self._trusted, self._authority)

    @once
    async def action_submit(self) -> None:
        self._folder.required()
        folder, authority = Path(self._folder.existing() or ""), self._authority.existing()
        self.show_message(safe("Verifying…", MUTED))
        report = await self.session.do(_verify, folder, self._trusted.names, authority)
        await self.announce(VerifiedScreen(report, folder, self._trusted.names))


def _verify(vault: Vault, folder: Path, trusted: list[str], authority: Path | None) -> SignedReport:
    from overread.services.reports import signatures  # Typst and pyHanko take a second to load

    return signatures.verify_here(vault, folder, trusted, [authority] if authority else [])


class VerifiedScreen(SignedScreen):
    NEEDS: ClassVar = {"countersign": "report.countersign"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "countersign", "Countersign", tooltip="Add your signature, in a new folder."),
    ]

    def __init__(self, report: SignedReport, folder: Path, trusted: list[str]) -> None:
        super().__init__(report, folder, checked=True)
        self._trusted = trusted

    def action_countersign(self) -> None:
        self.go(CountersignScreen(self.folder, self._trusted, self._report.heading))
