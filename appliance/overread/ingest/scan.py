"""This module reads a file's header and picture, or raises the reason to leave it out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pydicom import Dataset

from overread.core.errors import OverreadError
from overread.core.instance import ImageKind, QuarantineReason
from overread.core.slices import PackedValues, StudySlice
from overread.ingest.burned_in.identifiers import suspect_text
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.dicom import frame_count, read_dataset, untrusted
from overread.ingest.images.header import Header, read_header
from overread.ingest.images.pictures import is_picture, picture_header, render_picture
from overread.ingest.images.render import Picture, render
from overread.ingest.images.slices import describe_slice, read_values
from overread.ingest.picking import Rule
from overread.ingest.sources import Source


class ReadSlice(NamedTuple):
    """A slice with its values, or with the fault that they have."""

    slice: StudySlice
    packed: PackedValues | None = None
    fault: Reason | None = None


def peek(source: Source) -> Header:
    """Return an image's header without decoding a pixel, or raise `Excluded`."""
    with untrusted(), source.open() as stream:
        if is_picture(source.location, stream):
            return picture_header(stream)
        return read_header(read_dataset(stream, lazily=True))


def read(source: Source, frame: Callable[[int], int]) -> tuple[Header, Picture]:
    """Return an image's header and one frame, or raise `Excluded`.

    `frame` is given the number of frames, and returns the index of the one to render.
    """
    with untrusted(), source.open() as stream:
        if is_picture(source.location, stream):
            frame(1)
            return picture_header(stream), render_picture(stream)
        return read_dicom(stream, frame)


def read_dicom(stream: BinaryIO, frame: Callable[[int], int]) -> tuple[Header, Picture]:
    with untrusted():
        dataset = read_dataset(stream)
        header, picture = read_header(dataset), render(dataset, frame(frame_count(dataset)))
    if picture.colour_marks:
        header = replace(header, place=header.place.of_kind(ImageKind.MARKED_UP))
    return header, picture


def read_slices(source: Source, preferred: Sequence[str]) -> tuple[Header, list[ReadSlice]]:
    """Return a CT or MR file's header and all its frames, or raise `Excluded`."""
    with untrusted(), source.open() as stream:
        return read_dicom_slices(stream, preferred)


def read_dicom_slices(stream: BinaryIO, preferred: Sequence[str]) -> tuple[Header, list[ReadSlice]]:
    """Return the header, and each frame if the file can be part of a volume."""
    with untrusted():
        dataset = read_dataset(stream)
        header = read_header(dataset)
        frames = range(frame_count(dataset) if header.stack else 0)
        return header, [_read_slice(dataset, header, frame, preferred) for frame in frames]


def _read_slice(
    dataset: Dataset, header: Header, frame: int, preferred: Sequence[str]
) -> ReadSlice:
    described = describe_slice(dataset, frame, preferred)
    try:
        with untrusted():
            values = read_values(dataset, frame)
    except Excluded as exclusion:
        return ReadSlice(described, fault=exclusion.reason)
    packed, extremes, hold = values.packed(), values.extremes, header.hold
    if extremes:
        hold = hold_for(header, Picture(values.picture([described.window or extremes])))
    digest = packed.digest
    read = replace(described, extremes=extremes, hold=hold, original=digest, content=digest)
    return ReadSlice(read, packed)


def hold_for(header: Header, picture: Picture) -> QuarantineReason | None:
    """Return why the image may show identifiers or the answer, or None if nothing says so."""
    ways = (image for image in (picture.image, picture.unturned) if image is not None)
    if header.place.kind is ImageKind.MAYBE_MARKED_UP:
        return QuarantineReason.MARKS
    return header.hold or (QuarantineReason.TEXT if any(map(suspect_text, ways)) else None)


def load(path: Path, frame: int = 0, *, show_held: bool = False) -> tuple[Header, Picture]:
    """Return one file's header and one of its frames, or raise `Excluded`."""

    def checked(frames: int) -> int:
        if frame >= frames:
            raise OverreadError(
                f"The file has no frame {frame + 1}.", remedy=f"Give --frame from 1 to {frames}."
            )
        return frame

    header, picture = read(Source(path), checked)
    if not show_held and (reason := Rule(pick="all").reason_against(header.place)):
        raise Excluded(reason)
    if not show_held and hold_for(header, picture):
        raise Excluded(Reason.BURNED_IN)
    return header, picture
