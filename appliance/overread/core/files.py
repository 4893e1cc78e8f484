"""Writes that a crash cannot leave half done, locks on folders, and file hashes."""

import fcntl
import glob
import hashlib
import os
import secrets
import shutil
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from overread.core.errors import OverreadError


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
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    draft.touch(0o600, exist_ok=False)
    try:
        yield draft
        put_in_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def drafts_of(path: Path) -> list[Path]:
    """Return the temporary files that killed processes left while writing this file."""
    return list(path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}"))


def put_in_place(draft: Path, path: Path) -> None:
    """Rename a file so that a power cut leaves the old one or all of the new."""
    _flush(draft)
    draft.replace(path)
    _flush(path.parent)


class Lock:
    """A lock on a folder, held until its block ends, it is garbage-collected or its process dies.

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

    `folder` must be absent or empty. The draft has a fixed name, so the next attempt clears what a
    killed process left behind.
    """
    draft = folder.with_name(f".{folder.name}.partial")
    draft.mkdir(parents=True, exist_ok=True)
    with Lock(draft):
        for stale in draft.iterdir():
            if stale.is_dir():
                shutil.rmtree(stale)
            else:
                stale.unlink()
        try:
            yield draft
            for path in [*draft.rglob("*"), draft]:
                _flush(path)
            draft.replace(folder)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
    _flush(folder.parent)


def _flush(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
