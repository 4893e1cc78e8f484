"""Prepares the demo's own site folder, and fetches its model."""

import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from overread.core.errors import OverreadError
from overread.core.files import write_private
from overread.services.folders import Folders

if TYPE_CHECKING:
    from overread.vault.store import Vault

SOURCE = "HuggingFaceTB/SmolVLM-256M-Instruct"
MODEL = "demo-smolvlm"
ONE_TILE = 512 * 512

PASSPHRASE, EXPORT, REPORT = "passphrase.txt", "synthetic-studies", "report"
_MARKER = "DEMO.txt"
_NOTE = "Made by `overread demo`, which replaces this vault each time. Keep no real studies here.\n"


def claim(home: Path) -> Folders:
    """Create or reuse the demo's folder. Refuse a folder with files that the demo did not make."""
    if not (home / _MARKER).is_file() and home.exists() and any(home.iterdir()):
        raise OverreadError(
            f"{home} holds files that the demo did not make.", remedy="Give --home a new folder."
        )
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / _MARKER).write_text(_NOTE)
    return Folders.from_environment(home)


def fetch(folders: Folders) -> int:
    """Download the models that are missing, and return the exit code.

    Child processes do it, so that this one has loaded nothing and can still enter the sandbox.
    """
    command = [sys.executable, "-P", "-m", "overread", "fetch"]
    environment = {**os.environ, "OVERREAD_MODELS": str(folders.models)}
    downloads: list[list[str]] = [[]]  # with no name, `fetch` downloads the default encoders
    if not (folders.models / MODEL).exists():
        downloads.append([SOURCE])
    for names in downloads:
        if code := subprocess.call([*command, *names], env=environment, stdout=subprocess.DEVNULL):
            return code
    return 0


def fresh_vault(home: Path) -> "Vault":
    """Create a vault in place of the last demo's. The models are kept."""
    from overread.vault import store

    for made in (home / store.KEYS, *home.glob(f"{store.DATABASE}*")):
        made.unlink(missing_ok=True)
    for name in (EXPORT, REPORT):
        shutil.rmtree(home / name, ignore_errors=True)
    # The studies are synthetic, so the passphrase may lie beside the vault.
    passphrase = secrets.token_urlsafe()
    write_private(home / PASSPHRASE, f"{passphrase}\n".encode())
    vault, _ = store.create(home, "demo", passphrase)
    return vault
