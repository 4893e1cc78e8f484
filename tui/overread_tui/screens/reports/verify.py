"""Checking a report's signatures and files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from overread.core.errors import BadSignature
from overread.site.upkeep import users
from overread.vault.store import Vault
from overread_tui.frame.form import Form, sends
from overread_tui.screens.reports.sign import Countersign
from overread_tui.screens.reports.signed import Signed
from overread_tui.session import apart, once
from overread_tui.widgets.fields import Entry, PathEntry
from overread_tui.widgets.text import MUTED, safe


class Verify(Form):
    TITLE = "Verify a report"
    BUTTON = "Verify"
    ABOUT = "It fails if a file was changed, added or removed, or if no key that you trust signed."
    COMMAND = "overread verify DIR --fingerprint F"
    BINDINGS: ClassVar[list[BindingType]] = [sends("Verify", "Check the report.")]

    def __init__(self, folder: Path | None = None) -> None:
        super().__init__()
        self._folder = PathEntry(
            "Report", "The folder that holds report.pdf.", str(folder or ""), folders=True
        )
        self._trusted = Entry(
            "Fingerprints",
            "The signers', obtained apart from the report, with commas between.",
            blank="those of this vault's present users",
        )
        self._authority = PathEntry(
            "Authority", "The root certificate of one that you trust to name signers.", blank="none"
        )

    def fields(self) -> ComposeResult:
        yield from (self._folder, self._trusted, self._authority)

    @once
    async def action_submit(self) -> None:
        self._folder.required()
        folder, authority = Path(self._folder.existing() or ""), self._authority.existing()
        self.say(safe("Verifying…", MUTED))
        if not (trusted := self._trusted.names) and not authority:
            trusted = await self.session.do(_signers_here, folder)
        report = await apart(_verified, folder, trusted, authority)
        await self.session.unlocked()
        self.go(Verified(report, folder, self._trusted.names))


def _signers_here(vault: Vault, folder: Path) -> list[str]:
    """The fingerprints of those of the vault's present users who signed it."""
    from overread.report import signing

    here = {user["fingerprint"] for user in users.everyone(vault) if not user["removed"]}
    if not (
        known := here & {each["fingerprint"] for each in signing.signers(signing.read(folder))}
    ):
        raise BadSignature(
            "No present user of this vault signed the report.",
            remedy="Do not rely on it until you have the signer's fingerprint, apart from it.",
        )
    return sorted(known)


def _verified(folder: Path, trusted: list[str], authority: Path | None) -> Mapping[str, Any]:
    from overread.report import certificates, signing  # pyHanko takes a second to load

    authorities = certificates.read([authority] if authority else [])
    return signing.verify(folder, trusted=trusted, authorities=authorities)


class Verified(Signed):
    NEEDS: ClassVar = {"countersign": "report.countersign"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "countersign", "Countersign", tooltip="Add your signature, in a new folder."),
    ]

    def __init__(self, report: Mapping[str, Any], folder: Path, trusted: list[str]) -> None:
        super().__init__(report, folder, checked=True)
        self._trusted = trusted

    def action_countersign(self) -> None:
        self.go(Countersign(self.folder, self._trusted))
