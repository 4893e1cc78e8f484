"""What a screen needs of the application. Screens know it only by this protocol."""

from pathlib import Path
from typing import Protocol

from textual.screen import Screen

from overread.services.folders import Folders
from overread.vault.store import Vault
from overread_tui.session import Session


class Shell(Protocol):
    folders: Folders
    session: Session | None

    @property
    def inside(self) -> bool:
        """Whether a user has the vault unlocked."""

    def enter(self, vault: Vault, passphrase: str) -> None:
        """Let in a user who has unlocked the vault."""

    def go_home(self, then: Screen[None] | None = None) -> None:
        """Close every screen above the home screen, and then open another if one is given."""

    def pull(self, cohort: str, accessions: Path) -> None:
        """Go to the form that pulls this list, or to the pull that is under way."""

    def monitor(self, baseline: str) -> None:
        """Open a baseline's monitoring, or go back to it if it is open."""
