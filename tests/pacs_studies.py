"""Tiny films for the tests of a pull, and a way to run one in this process."""

import io
import json
import sys
from itertools import count
from pathlib import Path

import numpy as np
from pydicom import uid

from overread.core.errors import OverreadError
from overread.core.events import ignore_events
from overread.ingest.synthetic import radiograph
from overread.services.folders import Folders
from overread.services.pull.pulling import prepare, run_pull
from overread.services.pull.spec import PullSpec
from overread.vault import store
from support import PASSPHRASE

_numbers = count(1)


def film(accession, patient, date="20240601", beside=None, **attributes):
    """A film with pixels of its own. With `beside`, it is of that film's study."""
    number = next(_numbers)
    dataset = radiograph(np.linspace(0, 1, 32) * np.random.default_rng(number).random((32, 1)))
    dataset.AccessionNumber, dataset.StudyDate, dataset.StudyTime = accession, date, "120000"
    dataset.PatientID, dataset.PatientName = patient, f"Quixote^{patient}"
    dataset.ViewPosition, dataset.StudyID, dataset.InstanceNumber = "PA", "1", number
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid(None)
    if beside:
        dataset.StudyInstanceUID = beside.StudyInstanceUID
    dataset.update(attributes)
    return dataset


def encoded(dataset):
    dataset.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream.getvalue()


def saved(datasets, folder):
    paths = [folder / f"{number}.dcm" for number in range(len(datasets))]
    for path, dataset in zip(paths, datasets, strict=True):
        path.write_bytes(encoded(dataset))
    return paths


def listed(folder, *numbers):
    (sheet := folder / "accessions.csv").write_text("\n".join(["AccessionNumber", *numbers]))
    return sheet


def pull(folders, vault, source, *numbers, listener=ignore_events, **spec):
    sheet = listed(folders.home.parent, *numbers)
    spec = PullSpec(source=source, accessions=sheet, **{"cohort": "chest", "rate": 1e5} | spec)
    return run_pull(folders, vault, prepare(folders, spec), listener)


def _pull_each(home, pulls):
    """Pull each `number` from its `source` into a cohort of its own."""
    folders, vault = Folders(home, home / "models"), store.unlock(home, "ada", PASSPHRASE)
    for place, spec in enumerate(pulls):
        source, number = spec.pop("source"), spec.pop("number")
        try:
            summary = pull(folders, vault, source, number, cohort=f"c{place}", retries=0, **spec)
            summary.require_complete()
            sys.stdout.write(f"Added {summary.objects}.\n")
        except OverreadError as error:
            sys.stdout.write(f"{error.cause} {error.remedy}\n")


if __name__ == "__main__":
    _pull_each(Path(sys.argv[1]), json.loads(sys.argv[2]))
