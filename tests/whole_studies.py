"""Small DICOM studies for tests of whole studies: films with dates, and CT or MR series.

export = write_export(folder)
ingest(folders, vault, "whole", [export.dicom], labels=export.labels, rule=WHOLE)
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from exports import film, shades
from overread.ingest.picking import RuleChoice

WHOLE = RuleChoice(whole_studies=True)
AXIAL, CORONAL, SAGITTAL = (1, 0, 0, 0, 1, 0), (1, 0, 0, 0, 0, -1), (0, 1, 0, 0, 0, -1)


class Export(NamedTuple):
    dicom: Path
    labels: Path


def uid_of(*names):
    return uid.generate_uid(entropy_srcs=[repr(names)])


def study_attributes(accession, patient, date):
    return {
        "AccessionNumber": accession,
        "StudyInstanceUID": uid_of(accession),
        "PatientID": patient,
        "StudyDate": date,
    }


def radiographs(folder, accession, patient, date="", views=("PA", "LL"), **attributes):
    """Write a study's films as `ACCESSION-VIEW.dcm`, and return their paths."""
    own = study_attributes(accession, patient, date) | attributes
    return [
        film(
            folder / f"{accession}-{view}.dcm",
            shades((accession, view)),
            **{"ViewPosition": view, "SOPInstanceUID": uid_of(accession, view), **own},
        )
        for view in views
    ]


def stored_values(accession, number, series=1):
    """Return a slice's stored values, from 0 to 2000. A CT's are its Hounsfield units + 1024."""
    return np.uint16(shades((accession, series, number)) * 2000)


def slice_dataset(accession, patient, date, number, *, series=1, pixels=None, **attributes):
    """Return an axial CT slice at `5 * number` mm. An attribute that is None is removed."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    pixels = stored_values(accession, number, series) if pixels is None else pixels
    dataset.set_pixel_data(pixels, "MONOCHROME2", bits_stored=16)
    is_mr = attributes.get("Modality") == "MR"
    usual = {
        **study_attributes(accession, patient, date),
        "SOPClassUID": uid.MRImageStorage if is_mr else uid.CTImageStorage,
        "SOPInstanceUID": uid_of(accession, series, number),
        "SeriesInstanceUID": uid_of(accession, series),
        "SeriesNumber": series,
        "InstanceNumber": number + 1,
        "Modality": "CT",
        "BodyPartExamined": "HEAD",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "ImageOrientationPatient": list(AXIAL),
        "ImagePositionPatient": [0, 0, 5 * number],
        "WindowCenter": 600 if is_mr else 40,
        "WindowWidth": 1200,
        **({} if is_mr else {"RescaleSlope": 1, "RescaleIntercept": -1024}),
    }
    for keyword, value in (usual | attributes).items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def scan(folder, accession, patient, date="", slices=6, *, series=1, **attributes):
    """Write a series as `ACCESSION-SERIES-NUMBER.dcm`, and return the paths from the feet up."""
    return [
        save(
            slice_dataset(accession, patient, date, number, series=series, **attributes),
            folder / f"{accession}-{series}-{number}.dcm",
        )
        for number in range(slices)
    ]


def enhanced_scan(path, accession, patient, date="", order=(2, 0, 3, 1), **attributes):
    """Write the slices that `scan` would, as the frames of one Enhanced CT file, in this order."""
    pixels = np.stack([stored_values(accession, number) for number in order])
    moved = ("ImageOrientationPatient", "ImagePositionPatient", "RescaleSlope", "RescaleIntercept")
    own = {**dict.fromkeys(moved), "SOPClassUID": uid.EnhancedCTImageStorage, **attributes}
    dataset = slice_dataset(accession, patient, date, 0, pixels=pixels, **own)
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=list(AXIAL))],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 5 * number])])
        for number in order
    ]
    return save(dataset, path)


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def write_export(folder, patients=4, scans=2):
    """Write patients with two chest studies each, and more patients with a head CT of 6 slices.

    Patient `Pn` has study `An` of January 2021, a PA with a lateral, and `Bn` of March, which has
    no lateral if n is odd. `An` shows an effusion if n is even, and `Bn` if n is odd. Each has an
    indication. `Cn` is the CT of patient `Qn`, with an effusion if n is odd.
    """
    dicom, rows = folder / "dicom", ["AccessionNumber,effusion"]
    for n in range(patients):
        who = {"PatientAge": f"{30 + 7 * n % 60:03}Y", "PatientSex": "FM"[n % 2]}
        views = ("PA",) if n % 2 else ("PA", "LL")
        radiographs(dicom, f"A{n}", f"P{n}", "20210115", ReasonForStudy="Cough", **who)
        radiographs(dicom, f"B{n}", f"P{n}", "20210320", views, ReasonForStudy="Fever", **who)
        rows += [f"A{n},{1 - n % 2}", f"B{n},{n % 2}"]
    for n in range(scans):
        scan(dicom, f"C{n}", f"Q{n}", "20210210", PatientAge="070Y", ReasonForStudy="Fall")
        rows.append(f"C{n},{n % 2}")
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    return Export(dicom, folder / "labels.csv")
