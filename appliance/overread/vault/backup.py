"""A backup is a folder with a copy of the vault, its key slots, and a manifest of both."""

import hmac
import json
import shutil
from contextlib import closing, suppress
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import StrictInt

from overread import __version__
from overread.core.clock import now
from overread.core.disk import require_room
from overread.core.documents import parse_json
from overread.core.errors import CheckFailed, OverreadError, VaultError
from overread.core.files import atomic_folder, file_digest, remove_if_abandoned, write_private
from overread.core.hashing import canonical
from overread.core.log_anchor import LogAnchor
from overread.core.records import Record
from overread.vault.audit_log import AuditLog
from overread.vault.errors import Damaged
from overread.vault.keys import KeyRing, Unlocked, read_ring, wrong_secret
from overread.vault.store import DATABASE, KEYS, Vault, first_draft
from overread.vault.users import Users

FORMAT = 1
MANIFEST = "backup.json"
_MOST_MANIFEST_BYTES = 2**16


class BackupManifest(Record):
    """A manifest says when a backup was made, and gives the hash of each of its files.

    Attributes:
        overread: The version that wrote it.
        vault: The vault's id.
    """

    format: StrictInt
    overread: str
    vault: str
    time: str
    audit_log: LogAnchor
    sha256: dict[str, str]


def write(vault: Vault, out: Path) -> BackupManifest:
    """Copy the vault as of one moment, whatever else is writing to it, and read the copy back."""
    vault.require("vault.backup")
    store = vault.database
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise OverreadError(
            f"{out} is not an empty folder, and a backup never replaces anything.",
            remedy="Name a new folder.",
        )
    _remove_old_drafts(out.parent)
    with atomic_folder(out) as folder:
        folder.chmod(0o700)
        require_room(folder, store.used_bytes(), "the backup")
        with closing(store.copy(folder / DATABASE, store.data_key)) as copy:
            copy.check()
            log = AuditLog(copy, vault.log.slot)
            head, ring = log.head(), Users(copy, log).ring()
        ring.write(folder / KEYS)
        manifest = BackupManifest(
            format=FORMAT,
            overread=__version__,
            vault=ring.vault,
            time=now(),
            audit_log=head.as_anchor(),
            sha256={name: file_digest(folder / name) for name in (KEYS, DATABASE)},
        )
        sealed = {**manifest.as_json(), "hmac": _mac(manifest, store.data_key)}
        write_private(folder / MANIFEST, json.dumps(sealed, indent=1).encode())
        vault.log.record("vault.backup", sha256=manifest.sha256[DATABASE])
    return manifest


def _remove_old_drafts(folder: Path) -> None:
    """Remove what the first release's killed backups left. Only their content marks them."""
    own = (DATABASE, KEYS, MANIFEST, f".{KEYS}.", f".{MANIFEST}.")
    for draft in folder.glob(".*.partial"):
        with suppress(OSError):
            names = [each.name for each in draft.iterdir()]
            is_a_backup = DATABASE in names and all(name.startswith(own) for name in names)
            if is_a_backup and ".overread-" not in draft.name:
                remove_if_abandoned(draft)


def read_key_ring(folder: Path) -> KeyRing:
    """Return a backup's key slots, after checking its files against its manifest."""
    manifest, _ = _read_manifest(folder)
    for name in (KEYS, DATABASE):
        if not (folder / name).is_file() or file_digest(folder / name) != manifest.sha256.get(name):
            raise _unsound(f"its {name} is missing, or has changed")
    return read_ring(folder / KEYS)


def unlock(folder: Path, ring: KeyRing, name: str, secret: str) -> tuple[Unlocked, BackupManifest]:
    """Open a slot of the backup, and return it with the manifest, whose MAC is verified."""
    if (slot := next(ring.unlock(name, secret), None)) is None:
        raise wrong_secret(name)
    manifest, stated_mac = _read_manifest(folder)
    if not hmac.compare_digest(stated_mac.encode(), _mac(manifest, slot.data_key).encode()):
        raise _unsound(f"its {MANIFEST} has changed")
    return slot, manifest


def restore(folder: Path, slot: Unlocked, manifest: BackupManifest, home: Path) -> None:
    """Make the backup the vault of `home`. The vault appears only once it has been checked."""
    with first_draft(home) as draft:
        require_room(home, (folder / DATABASE).stat().st_size, "the vault")
        shutil.copyfile(folder / DATABASE, draft)
        if file_digest(draft) != manifest.sha256[DATABASE]:
            raise _unsound(f"its {DATABASE} has changed")
        try:
            with closing(Vault(draft, slot, draft=True)) as vault:
                with vault.log.change("vault.restore", sha256=manifest.sha256[DATABASE]):
                    vault.check()
                    vault.log.verify()
                vault.users.publish()
                vault.database.settle()
        except Damaged:
            raise _unsound(f"its {DATABASE} is damaged") from None


def _read_manifest(folder: Path) -> tuple[BackupManifest, str]:
    """Return the manifest and the MAC that is stored with it. Neither is verified yet."""
    if not (path := folder / MANIFEST).is_file():
        raise VaultError(
            f"{folder} is not a backup: it has no {MANIFEST}.",
            remedy="Name the folder that `overread vault backup` wrote.",
        )
    with suppress(ValueError), path.open("rb") as stream:
        match parse_json(stream.read(_MOST_MANIFEST_BYTES), str(path)):
            case {"format": int(stated)} if stated > FORMAT:
                raise VaultError(
                    "This backup was written by a newer overread.",
                    remedy="Restore it with that version or a later one.",
                )
            case {"format": 1, **rest}:
                mac = str(rest.pop("hmac", ""))
                return BackupManifest.model_validate({"format": 1, **rest}), mac
    raise _unsound(f"its {MANIFEST} cannot be read")


def _mac(manifest: BackupManifest, data_key: bytes) -> str:
    key = HKDF(hashes.SHA256(), 32, None, b"overread backup").derive(data_key)
    return hmac.digest(key, canonical(manifest).encode(), "sha256").hex()


def _unsound(why: str) -> CheckFailed:
    return CheckFailed(f"The backup is not sound: {why}.", remedy="Use another backup.")
