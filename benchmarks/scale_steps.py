"""The steps of `scale.py` that are no command: drawing an export, and auditing a control."""

import json
import os
import signal
import sys
import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import PASSPHRASE
from PIL import Image

from overread.controls.reader import OPPOSITE, TEXTURE, Faithful, Texture
from overread.controls.scene import Scene, thumbnail
from overread.core.events import Progressed
from overread.ingest.synthetic import FINDINGS, draw_chest, planted_in, radiograph
from overread.services.audit.pair_mining import Encoders
from overread.services.audit.preparing import Models
from overread.services.audit.running import run_audit
from overread.services.audit.spec import AuditSpec
from overread.services.folders import Folders
from overread.vault import store

GRAIN = 1.5 / 255
"""With this much noise, a film of 3000 x 2500 takes about 3 MB in the vault, as real ones do."""


def draw(export: str, studies: str, size: str) -> object:
    """Write 12-bit films, all different. Every fourth is a patient's second."""
    (folder := Path(export)).mkdir()
    rows, columns = map(int, size.split("x"))
    random, sheet = np.random.default_rng(0), [",".join(["AccessionNumber", *FINDINGS])]
    grain = GRAIN * random.standard_normal(rows * columns + 2**20, np.float32)
    for number in range(int(studies)):
        planted, patient = planted_in(number), number - (number + 1) // 4
        chest = Image.fromarray(draw_chest(planted, min(rows, 256), random).astype(np.float32))
        density = grain[random.integers(2**20) :][: rows * columns].reshape(rows, columns)
        density = density + np.asarray(chest.resize((columns, rows), Image.Resampling.BILINEAR))
        dataset = radiograph(density.clip(0, 1, out=density), inverted=number % 3 == 2)
        dataset.AccessionNumber, dataset.PatientID = f"S{number:07}", f"P{patient}"
        dataset.PatientAge, dataset.PatientSex = f"{23 + patient * 17 % 70:03}Y", "FM"[patient % 2]
        dataset.ViewPosition = ("PA", "AP")[number % 3 % 2]
        dataset.save_as(folder / f"{number}.dcm", enforce_file_format=True)
        sheet.append(",".join([f"S{number:07}", *(str(int(f in planted)) for f in FINDINGS)]))
    (folder / "labels.csv").write_text("\n".join(sheet) + "\n")
    return {}


def shrunk(images):
    return {ref: image.reduce(max(min(image.size) // 256, 1)) for ref, image in images.items()}


def glance(view, image):
    kind, middle = view.edit and view.edit.kind, np.reshape(thumbnail(image, 16), (16, 16))
    return Scene("", legible=bool(middle[4:12, 4:12].std() > 1), mirrored=kind == "mirror")


class SmallTexture(Texture):
    def answer(self, requests, images):
        return super().answer(requests, shrunk(images))


class Fallible(Faithful):
    """A control that is wrong one time in five, so that no interval is trivial.

    It shrinks each image that it is shown, as a model does, and never reads the vault itself.
    """

    seconds = 0.0

    def belief(self, scene):
        belief = super().belief(scene)
        errs = scene.case and zlib.crc32(f"{scene.case.id}{scene.prompt}".encode()) % 5 == 0
        return OPPOSITE.get(belief) if errs else belief

    def _scene(self, request, _):
        return super()._scene(request, self._seen.__getitem__)

    def answer(self, requests, images):
        started = time.thread_time()
        small = shrunk(images)
        self._seen = {view: glance(view, image) for view, image in small.items()}
        replies = super().answer(requests, small)
        self.seconds += time.thread_time() - started
        return replies


def audit(cohort: str, probes: str) -> object:
    """Do as `overread audit` does, which takes no control. Stop once near the end, for a look."""
    folders = Folders.from_environment()
    vault, stops = store.unlock(folders.home, None, PASSPHRASE), [signal.SIGSTOP]
    control = Fallible(vault.cohorts.load(cohort), vault.cohorts.image)
    model = control.as_handle()

    def listen(event: object) -> None:
        is_trials = isinstance(event, Progressed) and event.stage == "Running trials"
        if is_trials and event.done == event.total and stops:
            os.kill(os.getpid(), stops.pop())

    spec = AuditSpec(cohort=cohort, overrides={"probes": probes.split(",")} if probes else {})
    models = Models(model, encoders=Encoders(model, replace(TEXTURE, load=SmallTexture)))
    results = run_audit(folders, vault, spec, listen, models=models)
    ran = {"probes": len(results.run.spec.probes), "not_assessed": [*results.run.spec.not_assessed]}
    return {**results.requests, **ran, "control_seconds": round(control.seconds, 1)}


if __name__ == "__main__":
    print(json.dumps({"draw": draw, "audit": audit}[sys.argv[1]](*sys.argv[2:-1])))
