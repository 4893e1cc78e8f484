"""This module lists the reasons why a file does not become a case."""

from pydicom import Dataset

from overread.core.explained import Explained


class Reason(Explained):
    """A reason to leave a file out. Its value appears in JSON, and its `meaning` in text."""

    UNREADABLE = "unreadable", "it could not be opened"
    NOT_DICOM = "not_dicom", "it is not DICOM"
    MISSING = "missing", "the disc's index lists it, but it is not there"
    CLOSED_ARCHIVE = "closed_archive", "it has a password, a rare compression or a ZIP within a ZIP"
    STRAY_PICTURE = "stray_picture", "it is a PNG or JPEG among DICOM, and no row names it"
    FILTERED = "filtered", "it is of another modality, view, body part or month"
    OTHER_SPLIT = "other_split", "no question of the chosen split is about it"
    NOT_PICKED = "not_picked", "another image of its study is the case"
    MARKED_UP = "marked_up", "it is a capture with results or annotations, which may be the answer"
    REJECTED = "rejected", "it is a rejected exposure or a quality control image"
    FOR_PROCESSING = "for_processing", "it is a raw image, which no radiologist reads"
    ALTERED_COPY = "altered_copy", "it is a bone-suppressed or subtracted copy"
    DICOMDIR = "dicomdir", "it is a disc's index"
    NOT_AN_IMAGE = "not_an_image", "it is not a picture of a patient"
    TRUNCATED = "truncated", "it ends early"
    UNSUPPORTED_SYNTAX = "unsupported_transfer_syntax", "its compression is not supported"
    UNDECODABLE = "undecodable", "its header or pixel data is damaged"
    TOO_LARGE = "too_large", "it is past a size limit"
    BLANK = "blank_image", "all its pixels are the same"
    BURNED_IN = "burned_in", "it may show identifiers in its pixels"
    DUPLICATE = "duplicate", "the cohort has the same picture already"
    UID_CONFLICT = "uid_conflict", "a different picture has its SOP Instance UID"


UNDIAGNOSTIC = (Reason.MARKED_UP, Reason.REJECTED, Reason.FOR_PROCESSING, Reason.ALTERED_COPY)
"""The reasons that say that a sound image is not the one that a radiologist reads."""


class Excluded(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.meaning)
        self.reason = reason


class RejectionNote(Excluded):
    """A file is no image, but withdraws the images with these SOP Instance UIDs."""

    def __init__(self, uids: set[str]) -> None:
        super().__init__(Reason.NOT_AN_IMAGE)
        self.uids = uids


class StructuredReport(Excluded):
    """A file is no image, but a Structured Report, which may be a radiologist's."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(Reason.NOT_AN_IMAGE)
        self.dataset = dataset
