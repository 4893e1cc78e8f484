"""Writes that a crash cannot leave half done, locks on folders, and file hashes."""

import fcntl
import glob
import hashlib
import os
import secrets
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from overread.core.disk import why_unwritable
from overread.core.errors import OverreadError

_HEX = "[0-9a-f]" * 8
_DAY = 24 * 3600
_SECONDS_TO_LOCK = 1
"""An empty draft that is younger may be one whose writer is about to lock it."""


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_private(path: Path, content: bytes) -> None:
    """Replace a file in one step, readable by its owner alone."""
    with atomic_file(path, replace=True) as draft:
        draft.write_bytes(content)


@contextmanager
def atomic_file(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield an empty, owner-only file that becomes `path` if the block raises no error."""
    if not replace and (path.exists() or not path.parent.is_dir()):
        raise OverreadError(
            f"{path} exists already." if path.exists() else f"There is no folder {path.parent}.",
            remedy="Name a new file, in a folder that exists.",
        )
    draft = _draft_in(path.parent, f"{path.name}.{secrets.token_hex(4)}")
    draft.touch(0o600, exist_ok=False)
    try:
        with Lock(draft, shared=True):
            yield draft
            put_in_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def drafts_of(path: Path) -> list[Path]:
    """Return the temporary files that killed processes left while writing this file."""
    return list(path.parent.glob(f".{glob.escape(path.name)}.{_HEX}*"))


def put_in_place(draft: Path, path: Path) -> None:
    """Rename a file so that a power cut leaves the old one or all of the new."""
    _flush(draft)
    draft.replace(path)
    _flush(path.parent)


class Lock:
    """A lock on a path, held until its block ends, it is garbage-collected or its process dies.

    It raises `BlockingIOError` if the folder is still locked by another after `wait` seconds.
    """

    def __init__(self, folder: Path, *, shared: bool = False, wait: float = 0) -> None:
        handle, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + wait
        self._release = weakref.finalize(self, os.close, handle)
        while True:
            try:
                fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    self._release()
                    raise
                time.sleep(0.05)

    def __enter__(self) -> None:
        """Do nothing, since the constructor took the lock."""

    def __exit__(self, *_: object) -> None:
        self._release()


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a draft folder that becomes `folder` if the block raises no error.

    `folder` must be absent or empty.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    remove_if_abandoned(folder.with_name(f".{folder.name}.partial"))  # the first release's name
    draft = _draft_in(folder.parent, folder.name)
    draft.mkdir(exist_ok=True)
    with Lock(draft):
        for stale in draft.iterdir():
            _remove(stale)
        try:
            yield draft
            for path in [*draft.rglob("*"), draft]:
                _flush(path)
            draft.replace(folder)
        except BaseException:
            _remove(draft)
            raise
    _flush(folder.parent)


@contextmanager
def scratch_folder(purpose: str) -> Iterator[Path]:
    """Yield an owner-only folder in TMPDIR. If a kill leaves it there, the next one removes it."""
    draft = _draft_in(Path(tempfile.gettempdir()), f"{purpose}.{secrets.token_hex(8)}")
    draft.mkdir(0o700)
    with Lock(draft):
        try:
            (draft / purpose).mkdir()  # the block may want to lock its folder itself
            yield draft / purpose
        finally:
            _remove(draft)


def remove_if_abandoned(draft: Path, *, quiet_for: float = 0) -> None:
    """Remove a draft, unless its writer holds it or has written to it in so many seconds."""
    with suppress(OSError):  # it is held, is gone, or is another account's
        if draft.is_symlink() or not (draft.is_dir() or draft.is_file()):
            return
        inside = list(draft.rglob("*"))
        if not (inside or (draft.is_file() and draft.stat().st_size)):
            quiet_for = max(quiet_for, _SECONDS_TO_LOCK)
        if abs(time.time() - max(each.lstat().st_mtime for each in (draft, *inside))) >= quiet_for:
            with Lock(draft):
                _remove(draft)


def _draft_in(folder: Path, name: str) -> Path:
    """Return the path of a draft, after removing those that killed processes left in the folder.

    Its name has the machine, since on a network share another machine's lock cannot be seen.
    """
    if refusal := why_unwritable(folder):
        raise refusal
    machine = hashlib.sha256(os.uname().nodename.encode()).hexdigest()[:8]
    ending = f".overread-{machine}.partial"
    for each in folder.glob(f".*.overread-{_HEX}.partial"):
        remove_if_abandoned(each, quiet_for=0 if each.name.endswith(ending) else _DAY)
    return folder / f".{name}{ending}"


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
