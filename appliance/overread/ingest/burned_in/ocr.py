"""This module reads one line of writing, with the PaddleOCR recogniser that RapidOCR ships."""

from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
from PIL import Image

from overread.core import onnx_runtime
from overread.ingest.burned_in.lettering import Box

_MODEL = "rapidocr/models/PP-OCRv6_rec_small.onnx"
_HEIGHT, _LONGEST = 48, 3200
_SURE = 0.8


def read(image: Image.Image, box: Box) -> str | None:
    """Return the line's text, or None if it is illegible or no model runtime is installed."""
    if (loaded := _recogniser()) is None:
        return None
    session, alphabet = loaded
    margin = box.bottom - box.top
    around = box.left - margin, box.top - margin // 3, box.right + margin, box.bottom + margin // 3
    line = image.crop(around).convert("RGB")
    width = min(max(round(line.width * _HEIGHT / line.height), _HEIGHT), _LONGEST)
    pixels = np.asarray(line.resize((width, _HEIGHT)), np.float32).transpose(2, 0, 1) / 127.5 - 1
    [[steps]] = session.run(None, {session.get_inputs()[0].name: pixels[None]})
    # CTC: a character is a run of steps, and class 0 parts two runs.
    best = steps.argmax(axis=1)
    starts = (best > 0) & (np.diff(best, prepend=0) != 0)
    if not starts.any() or steps.max(axis=1)[starts].mean() < _SURE:
        return None
    return "".join(alphabet[index] for index in best[starts])


@cache
def _recogniser() -> tuple[Any, list[str]] | None:
    """Load the graph and its alphabet directly, since RapidOCR's own code can download and log."""
    if not onnx_runtime.builds():
        return None
    try:
        onnxruntime = onnx_runtime.library()
        path = metadata.distribution("rapidocr").locate_file(_MODEL)
    except ImportError:
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # each core has an image of its own
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # each line is a new shape
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    return session, ["", *session.get_modelmeta().custom_metadata_map["character"].split("\n"), " "]
