"""Peak memory and CPU time of `overread ingest`, on a cohort and on one ten times its size.

python benchmarks/memory.py FOLDER LABELS.csv
python benchmarks/memory.py --ct SIDE [STUDIES ...]

The sheet is keyed by AccessionNumber. Copies get identifiers of their own, and are shifted by a few
pixels, so that none is a duplicate. They are written unencrypted, so use public data.

With --ct, it ingests and audits studies of 300 drawn slices, SIDE pixels wide: 10, and then 100.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from multiprocessing import Process
from pathlib import Path
from typing import Any

SLICES = 300
SERVER = Path(__file__).resolve().parents[1] / "examples/serve_function.py"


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


def draw_scans(side: int, studies: int, out: Path) -> None:
    import numpy as np
    from pydicom import uid

    from overread.ingest.synthetic import radiograph

    rng, rows = np.random.default_rng(0), ["AccessionNumber,effusion"]
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    dataset = radiograph(np.eye(8))
    dataset.SOPClassUID, dataset.Modality = uid.CTImageStorage, "CT"
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.RescaleSlope, dataset.RescaleIntercept = 1, -1024
    dataset.WindowCenter, dataset.WindowWidth = 40, 400
    for study in range(studies):
        dataset.AccessionNumber, dataset.PatientID = f"C{study:07}", f"P{study // 2}"
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
        dataset.StudyDate = f"20210{1 + study % 2}15"
        rows.append(f"{dataset.AccessionNumber},{study % 2}")
        for number in range(SLICES):
            body = 20 + 1044 * (x**2 + y**2 < 0.4 + number / 1000) + rng.integers(-8, 8, x.shape)
            dataset.set_pixel_data(body.astype(np.uint16), "MONOCHROME2", 16)
            dataset.InstanceNumber, dataset.ImagePositionPatient = number + 1, [0, 0, number]
            dataset.save_as(out / f"{study}-{number}.dcm", enforce_file_format=True)
    (out / "labels.csv").write_text("\n".join(rows) + "\n")


def measure(scratch: Path, *arguments: str | Path) -> tuple[dict[str, Any], str]:
    """Run a command, and return its JSON with words for its peak memory and CPU time.

    The peak is measured from the first line of progress, since deriving the key takes 256 MiB.
    """
    (passphrase := scratch / "passphrase").write_text("a benchmark's passphrase\n")
    site = {"OVERREAD_HOME": str(scratch / "site"), "OVERREAD_PASSPHRASE_FILE": str(passphrase)}
    with (scratch / "out").open("w") as out:
        command = [sys.executable, "-m", "overread", *arguments, "--json"]
        child = subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, env=os.environ | site)
        if child.stderr.readline():
            Path(f"/proc/{child.pid}/clear_refs").write_text("5")  # resets the peak
        child.stderr.read()
        _, _, usage = os.wait4(child.pid, 0)
    cost = f"peak {usage.ru_maxrss / 1024:.0f} MiB, CPU {usage.ru_utime + usage.ru_stime:.0f} s"
    return json.loads((scratch / "out").read_text()), cost


def audit_volumes(scratch: Path) -> None:
    """Audit the cohort on 16 slices of each volume and of its prior, with a model that says no."""
    (profile := scratch / "profile.toml").write_text('format = 1\nshow = ["prior", "volume"]\n')
    (scratch / "model.py").write_text("def answer(*_):\n    return 'no'\n")
    serving = [sys.executable, SERVER, "model:answer", "--messages", "--port", "0"]
    with subprocess.Popen(serving, cwd=scratch, stdout=subprocess.PIPE, text=True) as server:
        model = ["--model", server.stdout.readline().strip(), "--served-model", "no"]
        plan = ["--cohort", "c", "--probes", "factuality", "--profile", profile]
        try:
            print("audit:", measure(scratch, "audit", *model, *plan)[1], flush=True)
        finally:
            server.terminate()


def run(write: Callable[[Path], None], *, are_volumes: bool = False) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (export := scratch / "export").mkdir()
        writing = Process(target=write, args=(export,))
        writing.start()
        writing.join()
        measure(scratch, "init")
        flags = ["--labels", export / "labels.csv", *["--whole-studies"] * are_volumes]
        summary, cost = measure(scratch, "ingest", export, "--cohort", "c", *flags)
        volumes, held = summary["study_parts"]["volumes"], summary["held"]
        print(f"{summary['images']} cases, {volumes} volumes, {held} held: {cost}", flush=True)
        if are_volumes:
            audit_volumes(scratch)


if __name__ == "__main__":
    if sys.argv[1] == "--ct":
        for studies in sys.argv[3:] or (10, 100):
            run(partial(draw_scans, int(sys.argv[2]), int(studies)), are_volumes=True)
    else:
        for times in (1, 10):
            run(partial(multiply, Path(sys.argv[1]), Path(sys.argv[2]), times))
