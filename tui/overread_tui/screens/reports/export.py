"""This screen exports a run's figures as CSV, or its example failures as an encrypted annex."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from overread.vault.store import Vault
from overread_tui.frame.form import Form, sends
from overread_tui.frame.text_page import TextPage
from overread_tui.frame.working import once
from overread_tui.widgets.fields import ChoiceField, PathEntry, TextEntry
from overread_tui.widgets.text import KEY, MUTED, facts, joined, safe

_FIGURES, _ANNEX = "the figures, as CSV", "example failures, as an encrypted PDF"


class ExportScreen(Form):
    TITLE = BUTTON = "Export"
    ABOUT = (
        "The CSV holds aggregates, with small groups suppressed as in a report. The annex holds "
        "patients' images and replies, under a passphrase that is shown once."
    )
    COMMAND = "overread export RUN --out FILE\noverread annex RUN --out FILE"
    BINDINGS: ClassVar[list[BindingType]] = [sends("Export", "Write the file.")]

    def __init__(self, run: str) -> None:
        super().__init__()
        self._run = run
        self._kind = ChoiceField(
            "What", "Press Enter to choose. Neither is signed.", (_FIGURES, _ANNEX)
        )
        self._examples = TextEntry(
            "Examples", "The most examples to show for each figure.", blank="3"
        )
        self._out = PathEntry("Into file", "A new file.")

    @property
    def at_stake(self) -> str:
        writing = self.busy("action_submit") and self._kind.text == _ANNEX
        return "The annex's passphrase would never be shown." if writing else ""

    def fields(self) -> ComposeResult:
        yield from (self._kind, self._examples, self._out)

    def on_select_changed(self) -> None:
        self._examples.display = annex = self._kind.text == _ANNEX
        name = f"annex-{self._run}.pdf" if annex else f"figures-{self._run}.csv"
        self._out.control.placeholder = str(Path.cwd() / name)

    @once
    async def action_submit(self) -> None:
        out = self._out.path or Path(self._out.control.placeholder)
        self.show_message(safe("Writing…", MUTED))
        if self._kind.text == _ANNEX:
            summary = await self.session.do(
                _export_annex, self._run, out, self._examples.number() or 3
            )
        else:
            summary = await self.session.do(_export_figures, self._run, out)
        await self.announce(TextPage("Exported", summary, self.COMMAND), instead=True)


def _export_figures(vault: Vault, run: str, out: Path) -> Content:
    from overread.services.reports.exports import write_csv  # its libraries take a second to load

    return facts([("File", out), ("Figures", write_csv(vault, run, out).figures)])


def _export_annex(vault: Vault, run: str, out: Path, examples: int) -> Content:
    from overread.services.reports.annex import write_annex

    made = write_annex(vault, run, out, examples)
    secret = safe(made.passphrase, KEY)
    about = facts([("File", out), ("Examples", made.examples), ("Passphrase", secret)])
    note = (
        "The passphrase is shown only now. Send it separately from the annex, which holds images."
    )
    return joined([about, note], "\n\n")
