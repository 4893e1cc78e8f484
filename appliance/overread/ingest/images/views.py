"""This module reads a radiograph's view from its codes, its orientation or its descriptions."""

import re
import unicodedata

from pydicom import Dataset

from overread.core.study import FRONTAL, LATERAL
from overread.ingest.images.dicom import first_item, text

VIEWS = {
    *(*FRONTAL, *LATERAL, "RLD", "LLD", "DECUBITUS", "RLO", "LLO", "OBLIQUE"),
    *("CC", "MLO", "ML", "LM"),
}
RADIOGRAPHS = {"CR", "DX", "MG", "IO", "PX", "RG"}
UNSPECIFIED_MODALITIES = {"", "OT", "SC"}

# PS3.16 CID 4010 and CID 4014: SNOMED CT's codes, and then the SRT codes that they replaced.
_CODES = {
    "PA": "272479007 R-40888 R-10214",
    "AP": "399348003 R-10206",
    "FRONTAL": "399033003 R-10202",
    "LATERAL": "399067008 R-102CD",
    "LL": "399173006 R-10236",
    "RL": "399198007 R-10232",
    "CC": "399162004 R-10242",
    "MLO": "399368009 R-10226",
    "ML": "399260004 R-10224",
    "LM": "399352003 R-10228",
    "OBLIQUE": "399182000 399312000 399059000 399160007 260427002 260426006 399135007 399356000 "
    "399006002 399038007 399184004 399236003 R-102C1 R-10208 R-10216 R-10204 R-40783 R-40782 "
    "R-10220 R-40985 R-10212 R-10210 R-10238 R-10234",
}
_BY_CODE = {code: view for view, codes in _CODES.items() for code in codes.split()}

_WORDS = {
    view: re.compile(rf"\b({pattern})\b")
    for view, pattern in {
        "PA": r"P ?A|POSTERO ?ANTERI\w+|POSTERIOR ANTERIOR|DORSO ?VENTRAL\w*",
        "AP": r"A ?P|ANTERO ?POSTERI\w+|ANTERIOR POSTERIOR|VENTRO ?DORSAL\w*",
        # French "face" follows the body part, and English "face" is one.
        "FRONTAL": r"FRONTAA?L\w?|FRENTE|(THORAX|POUMONS?|PULMONAIRE|THORACIQUE|DE|EN) FACE"
        r"|\u041f\u0420\u042f\u041c\w+",
        "LATERAL": r"[LR]?LAT|LATERAA?L\w{0,2}|LATERO ?LATERAL\w?|L ?L|SEITL\w*|SEIT(E|ENBILD)?"
        r"|P[RE][OR]FIL[OE]?|ZIJ(DELINGS|WAARTS)\w?|DWARS|SIDA|SIDO(BILD)?|SIDEBIL\w+|SIVU\w*"
        r"|BOCZN\w+|BOK|BOCN\w+|OLDAL\w*|YAN|\u0411\u041e\u041a\u041e\u0412\w+",
    }.items()
}
# Chinese, Japanese and Korean put no spaces around these. The last of FRONTAL is "frontal and
# lateral", which ends in the word for lateral.
_UNSPACED = {
    "FRONTAL": re.compile("\u6b63[\u9762\u4f4d]|\uc815\uba74|\u6b63[\u5074\u4fa7]"),
    "LATERAL": re.compile("[\u5074\u4fa7][\u9762\u4f4d]|\uce21\uba74"),
}
_OBLIQUE = re.compile(r"\b(OBL|OBLI[QCK]\w*|SCHRAE?G\w*|SCHUIN\w?|SKOSN\w+|[LR][AP]O)\b")
_MAMMOGRAM = re.compile(r"\b[LR]?(CC|MLO|ML|LM)\b")
_DESCRIPTIONS = ("AcquisitionDeviceProcessingDescription", "ImageComments", "ProtocolName")


def words_of(written: str) -> str:
    """Return text as capitals with no accents, digits or punctuation: `p.a.` gives `P A`."""
    letters = unicodedata.normalize("NFKD", written.upper())
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W\d_]+", bare))


def view_in(written: str) -> str:
    """Return the one view that a text names, or an empty string if it names none or several."""
    if written.upper() in VIEWS:
        return written.upper()
    # Without its ring, the Nordic word for "on" would read as PA.
    words = words_of(written.upper().replace("P\u00c5", " "))
    words = re.sub(r"\b(CHEST|THORAX|CXR)(?=PA\b|AP\b|LAT)", r"\1 ", words)
    named = {view for view, pattern in _WORDS.items() if pattern.search(words)}
    named |= {view for view, pattern in _UNSPACED.items() if pattern.search(written)}
    if named & {"PA", "AP"}:
        named.discard("FRONTAL")
    if _OBLIQUE.search(words):
        return "" if named else "OBLIQUE"
    if "DECUB" in words and "LATERAL" in named:
        return "DECUBITUS"
    if named == {"PA", "AP"}:
        return "FRONTAL"
    return named.pop() if len(named) == 1 else ""


def _coded_view(dataset: Dataset) -> str:
    """Return the view in ViewPosition, or else in ViewCodeSequence (PS3.3 C.8.11.5)."""
    if (stated := text(dataset, "ViewPosition").upper()) in VIEWS:
        return stated
    return _BY_CODE.get(text(first_item(dataset, "ViewCodeSequence"), "CodeValue").upper(), "")


def read_view(dataset: Dataset, modality: str) -> str:
    """Return an image's view, or an empty string if its header does not tell."""
    if coded := _coded_view(dataset):
        return coded
    if modality not in RADIOGRAPHS | UNSPECIFIED_MODALITIES:
        return ""
    own = [
        text(dataset, "ViewPosition"),
        text(first_item(dataset, "ViewCodeSequence"), "CodeMeaning"),
        text(dataset, "SeriesDescription"),
    ]
    if modality == "MG":
        found = (set(_MAMMOGRAM.findall(words_of(said))) for said in own)
        return next((str(views.pop()) for views in found if len(views) == 1), "")
    plane = plane_of(dataset) if modality in ("CR", "DX", "RG") else ""
    if described := next(filter(None, map(view_in, own)), ""):
        # A description can be the whole examination's, while the orientation is this image's.
        return plane if plane == "LATERAL" and described in FRONTAL else described
    others = (view_in(text(dataset, keyword)) for keyword in _DESCRIPTIONS)
    return plane or next(filter(None, others), "")


def directions(dataset: Dataset) -> tuple[str, str]:
    """Return the patient's directions at the picture's right and bottom (PS3.3 C.7.6.1.1.1).

    Both are empty unless they are a biped's, and lie on two different axes.
    """
    rows, _, columns = text(dataset, "PatientOrientation").upper().partition("\\")
    right, down = rows.strip()[:1], columns.strip()[:1]
    axes = [axis for axis in ("LR", "AP", "HF") if {right, down} & set(axis)]
    is_biped = text(dataset, "AnatomicalOrientationType").upper() != "QUADRUPED"
    return (right, down) if len(axes) == 2 and is_biped else ("", "")


def plane_of(dataset: Dataset) -> str:
    """Return `FRONTAL` or `LATERAL` by the two axes of the patient that the picture spans."""
    spanned = set(directions(dataset))
    if not spanned & {"H", "F"}:
        return ""
    return "FRONTAL" if spanned & {"L", "R"} else "LATERAL"
