"""Looking after the vault: checks, keys, backups, erasure and the log."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from overread.core.errors import CheckFailed, OverreadError, VaultError, listed
from overread.core.files import drafted
from overread.studies.images.header import KeyKind
from overread.studies.sheets.joining import Index
from overread.vault import backup, erasure, rotation, store
from overread.vault.audit import Head, verify_entries
from overread.vault.keys import RECOVERY
from overread.vault.store import Vault

_LONGEST_LINE = 2**20


def check(vault: Vault) -> dict[str, Any]:
    """Read every page and the whole log, and say what is due."""
    vault.require("vault.check")
    vault.check()
    head, due = vault.log.verify(), []
    times = {
        name: entry["time"] if (entry := vault.log.latest(action)) else None
        for name, action in (("backed_up", "vault.backup"), ("rotated", "keys.rotate"))
    }
    if not times["backed_up"]:
        due.append("There is no backup yet. Run `overread vault backup`.")
    elif vault.log.happened(*erasure.ACTIONS, since="vault.backup"):
        due.append("Every backup still holds what was last erased. Make one, and destroy the rest.")
    if vault.log.happened(*erasure.ACTIONS, since="keys.rotate"):
        due.append("An erasure was cut off before its last step. Run `overread vault rotate`.")
    elif rotation.is_due(vault.log):
        due.append("A withdrawn secret still fits the data key. Run `overread vault rotate`.")
    vault.log.record("vault.check")
    return {
        "bytes": vault.database.path.stat().st_size,
        "audit_log": {"length": head.length, "head": head.hash},
        **times,
        "due": due,
    }


def rotate(vault: Vault) -> None:
    """Replace the data key. Every passphrase, and the recovery key, still work."""
    vault.rotate()


def replace_recovery_key(vault: Vault) -> str:
    return vault.users.replace_recovery_key()


def back_up(vault: Vault, out: Path) -> dict[str, Any]:
    return backup.write(vault, out.resolve())


def restore(
    folder: Path, home: Path, user: str | None, secret: Callable[[], str], *, recovery: bool = False
) -> dict[str, Any]:
    """Make a backup the vault of `home`, which must have none, and return its manifest."""
    store.ensure_absent(home)
    ring = backup.ring_of(folder)
    slot, manifest = backup.unlock(
        folder, ring, RECOVERY if recovery else ring.user(user), secret()
    )
    backup.restore(folder, slot, manifest, home)
    return manifest


@contextmanager
def spare_site() -> Iterator[Path]:
    """A folder to rehearse a restore in. All that goes into it is encrypted."""
    with tempfile.TemporaryDirectory(prefix="overread-") as folder:
        yield Path(folder)


def patients(
    vault: Vault, ids: Mapping[str, str], keys: Mapping[str, tuple[KeyKind, str]]
) -> set[str]:
    """The pseudonyms of the patients with these IDs, or with an image that has one of these keys.

    Each is given under the words that an error may use for it, since it must not show the value.
    """
    vault.require("erase.patient")
    members = [m for cohort in vault.cohorts.names() for m in vault.cohorts.members(cohort)]
    index = Index([member.identity for member in members], vault.pseudonym)
    known, found = vault.erasures.patients(), {}
    for where, patient in ids.items():
        found[where] = {vault.pseudonym("patient", patient.strip())} & known
    for where, (kind, key) in keys.items():
        found[where] = {members[at].case.patient for at in index.fitting(kind, key.strip())}
        if len(found[where]) > 1:
            raise OverreadError(
                f"{where} fits more than one patient. Nothing was erased.",
                remedy="Name the patient by ID, or give the file together with its folder.",
            )
    if missing := [where for where, fitting in found.items() if not fitting]:
        more = f", nor do {len(missing) - 1} more" if missing[1:] else ""
        raise VaultError(
            f"{missing[0]} fits no patient in the vault{more}. Nothing was erased.",
            remedy="Spell it as the images or the sheet did, with any leading zeros. If an "
            "erasure was cut off, `overread vault check` says what is left to do.",
        )
    return set().union(*found.values())


def erase(
    vault: Vault, *, patients: Iterable[str] = (), cohort: str | None = None, dry_run: bool = False
) -> dict[str, Any]:
    """Erase a cohort, or else patients by their pseudonyms, and say what went.

    The vault is then copied under a new key. So nothing stays in a free page or the write-ahead
    log, and what stays in the disk's free blocks is under a key that is gone.
    """
    vault.require("erase.cohort" if cohort else "erase.patient")
    if cohort and cohort not in (cohorts := vault.cohorts.names()):
        raise VaultError(
            f"There is no cohort named {cohort}.", remedy=f"Cohorts here: {listed(cohorts)}."
        )
    if dry_run:
        return vault.erasures.erase(patients, cohort, dry_run=True)
    with vault.database.alone():
        rotation.check_room(vault.database)
        gone = vault.erasures.erase(patients, cohort)
        try:
            vault.rotate()
        except (OverreadError, OSError) as error:
            raise VaultError(
                f"The records are erased, but the key has not been replaced. {error}",
                remedy="Mend that, then run `overread vault rotate` to finish.",
            ) from error
    return gone


def log(vault: Vault, anchor: str | None = None) -> dict[str, Any]:
    """The verified log. `anchor` is a head, from a report or a backup, that it must hold."""
    vault.log.record("log.view")
    entries = list(vault.log.entries())
    return {**_checked(lambda: entries, anchor), "entries": entries}


def export_log(vault: Vault, out: Path, anchor: str | None = None) -> dict[str, Any]:
    """Write the log as JSON Lines, and verify what was written. A broken one is written too."""
    with drafted(out) as draft, draft.open("w") as stream:
        vault.log.record("log.export")
        stream.writelines(f"{json.dumps(entry)}\n" for entry in vault.log.entries())
    return check_exported(out, anchor)


def check_exported(path: Path, anchor: str | None = None) -> dict[str, Any]:
    def entries() -> Iterator[dict[str, Any]]:
        with path.open("rb") as stream:
            while line := stream.readline(_LONGEST_LINE):
                try:
                    yield dict(json.loads(line, parse_constant=int))
                except (ValueError, TypeError, RecursionError):
                    yield {}

    return _checked(entries, anchor)


def _checked(entries: Callable[[], Iterable[dict[str, Any]]], anchor: str | None) -> dict[str, Any]:
    if (head := verify_entries(entries())) == Head():
        raise CheckFailed("The audit log is empty.", remedy="Export it again.")
    if anchor is not None and all(e["hash"] != anchor.strip().lower() for e in entries()):
        raise CheckFailed(
            "The audit log does not pass through that head: it has been rewritten or cut, or it "
            "is another vault's or an older backup's.",
            remedy="Check that the hash was copied whole. If so, keep the log as evidence.",
        )
    setbacks = [b["number"] for a, b in pairwise(entries()) if str(b["time"]) < str(a["time"])]
    return {"length": head.length, "head": head.hash, "clock_set_back_at": setbacks}
