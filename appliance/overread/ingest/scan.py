"""Turns a file into a header and a picture, or into a reason."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from overread.core.errors import OverreadError
from overread.core.instance import QuarantineReason
from overread.ingest.burned_in.identifiers import suspect_text
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.dicom import frame_count, read_dataset, untrusted
from overread.ingest.images.header import Header, read_header
from overread.ingest.images.pictures import is_picture, picture_header, render_picture
from overread.ingest.images.render import Picture, render
from overread.ingest.sources import Source


def peek(source: Source) -> Header:
    """An image's header, or `Excluded`. No pixel is decoded."""
    with untrusted(), source.open() as stream:
        if is_picture(source.location, stream):
            return picture_header(stream)
        return read_header(read_dataset(stream, lazily=True))


def read(source: Source, frame: Callable[[int], int]) -> tuple[Header, Picture]:
    """An image's header and a frame, or `Excluded`. `frame` chooses one, given their number."""
    with untrusted(), source.open() as stream:
        if is_picture(source.location, stream):
            frame(1)
            return picture_header(stream), render_picture(stream)
        return read_dicom(stream, frame)


def read_dicom(stream: BinaryIO, frame: Callable[[int], int]) -> tuple[Header, Picture]:
    with untrusted():
        dataset = read_dataset(stream)
        return read_header(dataset), render(dataset, frame(frame_count(dataset)))


def hold_for(header: Header, picture: Picture) -> QuarantineReason | None:
    """Why the image may show identifiers, if it may."""
    return header.hold or (QuarantineReason.TEXT if suspect_text(picture.image) else None)


def load(path: Path, frame: int = 0, *, show_held: bool = False) -> tuple[Header, Picture]:
    """One file's header and one of its frames, or `Excluded`."""

    def checked(frames: int) -> int:
        if frame >= frames:
            raise OverreadError(
                f"The file has no frame {frame + 1}.", remedy=f"Give --frame from 1 to {frames}."
            )
        return frame

    header, picture = read(Source(path), checked)
    if not show_held and hold_for(header, picture):
        raise Excluded(Reason.BURNED_IN)
    return header, picture
