"""This screen exports a run's figures, its example failures, its cases or a model card."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from overread.vault.store import Vault
from overread_tui.frame.dialogs import Confirm
from overread_tui.frame.form import Form, sends
from overread_tui.frame.text_page import TextPage
from overread_tui.frame.working import once
from overread_tui.widgets.fields import ChoiceField, PathEntry, TextEntry
from overread_tui.widgets.text import DOUBTFUL, KEY, MUTED, facts, joined, safe

_FIGURES, _ANNEX = "the figures, as CSV", "example failures, as an encrypted PDF"
_CASES, _CARD = "every case, as unencrypted CSV", "a CHAI model card, as XML"
_FILES = {
    _FIGURES: "figures-{}.csv",
    _ANNEX: "annex-{}.pdf",
    _CASES: "cases-{}.csv",
    _CARD: "card-{}.xml",
}


class ExportScreen(Form):
    TITLE = BUTTON = "Export"
    ABOUT = (
        "The figures and the model card hold aggregates, with small groups suppressed as in a "
        "report. The annex holds patients' images and replies, under a passphrase that is shown "
        "once. The file of cases holds labels and replies under pseudonyms, and is unencrypted."
    )
    COMMAND = (
        "overread export RUN --out FILE\noverread export RUN --cases --out FILE\n"
        "overread export RUN --format chai --vendor-card FILE --out FILE\n"
        "overread annex RUN --out FILE"
    )
    BINDINGS: ClassVar[list[BindingType]] = [sends("Export", "Write the file.")]

    def __init__(self, run: str) -> None:
        super().__init__()
        self._run = run
        self._kind = ChoiceField("What", "Press Enter to choose. None of them is signed.", _FILES)
        self._examples = TextEntry(
            "Examples", "The most examples to show for each figure.", blank="3"
        )
        self._vendor = PathEntry(
            "Vendor's card", "A CHAI card to start from. Its claims are marked.", blank="none"
        )
        self._out = PathEntry("Into file", "A new file.")

    @property
    def at_stake(self) -> str:
        writing = self.busy("action_submit") and self._kind.text == _ANNEX
        return "The annex's passphrase would never be shown." if writing else ""

    def fields(self) -> ComposeResult:
        yield from (self._kind, self._examples, self._vendor, self._out)

    def on_select_changed(self) -> None:
        kind = self._kind.text
        self._examples.display, self._vendor.display = kind == _ANNEX, kind == _CARD
        self._out.control.placeholder = str(Path.cwd() / _FILES[kind].format(self._run))

    @once
    async def action_submit(self) -> None:
        out, kind = self._out.path or Path(self._out.control.placeholder), self._kind.text
        if kind == _CASES and not await self._may_write_cases():
            return
        self.show_message(safe("Writing…", MUTED))
        if kind == _ANNEX:
            summary = await self.session.do(
                _export_annex, self._run, out, self._examples.number() or 3
            )
        elif kind == _CARD:
            summary = await self.session.do(_export_card, self._run, out, self._vendor.existing())
        else:
            write = _export_cases if kind == _CASES else _export_figures
            summary = await self.session.do(write, self._run, out)
        await self.announce(TextPage("Exported", summary, self.COMMAND), instead=True)

    async def _may_write_cases(self) -> bool:
        from overread.services.reports.case_export import UNENCRYPTED

        await self.require("case.export")
        return bool(await self.app.push_screen_wait(Confirm("Write every case?", UNENCRYPTED)))


def _export_figures(vault: Vault, run: str, out: Path) -> Content:
    from overread.services.reports.exports import write_csv  # its libraries take a second to load

    return facts([("File", out), ("Figures", write_csv(vault, run, out).figures)])


def _export_cases(vault: Vault, run: str, out: Path) -> Content:
    from overread.services.reports.case_export import write_cases

    made = write_cases(vault, run, out)
    about = facts([("File", out), ("Rows", f"{made.rows:,}"), ("Patients", f"{made.patients:,}")])
    return joined([about, safe(made.notice, DOUBTFUL), *made.warnings], "\n\n")


def _export_card(vault: Vault, run: str, out: Path, vendor: Path | None) -> Content:
    from overread.services.reports.exports import write_card

    made = write_card(vault, run, out, vendor)
    return joined([facts([("File", out), ("Figures", made.figures)]), made.notice], "\n\n")


def _export_annex(vault: Vault, run: str, out: Path, examples: int) -> Content:
    from overread.services.reports.annex import write_annex

    made = write_annex(vault, run, out, examples)
    secret = safe(made.passphrase, KEY)
    about = facts([("File", out), ("Examples", made.examples), ("Passphrase", secret)])
    note = (
        "The passphrase is shown only now. Send it separately from the annex, which holds images."
    )
    return joined([about, note], "\n\n")
