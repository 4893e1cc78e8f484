"""This module renders one file as a model would be shown it."""

from pathlib import Path

from overread.core.case_notes import CaseNote
from overread.core.errors import OverreadError
from overread.core.files import write_private
from overread.ingest import scan
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.render import Picture

NOTES = {
    CaseNote.TURNED: "The image is stored mirrored or rotated, and is shown the standard way.",
    CaseNote.SHUTTERED: "What lies outside the file's display shutter is hidden.",
    CaseNote.ORIENTATION_DOUBTFUL: "The image may be mirrored or rotated. It is shown as stored.",
    CaseNote.SHUTTER_IGNORED: "The file's display shutter is faulty, and was not applied.",
}


def preview(file: Path, out: Path, *, frame: int = 1, show_held: bool = False) -> Picture:
    """Write the render as a PNG with no metadata. `frame` counts from 1."""
    if out.exists() and out.samefile(file):
        raise OverreadError("--out names the file itself.", remedy="Give another path.")
    try:
        _, picture = scan.load(file, frame - 1, show_held=show_held)
    except Excluded as exclusion:
        reason = exclusion.reason
        raise OverreadError(
            f"Ingest would leave this file out: {reason.meaning} ({reason}).",
            remedy="Add --show-held to see it all the same."
            if reason in (Reason.BURNED_IN, Reason.MARKED_UP, Reason.REJECTED)
            else "Export the image from the PACS again, or choose another file.",
        ) from None
    write_png(picture, out)
    return picture


def write_png(picture: Picture, out: Path) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    write_private(out, picture.png())
