"""Agreement of the report reader with the people who coded Open-i, and with model-written rows.

python tools/open_i.py openi.jsonl [--rows set-aside] [--medspacy PYTHON] [--also FILE ...]
"""

import argparse
import hashlib
import json
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from overread.judge.reports.finding import finding_in

FINDINGS = (
    *("atelectasis", "cardiomegaly", "consolidation", "edema", "emphysema", "fibrosis", "fracture"),
    *("granuloma", "hernia", "infiltrate", "mass", "nodule", "pleural effusion"),
    *("pleural thickening", "pneumonia", "pneumothorax", "scoliosis"),
)
SECTIONS = ("indication", "comparison", "findings", "impression")

Reader = Callable[[Sequence[tuple[str, str]]], list[str]]


def is_set_aside(row: dict[str, Any]) -> bool:
    return int(hashlib.sha256(row["group"].encode()).hexdigest(), 16) % 3 == 0


def coded_reports(path: Path, which: str = "all") -> list[dict[str, Any]]:
    rows = (row for row in map(json.loads, path.read_bytes().splitlines()) if row["usable"])
    return [row for row in rows if which in ("all", "set-aside" if is_set_aside(row) else "rest")]


def as_text(row: dict[str, Any], *, headed: bool) -> str:
    if headed:
        return "\n".join(f"{name.upper()}: {row[name]}" for name in SECTIONS if row[name])
    return f"{row['findings']}\n{row['impression']}"


def ours(asked: Sequence[tuple[str, str]]) -> list[str]:
    return [finding_in(text, name) for text, name in asked]


def medspacy(python: str) -> Reader:
    def read(asked: Sequence[tuple[str, str]]) -> list[str]:
        command = [python, str(Path(__file__).with_name("medspacy_reader.py"))]
        done = subprocess.run(
            command, input=json.dumps(asked).encode(), capture_output=True, check=True
        )
        return list(json.loads(done.stdout))

    return read


def counts(rows: Sequence[dict[str, Any]], names: Sequence[str], said: Sequence[str]) -> np.ndarray:
    """Return true positives, false positives and misses, for each report and finding."""
    keys = ["normal" if name == "No Finding" else name for name in names]
    coded = np.array([[key in row["coded"] for key in keys] for row in rows])
    present = np.array(said).reshape(coded.shape) == "present"
    return np.stack([coded & present, ~coded & present, coded & ~present], axis=-1).astype(int)


def f1(totals: np.ndarray) -> Any:
    hits, false, missed = np.moveaxis(totals, -1, 0)
    return 2 * hits / np.maximum(2 * hits + false + missed, 1)


def summary(rows: Sequence[dict[str, Any]], by_report: np.ndarray) -> str:
    """Return precision, recall and F1, with a 95% interval from resampling groups of reports."""
    _, group = np.unique([row["group"] for row in rows], return_inverse=True)
    sums = np.zeros((group.max() + 1, 3))
    np.add.at(sums, group, by_report)
    draws = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
    low, high = np.percentile(f1(sums[draws].sum(axis=1)), [2.5, 97.5])
    hits, false, missed = total = sums.sum(axis=0)
    rates = f"P {hits / max(hits + false, 1):.2f}  R {hits / max(hits + missed, 1):.2f}"
    return f"coded {hits + missed:4.0f}  {rates}  F1 {f1(total):.3f} ({low:.2f} to {high:.2f})"


def measure(label: str, read: Reader, rows: Sequence[dict[str, Any]], *, headed: bool) -> None:
    start = time.perf_counter()
    said = read([(as_text(row, headed=headed), name) for row in rows for name in FINDINGS])
    each = (time.perf_counter() - start) / len(rows)
    table = counts(rows, FINDINGS, said)
    print(f"\n{label}, {'with' if headed else 'without'} headings: {1000 * each:.0f} ms a report")
    for place, name in enumerate(() if headed else FINDINGS):
        print(f"{name:20}{summary(rows, table[:, place])}")
    print(f"{'micro':20}{summary(rows, table.sum(axis=1))}")
    hedged = table[..., 2].ravel() & (np.array(said) == "uncertain")
    print(f"{hedged.sum()} of its {table[..., 2].sum()} misses were read as uncertain")
    if read is ours:
        said = read([(as_text(row, headed=headed), "No Finding") for row in rows])
        print(f"{'No Finding':20}{summary(rows, counts(rows, ['No Finding'], said)[:, 0])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", choices=("all", "set-aside", "rest"), default="all")
    parser.add_argument("--medspacy", metavar="PYTHON", help="a Python that has medspaCy")
    parser.add_argument("--also", nargs="*", type=Path, default=[], help="rows for `judge check`")
    arguments = parser.parse_args()
    rows = coded_reports(arguments.file, arguments.rows)
    more = [json.loads(line) for file in arguments.also for line in file.read_bytes().splitlines()]
    readers: dict[str, Reader] = {"overread": ours}
    if arguments.medspacy:
        readers["medspaCy"] = medspacy(arguments.medspacy)
    print(f"{len(rows)} reports")
    for label, read in readers.items():
        for headed in (False, True):
            measure(label, read, rows, headed=headed)
        if more:
            said = read([(row["reply"], row["reference"]) for row in more])
            pairs = zip(more, said, strict=True)
            right = sum(
                (row["expected"] == "present") == (word == "present") for row, word in pairs
            )
            print(f"Present or not, in the other rows: {right} of {len(more)}")


if __name__ == "__main__":
    main()
