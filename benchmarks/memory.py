"""Peak memory and CPU time of `overread ingest`, on a cohort and on one ten times its size.

python benchmarks/memory.py FOLDER LABELS.csv

The sheet is keyed by AccessionNumber. Copies get identifiers of their own, and are shifted by a few
pixels, so that none is a duplicate. They are written unencrypted, so use public data.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from multiprocessing import Process
from pathlib import Path


def multiply(folder: Path, sheet: Path, times: int, out: Path) -> None:
    # Imported here, since a child's peak counts its parent's memory at the fork.
    import imagecodecs
    import numpy as np
    import pydicom
    from pydicom.encaps import encapsulate

    with sheet.open(newline="") as stream:
        rows = {row["AccessionNumber"]: row for row in csv.DictReader(stream)}
    copies = []
    for path in (path for path in folder.rglob("*") if path.is_file()):
        dataset = pydicom.dcmread(path)
        pixels, row, patient = dataset.pixel_array, rows[dataset.AccessionNumber], dataset.PatientID
        for copy in range(times):
            dataset.AccessionNumber = f"C{len(copies):07}"
            dataset.PatientID = f"{patient}-{copy}"
            dataset.StudyInstanceUID = pydicom.uid.generate_uid(None)
            dataset.SOPInstanceUID = pydicom.uid.generate_uid(None)
            shifted = imagecodecs.jpeg8_encode(np.roll(pixels, 8 * copy, axis=0), level=90)
            dataset.PixelData = encapsulate([shifted])
            dataset.save_as(out / f"{dataset.AccessionNumber}.dcm")
            copies.append(row | {key: dataset.get(key) for key in ("AccessionNumber", "PatientID")})
    with (out / "labels.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, copies[0])
        writer.writeheader()
        writer.writerows(copies)


def measure(export: Path, scratch: Path) -> str:
    """Ingest an export, and describe its peak memory and CPU time.

    The peak is measured from the first image on, since deriving the key alone takes 256 MiB.
    """
    (passphrase := scratch / "passphrase").write_text("a benchmark's passphrase\n")
    site = {"OVERREAD_HOME": str(scratch / "site"), "OVERREAD_PASSPHRASE_FILE": str(passphrase)}
    overread, options = [sys.executable, "-m", "overread"], {"env": os.environ | site, "text": True}
    subprocess.run([*overread, "init"], check=True, capture_output=True, **options)
    ingest = ["ingest", export, "--labels", export / "labels.csv", "--cohort", "c", "--json"]
    with (scratch / "out").open("w") as out:
        child = subprocess.Popen(
            [*overread, *ingest], stdout=out, stderr=subprocess.PIPE, **options
        )
        child.stderr.readline()
        Path(f"/proc/{child.pid}/clear_refs").write_text("5")  # resets the peak
        child.stderr.read()
        _, _, usage = os.wait4(child.pid, 0)
    summary = json.loads((scratch / "out").read_text())
    return (
        f"{summary['images']} images, {summary['held']} held: "
        f"peak {usage.ru_maxrss / 1024:.0f} MiB, CPU {usage.ru_utime + usage.ru_stime:.0f} s"
    )


def main(folder: Path, sheet: Path) -> None:
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            (export := Path(scratch, "export")).mkdir()
            copying = Process(target=multiply, args=(folder, sheet, times, export))
            copying.start()
            copying.join()
            print(measure(export, Path(scratch)), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
