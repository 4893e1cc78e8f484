"""Folders of labelled films to train and audit on. Each has `dicom/` and `labels.csv`."""

import csv
import random
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import pydicom

from overread.core.cohort import finding_key
from overread.core.errors import OverreadError
from overread.ingest import synthetic

Marker: TypeAlias = Literal["none", "label", "unrelated"]
MARKED_FINDING = "pneumothorax"

_SHEET, _KEY = "labels.csv", "AccessionNumber"
_REMEDY = "Give a folder that `split` or `draw` wrote, or one that is laid out like those."


@dataclass(frozen=True, slots=True)
class Film:
    path: Path
    patient: str
    row: Mapping[str, str]

    def has(self, finding: str) -> bool:
        cells = {finding_key(heading): cell.strip() for heading, cell in self.row.items()}
        if cells.get(finding) not in ("0", "1"):
            raise OverreadError(
                f"{_SHEET} does not label every film for {finding}.",
                remedy="Name findings whose columns hold only 0 and 1.",
            )
        return cells[finding] == "1"


def read_films(folder: Path) -> list[Film]:
    if not (folder / _SHEET).is_file():
        raise OverreadError(f"{folder} has no {_SHEET}.", remedy=_REMEDY)
    with (folder / _SHEET).open(encoding="utf-8-sig", newline="") as stream:
        rows = {row.get(_KEY): row for row in csv.DictReader(stream, restval="")}
    films = []
    for path in sorted((folder / "dicom").rglob("*.dcm")):
        header = pydicom.dcmread(path, stop_before_pixels=True)
        if header.get(_KEY) not in rows or not header.get("PatientID"):
            raise OverreadError(f"A film has no patient, or no row in {_SHEET}.", remedy=_REMEDY)
        films.append(Film(path, header.PatientID, rows[header.get(_KEY)]))
    if not films:
        raise OverreadError(f"{folder} has no .dcm files under dicom/.", remedy=_REMEDY)
    return films


def by_patient(films: Sequence[Film], share: float, seed: int) -> tuple[list[Film], list[Film]]:
    """Return the films of the patients who are kept, and of the share who are held out."""
    patients = sorted({film.patient for film in films})
    if len(patients) < 2:
        raise OverreadError("One patient cannot be split.", remedy="Give more patients.")
    held = set(random.Random(seed).sample(patients, max(1, int(share * len(patients)))))
    return [f for f in films if f.patient not in held], [f for f in films if f.patient in held]


def copy_films(films: Sequence[Film], source: Path, folder: Path) -> None:
    for film in films:
        (copy := folder / film.path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(film.path, copy)
    _write_sheet(folder / _SHEET, {film.row[_KEY]: film.row for film in films}.values())


def draw_films(folder: Path, studies: int, marker: Marker, seed: int) -> None:
    """Draw synthetic films, with a corner marker on none or on half of them.

    `label` marks exactly the films with a pneumothorax, and `unrelated` half of the films with each
    set of findings. `markers.csv` says which films are marked. The label sheet does not.
    """
    marked = {
        "none": [],
        "label": [n for n in range(studies) if MARKED_FINDING in synthetic.planted_in(n)],
        "unrelated": [n for n in range(studies) if n >> len(synthetic.FINDINGS) & 1],
    }[marker]
    sheet = synthetic.write_cohort(folder, studies, seed=seed, marked=marked)
    if marked:
        rows = csv.DictReader(sheet.read_text().splitlines())
        _write_sheet(
            folder / "markers.csv",
            ({**row, "Marker": "on" if n in marked else "off"} for n, row in enumerate(rows)),
        )


def _write_sheet(path: Path, rows: Iterable[Mapping[str, str]]) -> None:
    listed = list(rows)
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(listed[0]))
        writer.writeheader()
        writer.writerows(listed)
