"""Peak memory and CPU time of ingesting and auditing CT volumes, as the cohort grows.

python benchmarks/memory.py --ct SIDE [STUDIES ...]

Each study has 300 drawn slices, SIDE pixels wide. By default there are 10 studies, and then 100.
"""

import subprocess
import sys
import tempfile
from multiprocessing import Process
from pathlib import Path

from measuring import OVERREAD, measure

SLICES = 300
SERVER = Path(__file__).resolve().parents[1] / "examples/serve_function.py"


def draw_scans(side: int, studies: int, out: Path) -> None:
    # Imported here, since a child's peak counts its parent's memory at the fork.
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


def audit_volumes(scratch: Path) -> None:
    """Audit the cohort on 16 slices of each volume and of its prior, with a model that says no."""
    (profile := scratch / "profile.toml").write_text('format = 1\nshow = ["prior", "volume"]\n')
    (scratch / "model.py").write_text("def answer(*_):\n    return 'no'\n")
    serving = [sys.executable, SERVER, "model:answer", "--messages", "--port", "0"]
    with subprocess.Popen(serving, cwd=scratch, stdout=subprocess.PIPE, text=True) as server:
        model = ["--model", server.stdout.readline().strip(), "--served-model", "no"]
        plan = ["--cohort", "c", "--probes", "factuality", "--profile", profile]
        try:
            cost = measure(scratch, [*OVERREAD, "audit", *model, *plan], from_progress=True)
            print(f"audit: {cost}", flush=True)
        finally:
            server.terminate()


def run(side: int, studies: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (export := scratch / "export").mkdir()
        writing = Process(target=draw_scans, args=(side, studies, export))
        writing.start()
        writing.join()
        measure(scratch, [*OVERREAD, "init"])
        flags = ["--cohort", "c", "--labels", export / "labels.csv", "--whole-studies"]
        cost = measure(scratch, [*OVERREAD, "ingest", export, *flags], from_progress=True)
        print(f"{cost.said['study_parts']['volumes']} volumes: {cost}", flush=True)
        audit_volumes(scratch)


if __name__ == "__main__":
    for count in sys.argv[3:] or (10, 100):
        run(int(sys.argv[2]), int(count))
