"""Time and peak memory of a vault's whole life on disk, as the cohort grows.

python benchmarks/scale.py FOLDER 100 1000
python benchmarks/scale.py FOLDER 10000 --size 32x32
python benchmarks/scale.py FOLDER 2 --size 10000x10000 --probes factuality,noise

Each step is a process of its own. 1,000 films of 3000 x 2500 need 19 GB in FOLDER for a while.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import OVERREAD, measure

STEPS = (sys.executable, Path(__file__).with_name("scale_steps.py"))


def live(scratch: Path, studies: int, size: str, probes: str) -> None:
    def step(name: str, *command: object, **how: object) -> object:
        cost = measure(scratch, command, **how)
        print(f"  {name}: {cost}", flush=True)
        return cost.said

    def look_in() -> None:
        (aside := scratch / "aside").mkdir()
        (aside / "site").symlink_to(scratch / "site")
        cost = measure(aside, [*OVERREAD, "results"])
        assert not cost.said["complete"]
        print(f"  results, unfinished: {cost}", flush=True)

    print(f"{studies} studies of {size}", flush=True)
    export = scratch / "export"
    measure(scratch, [*STEPS, "draw", export, studies, size])
    measure(scratch, [*OVERREAD, "init"])
    step("preview", *OVERREAD, "preview", export / "0.dcm", "--out", scratch / "preview.png")
    labels = ("--labels", export / "labels.csv")
    assert (
        step("ingest", *OVERREAD, "ingest", export, "--cohort", "c", *labels)["images"] == studies
    )
    shutil.rmtree(export)
    stored = sum(each.stat().st_size for each in (scratch / "site").glob("*") if each.is_file())
    print(f"  the vault takes {stored / 1e6 / studies:.2f} MB a study", flush=True)
    audited = step("audit", *STEPS, "audit", "c", probes, when_stopped=look_in)
    print(f"  {audited}", flush=True)
    step("results", *OVERREAD, "results")
    step("runs", *OVERREAD, "runs")
    step("backup", *OVERREAD, "vault", "backup", scratch / "backup")
    shutil.rmtree(scratch / "backup")
    step("rotation", *OVERREAD, "vault", "rotate")
    step("erasing a patient", *OVERREAD, "vault", "erase", "--patient", "P0", "--yes")
    step("erasing the cohort", *OVERREAD, "vault", "erase", "--cohort", "c", "--yes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("studies", type=int, nargs="+")
    parser.add_argument("--size", default="3000x2500", help="Rows and columns.")
    parser.add_argument("--probes", default="", help="Default: all of them.")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for count in given.studies:
        with tempfile.TemporaryDirectory(dir=given.folder) as folder:
            live(Path(folder).resolve(), count, given.size, given.probes)
