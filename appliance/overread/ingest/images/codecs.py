"""This module decodes one frame's stored values. Colour comes back as RGB or palette indices."""

import struct
from typing import Any

import imagecodecs
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels.processing import convert_color_space
from pydicom.pixels.utils import get_expected_length, pixel_array

from overread.core.strips import by_strips
from overread.ingest import limits
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.dicom import frame_count, text

_JPEG = (*uid.JPEGTransferSyntaxes, "1.2.840.10008.1.2.4.55")  # the last is progressive
_END_OF_IMAGE = b"\xff\xd9"
_JPEG_2000_SIZE = b"\xff\x4f\xff\x51"
_START_OF_FRAME = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}


def can_decode(syntax: str) -> bool:
    plain = (*uid.UncompressedTransferSyntaxes, uid.RLELossless)
    return syntax in (*plain, *_JPEG, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def decode(dataset: Dataset, frame: int) -> NDArray[Any]:
    shape = (dataset.Rows, dataset.Columns)
    if shape[0] * shape[1] > limits.PIXELS:
        raise Excluded(Reason.TOO_LARGE)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.UncompressedTransferSyntaxes:
        if len(dataset.PixelData or b"") < get_expected_length(dataset):
            raise Excluded(Reason.TRUNCATED)
        pixels = _unpacked(dataset, frame, "")
    elif syntax == uid.RLELossless:
        pixels = _unpacked(dataset, frame, "pydicom")
    else:
        pixels = _decompress(dataset, frame, syntax)
    if pixels.shape != (shape if dataset.get("SamplesPerPixel", 1) == 1 else (*shape, 3)):
        raise Excluded(Reason.UNDECODABLE)
    return pixels


def _unpacked(dataset: Dataset, frame: int, plugin: str) -> NDArray[Any]:
    """Let pydicom decode it, but not convert its colours, which it would do all at once."""
    pixels = pixel_array(dataset, index=frame, decoding_plugin=plugin, raw=True)
    is_ybr = dataset.get("PhotometricInterpretation") in ("YBR_FULL", "YBR_FULL_422")
    return _as_rgb(pixels) if is_ybr else pixels


def _as_rgb(pixels: NDArray[Any]) -> NDArray[Any]:
    return by_strips(lambda strip: convert_color_space(strip, "YBR_FULL", "RGB"), pixels)


def _decompress(dataset: Dataset, frame: int, syntax: str) -> NDArray[Any]:
    if not can_decode(syntax):
        raise Excluded(Reason.UNSUPPORTED_SYNTAX)
    stream = get_frame(dataset.PixelData, frame, number_of_frames=frame_count(dataset))
    # The decoders would fill the missing half of a picture with grey, and say nothing.
    if _END_OF_IMAGE not in stream.rstrip(b"\0")[-16:]:
        raise Excluded(Reason.TRUNCATED)
    # They size their buffers by the stream, whatever the header says.
    rows, columns, samples = _stream_shape(stream)
    if rows * columns > limits.PIXELS or samples > 4:
        raise Excluded(Reason.TOO_LARGE)

    photometric = text(dataset, "PhotometricInterpretation").upper()
    pixels: NDArray[Any]
    if syntax in _JPEG:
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
        pixels = _as_rgb(pixels)
    # A signed stream can be narrower than the header's words, and must keep its sign in them.
    return pixels.astype("i2") if pixels.dtype == "i1" else pixels


def _stream_shape(stream: bytes) -> tuple[int, ...]:
    """Return rows, columns and samples, from the frame header (T.81 B.2.2) or SIZ (T.800 A.5.1)."""
    if not stream.startswith(b"\xff\xd8"):
        at = stream.index(_JPEG_2000_SIZE) + 8
        right, bottom, left, top, samples = struct.unpack_from(">4I16xH", stream, at)
        return bottom - top, right - left, samples
    at = 2
    while (marker := stream[(at := stream.index(0xFF, at) + 1)]) not in _START_OF_FRAME:
        if marker != 0xFF:
            at += 1 + int.from_bytes(stream[at + 1 : at + 3])
    return struct.unpack_from(">HHB", stream, at + 4)
