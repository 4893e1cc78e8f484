"""Time and peak memory of the default audit of a control model, as the cohort grows.

python benchmarks/scale.py FOLDER 1000 10000

Each size gets a vault of small drawn studies in FOLDER, and a process of its own. Times are CPU
seconds. The control's time is taken out, which leaves the vault, the runner and the statistics.
"""

import io
import os
import resource
import shutil
import subprocess
import sys
import time
import zlib
from collections import Counter
from contextlib import closing, contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

from overread.controls.reader import OPPOSITE, TEXTURE, Faithful
from overread.core.cohort import Case, ImageRef
from overread.core.hashing import digest
from overread.core.instance import Identity, Instance, SeriesPosition
from overread.core.plan import Plan
from overread.ingest.picking import Rule
from overread.ingest.sheets.wording import read_wording
from overread.ingest.synthetic import FINDINGS, draw_chest
from overread.services.audit import resuming, running
from overread.services.audit.pair_mining import Encoders
from overread.services.audit.plans import with_examples
from overread.services.audit.preparing import Models, PreparedAudit, create_run
from overread.services.audit.spec import AuditSpec
from overread.services.folders import Folders
from overread.vault import store

PASSPHRASE = "a benchmark's passphrase"
spent = Counter()


class Fallible(Faithful):
    """A control that is wrong one time in five, so that no interval is trivial."""

    def belief(self, scene):
        belief = super().belief(scene)
        errs = scene.case and zlib.crc32(f"{scene.case.id}{scene.prompt}".encode()) % 5 == 0
        return OPPOSITE.get(belief) if errs else belief

    def answer(self, requests, images):
        started = time.thread_time()
        replies = super().answer(requests, images)
        spent["model"] += time.thread_time() - started
        return replies


@contextmanager
def stage(name):
    started = time.process_time() - spent["model"]
    yield
    spent[name] += time.process_time() - spent["model"] - started


def fill(home: Path, studies: int) -> None:
    """Fill a vault with studies like `write_cohort`'s, but with no DICOM and in four age bands."""
    random, wording = np.random.default_rng(0), read_wording()
    vault, _ = store.create(home, "benchmark", PASSPHRASE)
    with closing(vault), vault.cohorts.transaction():
        vault.cohorts.create("drawn", Rule())
        for number in range(studies):
            planted = [finding for bit, finding in enumerate(FINDINGS) if number >> bit & 1]
            pixels = (255 * draw_chest(planted, 32, random)).astype(np.uint8)
            Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
            name, patient = digest(number), number - (number + 1) // 4
            groups = {
                "age": ("18-39", "40-59", "60-79", "80+")[(5 + patient * 17 % 60) // 20],
                "sex": "FM"[patient % 2],
                "view": ("PA", "AP")[number % 3 % 2],
            }
            case = Case(name[:32], digest([patient])[:32], ImageRef(name), groups, "CR")
            identity = Identity(name, name, name, case.patient, ())
            member = Instance(case.id, identity, name, SeriesPosition(), groups, case, picked=True)
            vault.cohorts.save("drawn", member, "image.add", png.getvalue())
            items = [wording.item(case, f, "yes" if f in planted else "no") for f in FINDINGS]
            vault.cohorts.replace_questions(member, FINDINGS, items)


def measure(home: Path) -> None:
    vault = store.unlock(home, None, PASSPHRASE)
    Path("/proc/self/clear_refs").write_text("5")  # the peak so far is the key derivation's
    cohort = vault.cohorts.load("drawn")
    model = Fallible.handle(cohort, vault.cohorts.image)
    plan = with_examples(Plan(), cohort)
    models = Models(model, encoders=Encoders(model, TEXTURE))
    with stage("mining"):
        run = create_run(vault, PreparedAudit("drawn", plan, models))
    with stage("forecast"):
        resuming.remaining(vault, run, models)
    asked_until = 0.0

    def note(*_):
        nonlocal asked_until
        asked_until = time.process_time()

    with stage("runner"):
        results = running.run_audit(
            Folders(home, home),
            vault,
            AuditSpec(resume=run.id),
            note,
            models=models,
            estimate=False,
        )
    spent["figures"] = time.process_time() - asked_until
    spent["runner"] -= spent["figures"]
    stages = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in spent.items())
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    print(f"{len(cohort.cases)} studies, {results.requests['total']} requests: {stages}")
    print(f"  peak {int(status['VmHWM'].split()[0]) / 1024:.0f} MiB", flush=True)


def time_results(home: Path) -> float:
    """Return the CPU time of `overread results`, including start-up and key derivation."""
    (passphrase := home / "passphrase").write_text(PASSPHRASE)
    site = {"OVERREAD_HOME": str(home), "OVERREAD_PASSPHRASE_FILE": str(passphrase)}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "overread", "results", "--json"]
    subprocess.run(command, env=os.environ | site, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(folder: Path, sizes: list[int]) -> None:
    for studies in sizes:
        empty, home = folder / f"cohort-{studies}", folder / f"audited-{studies}"
        if not empty.exists():
            fill(empty, studies)
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(empty, home)
        auditing = get_context("spawn").Process(target=measure, args=(home,))
        auditing.start()
        auditing.join()
        print(f"  results {time_results(home):.1f} s", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(int, sys.argv[2:])))
