"""CPU time to render a folder of DICOM files, against plain pydicom.

python benchmarks/render.py FOLDER
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from overread.ingest import scan
from overread.ingest.sources import Source

ROUNDS = 5


def plain(path: Path) -> object:
    """Render as pydicom's manual does, and then scale to 8 bits."""
    dataset = pydicom.dcmread(path)
    values = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
    low, high = values.min(), values.max()
    return ((values - low) * (255 / (high - low))).astype(np.uint8)


def rendered(path: Path) -> object:
    return scan.read(Source(path), lambda frames: 0)


def milliseconds(render: Callable[[Path], object], files: list[Path]) -> float:
    started = time.process_time()
    for path in files:
        render(path)
    return (time.process_time() - started) * 1000 / len(files)


def main(folder: Path) -> None:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    rounds = [[milliseconds(way, files) for way in (plain, rendered)] for _ in range(ROUNDS)]
    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
    print(f"{len(files)} files; CPU ms for each, the median of {ROUNDS} rounds")
    print(f"pydicom {theirs:.1f}, overread {ours:.1f}, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
