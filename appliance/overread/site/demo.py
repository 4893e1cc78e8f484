"""The demo's own site folder, and its model."""

import secrets
import shutil
from pathlib import Path

from overread.core.errors import OverreadError
from overread.core.files import write_private
from overread.site.folders import Folders
from overread.vault import store

SOURCE = "HuggingFaceTB/SmolVLM-256M-Instruct"
MODEL = "demo-smolvlm"
ONE_TILE = 512 * 512

PASSPHRASE, EXPORT, REPORT = "passphrase.txt", "synthetic-studies", "report"
_MARKER = "DEMO.txt"
_NOTE = "Made by `overread demo`, which replaces this vault each time. Keep no real studies here.\n"


def fresh_site(home: Path) -> tuple[Folders, store.Vault]:
    """A new vault in a folder that only the demo has used. Its models are kept."""
    if not (home / _MARKER).is_file() and home.exists() and any(home.iterdir()):
        raise OverreadError(
            f"{home} holds files that the demo did not make.", remedy="Give --home a new folder."
        )
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / _MARKER).write_text(_NOTE)
    for made in (home / store.KEYS, *home.glob(f"{store.DATABASE}*")):
        made.unlink(missing_ok=True)
    for name in (EXPORT, REPORT):
        shutil.rmtree(home / name, ignore_errors=True)
    # The studies are synthetic, so the passphrase may lie beside the vault.
    passphrase = secrets.token_urlsafe()
    write_private(home / PASSPHRASE, f"{passphrase}\n".encode())
    vault, _ = store.create(home, "demo", passphrase)
    return Folders.from_environment(home), vault
