"""What ingest had to guess about a case, or did to it."""

from enum import StrEnum


class CaseNote(StrEnum):
    """A note on a case. `docs/data.md` says when each is made."""

    TOSS_UP = "toss_up"
    COPY = "copy"
    RAW_OR_ALTERED = "raw_or_altered"
    TURNED = "turned"
    ORIENTATION_DOUBTFUL = "orientation_doubtful"
    SHUTTERED = "shuttered"
    SHUTTER_IGNORED = "shutter_ignored"
    PATIENT_TOLD_APART = "patient_told_apart"
    PATIENT_FROM_PATH = "patient_from_path"
    PATIENT_MERGED = "patient_merged"
    PATIENT_UNSTATED = "patient_unstated"
    MISSING_SLICES = "missing_slices"
    REPEATED_POSITIONS = "repeated_positions"
    MIXED_SERIES = "mixed_series"
    NOT_HOUNSFIELD = "not_hounsfield"


# Each step of an ingest replaces its own notes, and leaves the others.
PICK_NOTES = (CaseNote.TOSS_UP, CaseNote.COPY, CaseNote.RAW_OR_ALTERED)
DISPLAY_NOTES = (
    CaseNote.TURNED,
    CaseNote.ORIENTATION_DOUBTFUL,
    CaseNote.SHUTTERED,
    CaseNote.SHUTTER_IGNORED,
)
VOLUME_NOTES = (
    CaseNote.MISSING_SLICES,
    CaseNote.REPEATED_POSITIONS,
    CaseNote.MIXED_SERIES,
    CaseNote.NOT_HOUNSFIELD,
)
PATIENT_NOTES = (
    CaseNote.PATIENT_TOLD_APART,
    CaseNote.PATIENT_FROM_PATH,
    CaseNote.PATIENT_MERGED,
    CaseNote.PATIENT_UNSTATED,
)
