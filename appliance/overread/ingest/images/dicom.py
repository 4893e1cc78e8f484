"""This module recognises DICOM by its content, and tolerates values that break the standard."""

import logging
import math
import re
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import pydicom
from pydicom import Dataset, filereader, uid
from pydicom.multival import MultiValue

from overread.core.errors import OverreadError
from overread.ingest import limits
from overread.ingest.exclusion import Excluded, Reason, RejectionNote, StructuredReport

# pydicom quotes the values that it dislikes, and those can be names.
logging.getLogger("pydicom").propagate = False
warnings.filterwarnings("ignore", module="pydicom")

_STORAGE = "1.2.840.10008.5.1.4.1.1."
STORAGE_PATTERN = re.escape(_STORAGE)
# Parametric maps, segmentations and RT objects can have Pixel Data, yet show no patient.
_NOT_PICTURES = {"9", "11", "30", "66", "67", "88", "104", "481"}
# PS3.16 CID 7010: rejected for quality, for patient safety, or for the wrong worklist entry.
_REJECTIONS = {"113001", "113037", "113038"}
_BARE_SYNTAX = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


@contextmanager
def untrusted() -> Iterator[None]:
    """Turn whatever a damaged file makes a library raise into `Excluded`, without its message."""
    try:
        yield
    except (Excluded, OverreadError):
        raise
    except MemoryError:
        raise Excluded(Reason.TOO_LARGE) from None
    except (EOFError, struct.error):
        raise Excluded(Reason.TRUNCATED) from None
    except Exception:
        raise Excluded(Reason.UNDECODABLE) from None


def read_dataset(stream: BinaryIO, *, lazily: bool = False) -> Dataset:
    """Return an image's data set, or raise `Excluded`. With `lazily`, only its header is usable."""
    dataset = _parsed(stream, lazily)
    kind = _kind(dataset)
    if kind == uid.MediaStorageDirectoryStorage:
        raise Excluded(Reason.DICOMDIR)
    title = text(first_item(dataset, "ConceptNameCodeSequence"), "CodeValue")
    if kind == uid.KeyObjectSelectionDocumentStorage and title in _REJECTIONS:
        raise RejectionNote(_selected(dataset))
    if kind.startswith(f"{_STORAGE}88.") and kind != uid.KeyObjectSelectionDocumentStorage:
        raise StructuredReport(dataset)
    if kind.removeprefix(_STORAGE).split(".")[0] in _NOT_PICTURES:
        raise Excluded(Reason.NOT_AN_IMAGE)
    if "PixelData" not in dataset:
        # A compressed file that was cut short loads with no elements at all.
        cut = not kind or "Image Storage" in uid.UID(kind).name
        raise Excluded(Reason.TRUNCATED if cut else Reason.NOT_AN_IMAGE)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = _BARE_SYNTAX[bool(implicit), bool(little)]
    return dataset


def read_any_dataset(stream: BinaryIO) -> Dataset:
    """Return the header of an object of any kind, image or not, or raise `Excluded`."""
    dataset = _parsed(stream, lazily=True)
    if not dataset:  # a compressed file that was cut short loads with no elements at all
        raise Excluded(Reason.TRUNCATED)
    return dataset


def indexed_files(stream: BinaryIO) -> list[str]:
    """Return the paths that a DICOMDIR lists (PS3.3 F.3), or raise `Excluded`."""
    dataset = _parsed(stream, lazily=True)
    if _kind(dataset) != uid.MediaStorageDirectoryStorage:
        raise Excluded(Reason.NOT_DICOM)
    names = (text(record, "ReferencedFileID") for record in dataset.DirectoryRecordSequence)
    return [name.replace("\\", "/") for name in names if name]


def _selected(note: Dataset) -> set[str]:
    """Return the UIDs that a key object selection lists (PS3.3 C.17.6.2, PS3.16 TID 2010)."""
    studies = items(note, "CurrentRequestedProcedureEvidenceSequence")
    series = [each for study in studies for each in items(study, "ReferencedSeriesSequence")]
    lists = (*series, *items(note, "ContentSequence"))
    images = (image for each in lists for image in items(each, "ReferencedSOPSequence"))
    return {text(image, "ReferencedSOPInstanceUID") for image in images} - {""}


def _kind(dataset: Dataset) -> str:
    return text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID")


def _parsed(stream: BinaryIO, lazily: bool) -> Dataset:
    start = stream.read(132)
    stream.seek(0)
    marked = start[128:] == b"DICM"
    # With no preamble, a data set opens with group 0002 or 0008.
    if not marked and start[:2] not in (b"\x02\x00", b"\x08\x00", b"\x00\x08"):
        raise Excluded(Reason.NOT_DICOM)
    try:
        _check_inflation(stream)
        dataset = pydicom.dcmread(stream, force=True, defer_size=limits.MIB if lazily else None)
    except OSError:  # pydicom's word for a file that ends inside a sequence
        raise Excluded(Reason.TRUNCATED if marked else Reason.NOT_DICOM) from None
    if not marked and "SOPClassUID" not in dataset:
        raise Excluded(Reason.NOT_DICOM)
    return dataset


def _check_inflation(stream: BinaryIO) -> None:
    """Refuse a deflated data set that is too large, which pydicom would inflate whole."""
    filereader.read_preamble(stream, force=True)
    meta = filereader.read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    if text(meta, "TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        packed = stream.read()
        inflater, rest, size = zlib.decompressobj(-zlib.MAX_WBITS), packed, 0
        while not inflater.eof and (block := inflater.decompress(rest, 16 * limits.MIB)):
            rest, size = inflater.unconsumed_tail, size + len(block)
            if size > limits.FILE_BYTES or limits.is_bomb(len(packed), size):
                raise Excluded(Reason.TOO_LARGE)
        if not inflater.eof:
            raise Excluded(Reason.TRUNCATED)
    stream.seek(0)


def text(dataset: Dataset, keyword: str) -> str:
    """Return a value without its padding, or an empty string if it is absent or unreadable."""
    try:
        value = dataset.get(keyword)
    except (ValueError, LookupError):
        return ""
    if isinstance(value, MultiValue):
        value = "\\".join(map(str, value))
    return "" if value is None else str(value).strip(" \0")


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """Return a sequence's items, or none if it is absent or unreadable."""
    try:
        value = dataset.get(keyword)
    except (ValueError, LookupError, OSError, EOFError, struct.error):
        return []
    return list(value) if isinstance(value, pydicom.Sequence) else []


def first_item(dataset: Dataset, keyword: str) -> Dataset:
    """Return a sequence's first item, or an empty data set."""
    return (items(dataset, keyword) or [Dataset()])[0]


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """Return an attribute's decimal values, or none if it is unreadable. A comma is a point."""
    element = dataset.get_item(keyword) if keyword in dataset else None
    value: object = element.value if element is not None else None
    written = value.decode("latin-1") if isinstance(value, bytes) else text(dataset, keyword)
    try:
        found = [float(part.strip(" \0").replace(",", ".")) for part in written.split("\\")]
    except ValueError:
        return []
    return found if all(map(math.isfinite, found)) else []


def frame_count(dataset: Dataset) -> int:
    frames = max(int((numbers(dataset, "NumberOfFrames") or [1])[0]), 1)
    if frames > limits.FRAMES:
        raise Excluded(Reason.TOO_LARGE)
    return frames


def for_frame(dataset: Dataset, frame: int, macro: str) -> Dataset:
    """Return the data set that holds a frame's attributes (PS3.3 C.7.6.16).

    That is its own functional group, or else the shared one, or else the top level.
    """
    frames = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    own = [frames[frame]] if frame < len(frames) else []
    for group in (*own, *(dataset.get("SharedFunctionalGroupsSequence") or ())):
        if found := group.get(macro):
            item: Dataset = found[0]
            return item
    return dataset
