"""This module chooses the presentation contexts that a C-GET offers for the archive's objects.

An association has room for 128, and each carries one SOP class in one transfer syntax. So the usual
ones are offered first, and others only for a study that did not come whole.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from pydicom import uid
from pynetdicom import AllStoragePresentationContexts

from overread.ingest.receiver import transfer_syntaxes

Offer: TypeAlias = tuple[tuple[str, tuple[str, ...]], ...]
"""Each context's SOP class, and the transfer syntaxes among which the archive chooses."""

_ROOM = 126  # C-FIND and C-GET take the other two
_UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_USUAL_SYNTAXES = (
    *(uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless),
    *(uid.JPEG2000, uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit),
)
_USUAL_IMAGES = (
    *(uid.ComputedRadiographyImageStorage, uid.DigitalXRayImageStorageForPresentation),
    *(uid.CTImageStorage, uid.MRImageStorage, uid.SecondaryCaptureImageStorage),
    *(uid.DigitalMammographyXRayImageStorageForPresentation, uid.UltrasoundImageStorage),
    uid.DigitalXRayImageStorageForProcessing,
)
_USUAL_OTHERS = (
    *(uid.EnhancedCTImageStorage, uid.EnhancedMRImageStorage),
    *(uid.BasicTextSRStorage, uid.EnhancedSRStorage, uid.ComprehensiveSRStorage),
    *(uid.XRayRadiationDoseSRStorage, uid.KeyObjectSelectionDocumentStorage),
    *(uid.GrayscaleSoftcopyPresentationStateStorage, uid.EncapsulatedPDFStorage),
)


def _singly(classes: Sequence[str], syntaxes: Sequence[str]) -> Offer:
    """Give each compression a context of its own, so that an object can come as it is stored."""
    choices = (_UNCOMPRESSED, *((each,) for each in syntaxes if each not in _UNCOMPRESSED))
    return tuple((sop_class, choice) for sop_class in classes for choice in choices)


USUAL: Offer = _singly(_USUAL_IMAGES, _USUAL_SYNTAXES) + _singly(_USUAL_OTHERS, ())


def offers_for(stated: Sequence[str]) -> Iterator[Offer]:
    """Yield the offers to try in turn, for a study whose index lists these SOP classes, or none."""
    syntaxes = transfer_syntaxes()
    stated = [each for each in stated if uid.UID(each).is_valid]
    if {*stated} <= {*_USUAL_IMAGES, *_USUAL_OTHERS}:
        yield USUAL
    if stated:
        contexts = _singly(stated, syntaxes)
    else:
        classes = (str(each.abstract_syntax) for each in AllStoragePresentationContexts)
        contexts = tuple((sop_class, tuple(syntaxes)) for sop_class in classes)
    for start in range(0, len(contexts), _ROOM):
        yield contexts[start : start + _ROOM]
