"""Finds a site's files, and turns each into a picture or a reason."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset

from overread.core.errors import OverreadError
from overread.studies.dicom import frame_count, read_dataset, untrusted
from overread.studies.exclusion import Excluded, Reason
from overread.studies.header import Header, read_header
from overread.studies.render import Picture, render


@dataclass(frozen=True, slots=True)
class Source:
    """A file, and its name as the user would know it. Both can hold a patient's name."""

    path: Path = field(repr=False)
    name: str = field(repr=False)


def find(roots: Iterable[Path]) -> Iterator[Source]:
    """Every file under the roots, in a fixed order. A folder that cannot be read counts as one."""
    entered: set[Path] = set()

    def walk(path: Path, name: str) -> Iterator[Source]:
        try:
            children = sorted(path.iterdir())
        except OSError:
            yield Source(path, name or path.name)
            return
        if (real := path.resolve()) not in entered:
            entered.add(real)
            for child in children:
                yield from walk(child, f"{name}/{child.name}".lstrip("/"))

    for root in roots:
        yield from walk(root, "")


def peek(path: Path) -> Header:
    """An image's header, or `Excluded`."""
    with _opened(path) as dataset:
        return read_header(dataset)


def load(path: Path, frame: int = 0, *, show_held: bool = False) -> tuple[Header, Picture]:
    """An image's header and one of its frames, or `Excluded`."""
    with _opened(path) as dataset:
        header = read_header(dataset)
        if header.burned_in and not show_held:
            raise Excluded(Reason.BURNED_IN)
        if frame < (frames := frame_count(dataset)):
            return header, render(dataset, frame)
    raise OverreadError(
        f"The file has no frame {frame + 1}.", remedy=f"Give --frame from 1 to {frames}."
    )


@contextmanager
def _opened(path: Path) -> Iterator[Dataset]:
    if not os.access(path, os.R_OK) or not path.is_file():  # opening a pipe would wait for ever
        raise Excluded(Reason.UNREADABLE)
    with untrusted(), path.open("rb") as stream:
        yield read_dataset(stream)
