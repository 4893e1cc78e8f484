"""The file that the GPU check writes for a site to send back.

It holds what the check prints: the machine's GPU and versions, and results on random weights and
noise. The check opens no vault, so no patient data can be in it.
"""

import gc
import io
import platform
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import metadata
from pathlib import Path
from typing import TextIO

import torch

from overread import __version__
from overread.core.errors import OverreadError
from overread_models import capacity, gpu

FORMAT = 1
_PACKAGES = (
    *("torch", "transformers", "onnxruntime", "onnxruntime-gpu", "onnxscript"),
    *("tensorrt", "tensorrt-rtx", "cuda-bindings"),
)


class _Both(io.TextIOBase):
    """Writes each line at once, so that the file shows how far a crashed check got."""

    def __init__(self, *streams: TextIO) -> None:
        self._streams = streams

    def write(self, text: str) -> int:
        for stream in self._streams:
            stream.write(text)
            stream.flush()
        return len(text)


@contextmanager
def written_to(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file, redirect_stdout(_Both(sys.stdout, file)):
        print(f"overread {__version__} GPU check, format {FORMAT}. It holds no patient data.")
        if card := gpu.find():
            memory = f"{card.memory / capacity.GB:.0f} GB"
            print(f"{card.name}, capability {card.capability}, {memory}, CUDA {card.cuda}")
        found = (each for name in _PACKAGES for each in metadata.distributions(name=name))
        versions = ", ".join(f"{each.name} {each.version}" for each in found)
        print(f"Python {platform.python_version()} on {platform.machine()}, {versions}")
        yield
    print(f"Wrote {path}. Read it, and send it back.")


def attempt(label: str, check: Callable[[], bool]) -> bool:
    """Run one check. If it raises, print why and fail it, so that the others still run."""
    try:
        return check()
    except OverreadError as error:
        print(f"{label}  FAIL: {error.cause}")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[-4:]
        where = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        print(f"{label}  FAIL: {type(error).__name__}: {str(error)[:300]} ({where})")
    finally:
        gc.collect()
        torch.cuda.empty_cache()
    return False
