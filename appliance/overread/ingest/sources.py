"""This module finds a site's files: in folders, in ZIP archives, and through a DICOMDIR.

An archive is read in memory and never extracted, so its entries' names are never used as paths.
"""

import io
import os
import zipfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from overread.ingest import limits
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.dicom import indexed_files, untrusted

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
# zipfile puts no bound on what bzip2 and LZMA expand to.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


@dataclass(frozen=True, slots=True)
class Source:
    """A file. Its path and names can hold a patient's name.

    Attributes:
        name: Its path below the folder that the user gave.
        root: The position of that folder among those that were given.
        entry: Its position in the archive at `path`, and its name there.
        fault: The reason to leave it out, if that is known before it is opened.
    """

    path: Path = field(repr=False)
    name: str = field(default="", repr=False)
    root: int = 0
    entry: tuple[int, str] | None = field(default=None, repr=False)
    fault: Reason | None = None

    @property
    def location(self) -> str:
        inside = f"/{self.entry[1]}" if self.entry else ""
        return os.path.normpath(self.path.absolute()) + inside

    def open(self) -> BinaryIO:
        if self.fault:
            raise Excluded(self.fault)
        # Opening a pipe would wait for ever.
        if not os.access(self.path, os.R_OK) or not self.path.is_file():
            raise Excluded(Reason.UNREADABLE)
        if self.entry:
            return _extracted(_archive(self.path, _version(self.path)), self.entry[0])
        if self.path.stat().st_size > limits.FILE_BYTES:
            raise Excluded(Reason.TOO_LARGE)
        return self.path.open("rb")


def find(roots: Iterable[Path], avoid: Collection[Path] = ()) -> list[Source]:
    """Return every file under the roots, once, in a fixed order.

    A folder that cannot be listed counts as one file.

    The files in `avoid` are never opened, under any name.
    """
    found: dict[tuple[str, object], Source] = {}
    real = {path.resolve() for path in avoid}
    for number, root in enumerate(roots):
        for source in _disc(root, number) or _walk(root, "", number, set()):
            if real and Path(os.path.realpath(source.path)) in real:
                continue
            for each in _unpacked(source):
                found.setdefault((each.location, each.entry), each)
    return list(found.values())


def _walk(path: Path, name: str, root: int, entered: set[Path]) -> Iterator[Source]:
    try:
        children = sorted(path.iterdir())
    except OSError:
        yield Source(path, name or path.name, root)
        return
    if (real := path.resolve()) not in entered:
        entered.add(real)
        for child in children:
            yield from _walk(child, f"{name}/{child.name}".lstrip("/"), root, entered)


def _disc(index: Path, root: int) -> list[Source]:
    """Return a DICOMDIR and the files that it lists, or nothing if `index` is something else."""
    try:
        with untrusted(), Source(index).open() as stream:
            names = indexed_files(stream)
    except Excluded:
        return []
    # Linux shows a disc's names in lower case. Only what lies below the index can be listed.
    below = {s.name.upper(): s for s in _walk(index.parent, "", root, set())} if names else {}
    return [
        Source(index, index.name, root),
        *(
            below.get(name.upper()) or Source(index.parent / name, name, root, fault=Reason.MISSING)
            for name in names
        ),
    ]


def _unpacked(source: Source) -> list[Source]:
    """Return an archive's files, or the source itself if it is not an archive."""
    try:
        with untrusted():
            if source.fault or not source.path.is_file() or not _is_zip(source.path):
                return [source]
            entries = _entries(source.path)
    except Excluded as exclusion:
        return [Source(source.path, source.name, source.root, fault=exclusion.reason)]
    files = [
        Source(source.path, f"{source.name}/{entry.filename}", source.root, (n, entry.filename))
        for n, entry in enumerate(entries)
        if not entry.is_dir()
    ]
    is_workbook = any(entry.filename == "[Content_Types].xml" for entry in entries)
    return files if files and not is_workbook else [source]


def _is_zip(path: Path) -> bool:
    if not os.access(path, os.R_OK):
        return False
    with path.open("rb") as stream:
        start = stream.read(132)
    return start.startswith(_ZIP) and start[128:] != b"DICM"


def _entries(path: Path) -> list[zipfile.ZipInfo]:
    try:
        entries = _archive(path, _version(path)).infolist()
    except zipfile.BadZipFile:  # the index is at the end
        raise Excluded(Reason.TRUNCATED) from None
    expanded = sum(entry.file_size for entry in entries)
    if len(entries) > limits.ARCHIVE_FILES or limits.is_bomb(path.stat().st_size, expanded):
        raise Excluded(Reason.TOO_LARGE)
    return entries


def _extracted(archive: zipfile.ZipFile, position: int) -> BinaryIO:
    entry = archive.infolist()[position]
    if entry.flag_bits & 1 or entry.compress_type not in _METHODS:
        raise Excluded(Reason.CLOSED_ARCHIVE)
    if entry.file_size > limits.FILE_BYTES or limits.is_bomb(entry.compress_size, entry.file_size):
        raise Excluded(Reason.TOO_LARGE)
    with archive.open(entry) as stream:
        content = stream.read(entry.file_size)
    if content.startswith(_ZIP) and entry.filename.lower().endswith(".zip"):
        raise Excluded(Reason.CLOSED_ARCHIVE)
    return io.BytesIO(content)


def _version(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


@lru_cache(maxsize=16)
def _archive(path: Path, version: object) -> zipfile.ZipFile:
    """Open an archive and keep it open, or its index would be read again for each file in it."""
    return zipfile.ZipFile(path)
