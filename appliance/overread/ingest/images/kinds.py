"""This module tells the image that a radiologist reads from its copies, captures and rejects."""

import re

import numpy as np
from PIL import Image
from pydicom import Dataset

from overread.core.instance import ImageKind
from overread.core.strips import strips_of
from overread.ingest.images.dicom import STORAGE_PATTERN, first_item, items, text
from overread.ingest.images.views import RADIOGRAPHS, UNSPECIFIED_MODALITIES, words_of

# PS3.4 B.5: digital radiographs, mammograms, intra-oral films, breast projections and IVOCT.
_FOR_PROCESSING = re.compile(rf"{STORAGE_PATTERN}(1\.[123]\.1|13\.1\.5|14\.2)")
_GREY_MODALITIES = {*RADIOGRAPHS, "CT", "MR"}

_REJECTED = re.compile(
    r"(?<!NOT )(?<!NO )\b(REJECT(ED)?|VERWORFEN|ABGELEHNT|FEHLAUFNAHME|REJETEE?|RECHAZAD[AO]"
    r"|REJEITAD[AO]|SCARTAT[AO]|RIFIUTAT[AO]|AFGEKEURD)\b"
)
_RESULTS = re.compile(
    r"(?<!NO )(?<!NOT )\b(HEAT ?MAPS?|SALIENCY|GRAD ?CAM|(?<!UN)ANNOTAT(ED|IONS?)|ANNOTIERT\w*"
    r"|MARKED ?UP|MARK ?UPS?|BOUNDING BOX\w*"
    r"|(AI|KI|IA|CAD[EX]?) (RESULT\w*|FINDINGS?|OUTPUT|OVERLAY|ANALYS\w+|REPORT|MARKS?|ERGEBNIS\w*"
    r"|BEFUND\w*))\b"
)
_KEY_IMAGE = re.compile(r"\b(KEY ?IMAGES?|IMAGES? CLES?|SCHLUE?SSELBILD\w*)\b")
# An anonymiser says that it has taken annotations away.
_CLEANED = re.compile(r"REMOV|REDACT|BLACK|BLANK|CLEAN|WITHOUT")
# These words can also describe an examination or a research export, so they are only hints.
_ALGORITHM = re.compile(
    r"\b(AI(?! (RECON|DENOIS))|CAD[EX]?|ARTIFICIAL INTELLIGENCE|DEEP LEARNING(?! RECON)"
    r"|COMPUTER (AIDED|ASSISTED)|NOT FOR (PRIMARY )?(DIAGNOS|INTERPRET)\w+)\b"
)
_CORONARY_DISEASE = re.compile(r"\b(KNOWN|HX|HISTORY|H O|R O|SUSPECTED)( OF)? CAD\b")
_HINTS = re.compile(
    r"\b(KI|IA|RESULT\w*|RISULTAT\w+|PROBABILIT\w+|SCORES?|ABNORMALIT\w+|MARKS|MARKINGS?"
    r"|ERGEBNIS\w*|FINDINGS?|BEFUND\w*|DETECT(ION|ED)\w?|PREDICTIONS?|INFERENCE|OVERLAYS?"
    r"|SEGMENTATION|TRIAGE)\b"
)
_PRODUCTS = re.compile(
    r"\b(LUNIT|ANNALISE|QURE|QXR|AIDOC|GLEAMER|BONEVIEW|CHESTVIEW|OXIPIT|MILVUE|AZMED|RAYVOLVE"
    r"|VUNO|INFERVISION|INFERREAD|RAD COMPANION|CRITICAL CARE SUITE|CLEARREAD (DETECT|CONFIRM)"
    r"|TRANSPARA|ICAD|MONAI|RIVERAIN|CAD TB|CHESTLINK|CHESTEYE|CAREBOT|DEEPTEK|DEEPNOID|ARTERYS"
    r"|ZEBRA MEDICAL|HARRISON AI|RADIOBOTICS|VIZ AI|RAPIDAI|BRAINOMIX|CONTEXTFLOW)\b"
)
_ALTERED = re.compile(
    r"\b((BONE|RIB|VESSEL)S? ?(SUPP|SUPP?R\w*|REMOV\w*|SUBTRACT\w*)|BONE ?(SUP|FREE|LESS)|BSI"
    r"|CLEARREAD|SOFTVIEW|KNOCHEN ?(UNTERDRUE?CK|SUPPRESS|SUBTRA)\w*"
    r"|SUPPRESSION (OSSEUSE|D OS|DES OS)"
    r"|SUPRESION OSEA|SOPPRESSIONE OSSEA|BOT ?(SUPPRESSIE|ONDERDRUKKING)"
    r"|(?<!SCATTER )(?<!GRID )(?<!NOISE )(?<!OFFSET )SUBTRACT(ION|ED)"
    r"|(SOFT ?TISSUE|BONE) (IMAGE|ONLY)|(WEICHTEIL|KNOCHEN)BILD)\b"
)
_TISSUE = re.compile(
    r"\b(SOFT( ?TISSUE)?(?! COPY)|BONES?(?! (SURVEY|SERIES|AGE)\b)|WEICHTEIL\w*|KNOCHEN)\b"
)
# Processing settings put letters between numbers, as in `MCF0.5AI0.6`, and so do hashes.
_BETWEEN_DIGITS = re.compile(r"(?<=\d)[A-Za-z]{1,3}(?=\d)")
# PS3.16 CID 7203: subtraction, and the weighting of two energies.
_ALTERING_CODES = {"113062", "113097"}
_SCREEN = re.compile(r"SCREEN ?(SAVE|SHOT|CAP)|DOSE ?(REPORT|INFO|SCREEN|SUMMARY)|PATIENT PROTOCOL")


def kind_of(dataset: Dataset, modality: str) -> ImageKind:
    """Return what an image is, by its header alone."""
    image_type = words_of(text(dataset, "ImageType"))
    label = f"{image_type} {words_of(text(dataset, 'SeriesDescription'))}"
    derivation, comments = (
        words_of(_BETWEEN_DIGITS.sub("", text(dataset, keyword)))
        for keyword in ("DerivationDescription", "ImageComments")
    )
    # C.7.6.1.1.2: a secondary image was made after the examination.
    is_secondary = _is_secondary_capture(dataset) or "SECONDARY" in image_type
    is_derived = "DERIVED" in image_type or bool(items(dataset, "SourceImageSequence"))
    is_copy = is_secondary or is_derived
    if not is_secondary:
        comments = _CORONARY_DISEASE.sub("", comments)
    remarks = " ".join(each for each in (derivation, comments) if not _CLEANED.search(each))

    if _is_test_object(dataset) or _REJECTED.search(f"{label} {comments}"):
        return ImageKind.REJECTED
    if _RESULTS.search(f"{label} {remarks}" if is_copy else label):
        return ImageKind.MARKED_UP
    is_film = modality in RADIOGRAPHS | UNSPECIFIED_MODALITIES
    if is_film and _is_altered(dataset, f"{label} {derivation}", is_copy=is_copy):
        return ImageKind.ALTERED
    makers = _makers(dataset)
    is_product = modality == "AI" or bool(_PRODUCTS.search(f"{label} {remarks} {makers}"))
    is_drawable = is_secondary or (is_derived and is_film)
    if is_product and is_copy:
        return ImageKind.MARKED_UP
    if is_product and is_film:
        return ImageKind.MAYBE_MARKED_UP
    if is_drawable and (
        _HINTS.search(label)
        or _KEY_IMAGE.search(f"{label} {remarks}")
        or _ALGORITHM.search(f"{label} {remarks} {makers}")
        or (is_secondary and _is_signed_by_an_algorithm(dataset))
    ):
        return ImageKind.MAYBE_MARKED_UP
    if text(dataset, "PresentationIntentType").upper() == "FOR PROCESSING" or (
        _FOR_PROCESSING.fullmatch(text(dataset, "SOPClassUID"))
    ):
        return ImageKind.FOR_PROCESSING
    if is_screen_capture(dataset, modality):
        # Any other capture is held, so that someone looks at it first.
        is_cleared = text(dataset, "BurnedInAnnotation").upper() == "NO"
        return ImageKind.MARKED_UP if is_cleared and _SCREEN.search(label) else ImageKind.CAPTURE
    if "LOCALIZER" in image_type:
        return ImageKind.LOCALIZER
    # A scanner's reformats and projections are secondary too, and are read like any other series.
    if is_secondary and (is_film or _is_secondary_capture(dataset)):
        return ImageKind.SECONDARY
    return ImageKind.DERIVED if is_copy else ImageKind.ORIGINAL


def is_screen_capture(dataset: Dataset, modality: str) -> bool:
    """Return whether this is a screen capture or a scanned page.

    The Secondary Capture class alone says little, since plain films come that way too.
    """
    if _SCREEN.search(
        words_of(f"{text(dataset, 'ImageType')} {text(dataset, 'SeriesDescription')}")
    ):
        return True
    video_or_paper = text(dataset, "ConversionType").upper() in ("DV", "SD")
    return _is_secondary_capture(dataset) and (video_or_paper or modality == "DOC")


def has_colour_marks(dataset: Dataset, image: Image.Image) -> bool:
    """Return whether colour has been drawn on what was a grey radiograph or slice."""
    modality = text(dataset, "Modality").upper()
    is_capture = _is_secondary_capture(dataset)
    is_grey = modality in RADIOGRAPHS or (is_capture and modality in _GREY_MODALITIES)
    is_unknown = is_capture and modality in ("OT", "SC", "AI")
    is_scanned_film = text(dataset, "ConversionType").upper() == "DF"
    if image.mode != "RGB" or is_scanned_film or not (is_grey or is_unknown):
        return False
    coloured, greys, size = 0, np.zeros(256, int), image.width * image.height
    for strip in strips_of(image):
        chroma = np.ptp(strip, axis=2)
        coloured += int((chroma > 64).sum())
        greys += np.bincount(strip[..., 1][chroma <= 2], minlength=256)
    if coloured / size < 1e-4:
        return False
    if is_grey or text(dataset, "BodyPartExamined").upper() in ("CHEST", "THORAX", "LUNG"):
        return True
    # A photograph is in colour throughout, and a chart has few greys.
    return bool(greys[9:].sum() > size / 3 and np.count_nonzero(greys) >= 32)


def _is_secondary_capture(dataset: Dataset) -> bool:
    return bool(re.fullmatch(rf"{STORAGE_PATTERN}7(\.\d)?", text(dataset, "SOPClassUID")))


def _is_test_object(dataset: Dataset) -> bool:
    """Return whether the image shows a phantom, and no patient (PS3.3 C.7.1.1, C.7.6.1)."""
    flags = ("QualityControlImage", "QualityControlSubject")
    return any(text(dataset, flag).upper() == "YES" for flag in flags)


def _is_altered(dataset: Dataset, words: str, *, is_copy: bool) -> bool:
    codes = {text(code, "CodeValue") for code in items(dataset, "DerivationCodeSequence")}
    if codes & _ALTERING_CODES or _ALTERED.search(words):
        return True
    # A film of the soft tissues of the neck is an examination of its own.
    is_chest = re.search(r"CHEST|THORAX", f"{text(dataset, 'BodyPartExamined').upper()} {words}")
    return bool(_TISSUE.search(words) and is_copy and (is_chest or "DUAL" in words))


def _makers(dataset: Dataset) -> str:
    """Return the words that name the equipment, and its makers."""
    equipment = [dataset, *items(dataset, "ContributingEquipmentSequence")]
    keys = ("Manufacturer", "ManufacturerModelName", "SecondaryCaptureDeviceManufacturer")
    return words_of(" ".join(text(each, key) for each in equipment for key in keys))


def _is_signed_by_an_algorithm(dataset: Dataset) -> bool:
    """Return whether an algorithm is among the contributing equipment (PS3.3 C.12.1)."""
    equipment = items(dataset, "ContributingEquipmentSequence")
    purposes = (first_item(each, "PurposeOfReferenceCodeSequence") for each in equipment)
    return any(text(purpose, "CodeMeaning") == "Processing Algorithm" for purpose in purposes)
