"""One frame's stored values. Colour comes back as RGB, or as palette indices."""

from typing import Any

import imagecodecs
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels.processing import convert_color_space
from pydicom.pixels.utils import get_expected_length, pixel_array

from overread.studies.dicom import frame_count, text
from overread.studies.exclusion import Excluded, Reason

MAX_PIXELS = 100_000_000

_PROGRESSIVE_JPEG = "1.2.840.10008.1.2.4.55"
_END_OF_IMAGE = b"\xff\xd9"


def decode(dataset: Dataset, frame: int) -> NDArray[Any]:
    shape = (dataset.Rows, dataset.Columns)
    if shape[0] * shape[1] > MAX_PIXELS:
        raise Excluded(Reason.TOO_LARGE)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.UncompressedTransferSyntaxes:
        if len(dataset.PixelData or b"") < get_expected_length(dataset):
            raise Excluded(Reason.TRUNCATED)
        pixels = pixel_array(dataset, index=frame)
    elif syntax == uid.RLELossless:
        pixels = pixel_array(dataset, index=frame, decoding_plugin="pydicom")
    else:
        pixels = _decompress(dataset, frame, syntax)
    if pixels.shape != (shape if dataset.get("SamplesPerPixel", 1) == 1 else (*shape, 3)):
        raise Excluded(Reason.UNDECODABLE)
    return pixels


def _decompress(dataset: Dataset, frame: int, syntax: str) -> NDArray[Any]:
    jpeg = syntax in uid.JPEGTransferSyntaxes or syntax == _PROGRESSIVE_JPEG
    if not (jpeg or syntax in uid.JPEGLSTransferSyntaxes + uid.JPEG2000TransferSyntaxes):
        raise Excluded(Reason.UNSUPPORTED_SYNTAX)
    stream = get_frame(dataset.PixelData, frame, number_of_frames=frame_count(dataset))
    # The decoders would fill the missing half of a picture with grey, and say nothing.
    if _END_OF_IMAGE not in stream.rstrip(b"\0")[-16:]:
        raise Excluded(Reason.TRUNCATED)

    photometric = text(dataset, "PhotometricInterpretation").upper()
    pixels: NDArray[Any]
    if jpeg:
        # The header decides the colour space (PS3.5 8.2.1), so the decoder must convert nothing.
        space = {"RGB": "RGB", "YBR": "YCbCr"}.get(photometric[:3])
        pixels = imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(stream)
    else:
        pixels = imagecodecs.jpeg2k_decode(stream)  # htj2k_decode wraps lossy values around
    if pixels.shape == (3, dataset.Rows, dataset.Columns) != (dataset.Rows, dataset.Columns, 3):
        pixels = pixels.transpose(1, 2, 0)
    if photometric.startswith("YBR_FULL"):
        pixels = convert_color_space(pixels, "YBR_FULL", "RGB")
    return pixels
