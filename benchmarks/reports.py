"""Time and peak memory of `ingest --reports`, as the number of reports grows.

python benchmarks/reports.py FOLDER 10000 100000

Each size gets a vault and a file of HL7 in FOLDER, and a process of its own. Times are CPU seconds.
The reports are model-written, and no two have the same text. One in ten also comes as a draft.
"""

import random
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from textwrap import wrap

from overread.services.cohorts.ingest import ingest
from overread.services.cohorts.reports.taking import ReportOptions
from overread.services.folders import Folders
from overread.vault import store

PASSPHRASE = "a benchmark's passphrase"
FINDINGS = {
    "pneumothorax": ("There is a {side} apical pneumothorax of {size} mm.", "No pneumothorax."),
    "effusion": ("A {side} pleural effusion is {size} mm deep.", "There is no pleural effusion."),
    "cardiomegaly": ("The heart is enlarged, at 1{size} mm.", "The heart is of normal size."),
}
FILLING = (
    "The mediastinal contour is within normal limits, and measures {size} mm.",
    "A calcified granuloma of {size} mm in the {side} upper lobe is unchanged.",
    "No focal consolidation is seen in either lung.",
    "There are mild degenerative changes of the thoracic spine.",
    "The endotracheal tube ends {size} mm above the carina.",
    "The pulmonary vessels are not congested.",
    "There is linear atelectasis at the {side} base.",
)


def messages(studies: int, planted: Counter[str]) -> Iterator[str]:
    """Yield the messages, and count each finding that they state in `planted`."""
    draw = random.Random(0)
    for number in range(studies):
        shown = [finding for finding in FINDINGS if draw.random() < 0.1]
        planted.update(shown)
        said = [FINDINGS[each][each not in shown] for each in FINDINGS] + draw.sample(FILLING, 4)
        draw.shuffle(said)
        text = " ".join(
            each.format(side=draw.choice(("left", "right")), size=draw.randrange(10, 99))
            for each in said
        )
        lines = [
            f"TECHNIQUE: Frontal view of the chest, exposure {number}.",
            *wrap(f"FINDINGS: {text}", 70),
            f"IMPRESSION: {', '.join(shown).capitalize() or 'No acute abnormality'}.",
        ]
        for status in "FP" if number % 10 == 0 else "F":
            time_of = "20250301" + ("1200" if status == "F" else "0900")
            yield "\r".join([
                f"MSH|^~\\&|RIS|SITE|||{time_of}||ORU^R01|{number}{status}|P|2.5",
                f"PID|1||M{number // 2:07}||Test^Patient||19600102|F",
                f"OBR|1||A{number:08}|^XR CHEST|||202503010800{'|' * 15}{time_of}||CR|{status}",
                *(f"OBX|{n}|TX|&GDT||{line}||||||{status}" for n, line in enumerate(lines, 1)),
                "",
            ])  # fmt: skip


def measure(home: Path, studies: int) -> None:
    planted: Counter[str] = Counter()
    vault, _ = store.create(home, "benchmark", PASSPHRASE)
    with (year := home / "year.hl7").open("w", newline="") as stream:
        stream.writelines(messages(studies, planted))
    steps = {
        "reports": ReportOptions([year]),
        "three findings": ReportOptions(findings=list(FINDINGS)),
        "nothing new": ReportOptions(findings=list(FINDINGS)),
    }
    with closing(vault):
        for step, options in steps.items():
            Path("/proc/self/clear_refs").write_text("5")  # it resets the peak
            started = time.process_time()
            summary = ingest(Folders(home, home), vault, "year", [], reports=options)
            seconds, status = time.process_time() - started, Path("/proc/self/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
            print(f"{studies} studies, {step}: {seconds:.1f} s, peak {peak:.0f} MiB", flush=True)
    read = {finding: counts.positive for finding, counts in summary.findings.items()}
    sizes = (path.stat().st_size / 2**20 for path in (year, vault.database.path))
    print("  file {:.0f} MiB, vault {:.0f} MiB".format(*sizes), f"read {read} of {dict(planted)}")


def main(folder: Path, sizes: list[int]) -> None:
    for studies in sizes:
        shutil.rmtree(home := folder / f"reports-{studies}", ignore_errors=True)
        measuring = get_context("spawn").Process(target=measure, args=(home, studies))
        measuring.start()
        measuring.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(int, sys.argv[2:])))
