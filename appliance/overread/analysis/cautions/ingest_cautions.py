"""The words for what ingest left out or guessed, which a command, the UI and a report share."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from overread.core.case_notes import CaseNote


class Wording(NamedTuple):
    """The words for one count.

    Attributes:
        counted: What is counted.
        effect: What follows for the figures. It is empty if they are not in doubt.
    """

    counted: str
    effect: str
    detail: str


_PREVIEW = "Compare one with your viewer, by `overread preview`."
_PATIENT_COLUMN = "Ingest a label sheet with a patient column."
_WITHOUT_A_CASE = Wording(
    "Studies left out for having no diagnostic image",
    "The figures say nothing of them.",
    "They hold only marked-up captures, rejected exposures, raw FOR PROCESSING images or "
    "bone-suppressed copies. Export the films that were read.",
)
_PARTIAL = Wording(
    "Studies that came from the PACS only in part",
    "A case may lack its best image or some slices, so a miss may not be the model's fault.",
    "An object is missing or damaged. Run the same `overread pull` again, and then audit.",
)
_NOTES = {
    CaseNote.TOSS_UP: Wording(
        "Cases picked by a toss-up",
        "A model may see a lateral or a poor exposure.",
        "Another image of the study states the same view, or neither states any. Name each "
        "file's view in the label sheet, or export only the image that was read.",
    ),
    CaseNote.COPY: Wording(
        "Cases that are secondary copies of another image",
        "Marks drawn on them would give the answer away.",
        "Look at some with `overread preview`, or export the originals.",
    ),
    CaseNote.RAW_OR_ALTERED: Wording(
        "Cases that are raw, bone-suppressed or subtracted images",
        "They are not what the radiologist read.",
        "Only a cohort made with --pick all takes them.",
    ),
    CaseNote.TURNED: Wording(
        "Cases stored mirrored or rotated, and turned upright",
        "",
        f"They follow their PatientOrientation, which a device can state wrongly. {_PREVIEW}",
    ),
    CaseNote.ORIENTATION_DOUBTFUL: Wording(
        "Cases that may be mirrored or rotated",
        "A wrong side may not be the model's fault.",
        f"They are shown as stored. {_PREVIEW}",
    ),
    CaseNote.SHUTTERED: Wording(
        "Cases shown behind their display shutter", "", "What lies outside it is hidden."
    ),
    CaseNote.SHUTTER_IGNORED: Wording(
        "Cases whose display shutter could not be applied",
        "",
        f"A model sees what the viewer may have hidden. {_PREVIEW}",
    ),
    CaseNote.MISSING_SLICES: Wording(
        "Volumes with missing or damaged slices",
        "A finding may lie in the gap.",
        "Export those series again, and ingest them into the same cohort.",
    ),
    CaseNote.REPEATED_POSITIONS: Wording(
        "Volumes whose series has several slices at one position",
        "A finding may show only in another phase or echo.",
        "The fullest phase was kept, or else the first.",
    ),
    CaseNote.MIXED_SERIES: Wording(
        "Volumes whose series mixes orientations or sizes",
        "A finding may show only in the slices that were left out.",
        "Only slices that are parallel and of one size were kept.",
    ),
    CaseNote.NOT_HOUNSFIELD: Wording(
        "CT volumes whose values are not stated to be Hounsfield units",
        "No window applies to them, so a finding of low contrast may not show.",
        "Each is shown from its lowest value to its highest.",
    ),
    CaseNote.PATIENT_TOLD_APART: Wording(
        "Cases whose patient ID is also someone else's",
        "",
        "The patients were told apart by issuer, name, birth date, sex, path or the label sheet.",
    ),
    CaseNote.PATIENT_FROM_PATH: Wording(
        "Cases whose patient was read from the file's path",
        "",
        "A patient column in the label sheet would take its place.",
    ),
    CaseNote.PATIENT_MERGED: Wording(
        "Cases whose patient may be several people",
        "Every interval rests on the count of patients.",
        f"People who share an ID and could not be told apart count as one. {_PATIENT_COLUMN}",
    ),
    CaseNote.PATIENT_UNSTATED: Wording(
        "Cases that name no patient, and count as one each",
        "If a person has several, intervals are too narrow.",
        _PATIENT_COLUMN,
    ),
}


def worded(
    notes: Mapping[str, int], without_a_case: int = 0, partial: int = 0
) -> Iterator[tuple[int, Wording]]:
    """Yield each count that a reader should know of, with its words."""
    if partial:
        yield partial, _PARTIAL
    if without_a_case:
        yield without_a_case, _WITHOUT_A_CASE
    for note, wording in _NOTES.items():
        # A single case with no patient is rightly counted as one.
        if notes.get(note, 0) > (1 if note is CaseNote.PATIENT_UNSTATED else 0):
            yield notes[note], wording


def warnings_about(
    notes: Mapping[str, int], without_a_case: int = 0, partial: int = 0
) -> list[str]:
    return [
        " ".join(filter(None, (f"{words.counted}: {count:,}.", words.effect, words.detail)))
        for count, words in worded(notes, without_a_case, partial)
    ]
