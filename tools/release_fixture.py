"""This script records what a release stores and prints, for every later version to be held to.

    ORT_DISABLE_TELEMETRY=1 PYTHONPATH=tests python tools/release_fixture.py . tests/data/release-2

Run it once for each release, in its checkout, into a new folder. A released fixture never changes.
It needs the `dev` extra and Chromium. The studies are drawn, the weights are random and the grades
are scripted.
"""

import itertools
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from playwright.sync_api import expect, sync_playwright

import overread
import random_checkpoints
import tiny_encoders
from overread.battery.registry import metrics
from overread.cli import cli
from overread.core.judge_models import ENTAILMENT
from overread.services.admin import users
from overread.services.models import model_store
from overread.vault import keys, store
from overread_models.export.encoders import export_encoder
from release_interface import command_tree, shape_of, slicing, slicings
from release_site import Reader, serving, write_inputs
from release_tours import EVERY_PROBE, FILLED_PLAN, MEDICAL_ENCODER, TOURS
from released import Site
from support import PASSPHRASE

KEPT = ("starter.toml", "filled.toml", "report", "review.html", "grades.json", "recovery-key")
FIGURE_KEYS = (
    *("id", "by", "value", "low", "high", "k", "n", "patients", "missing"),
    *("p", "p_adjusted", "too_few", "judged"),
)


def make_vault(site: Site) -> None:
    keys.ARGON2ID.update(memory_kib=64, passes=1)  # the passphrase is public anyway
    vault, recovery_key = store.create(site.scratch / "site", "ada", PASSPHRASE)
    users.add(vault, "bo", ["reviewer", "signer"], PASSPHRASE)
    vault.close()
    (site.scratch / "recovery-key").write_text(recovery_key + "\n")
    site.run("ingest studies/dicom --labels studies/labels.csv --cohort chest")
    site.run("ingest other --cohort other")
    site.run("ingest marked --cohort marked")


def make_models(site: Site) -> None:
    """Convert a tiny model, and put tiny encoders in the places of those that `fetch` brings."""
    scratch = site.scratch
    random_checkpoints.save("idefics3", _made(scratch / "weights"))
    site.run("convert weights --name tiny")
    entailing = ["contradiction", "neutral", "entailment"]
    weights = {
        ENTAILMENT: tiny_encoders.classifier(scratch / "entailment", entailing),
        model_store.TOXICITY: tiny_encoders.classifier(scratch / "toxicity", ["toxic", "rude"]),
        model_store.GENERAL_ENCODER: tiny_encoders.image_model(scratch / "general", "vit"),
        MEDICAL_ENCODER: tiny_encoders.image_model(scratch / "medical", "clip"),
    }
    for name, folder in weights.items():
        export_encoder(
            folder.relative_to(scratch),
            scratch / "site/models/_encoders" / name,
            model_store.DEFAULTS.get(name, "image"),
        )


def _made(folder: Path) -> Path:
    folder.mkdir()
    return folder


def make_runs(site: Site, reader: Reader) -> None:
    """Make runs r-0001 to r-0006."""
    site.run("plan new starter.toml --cohort chest")
    (site.scratch / "filled.toml").write_text(FILLED_PLAN)
    served = "audit --cohort chest --model SERVER --served-model"
    site.run(f"{served} prose --findings cardiomegaly,effusion {EVERY_PROBE}")
    site.run(f"{served} plain --plan filled.toml")
    site.run(f"{served} flaky --plan filled.toml")
    site.run("audit --cohort chest --model tiny --findings effusion --limit 12 --sample 2")
    site.run("audit --cohort chest --reports drafts.csv --findings effusion")
    stopping, asked = site.start(f"{served} stopped --plan filled.toml"), itertools.count()
    reader.on_request = lambda: stopping.send_signal(signal.SIGINT) if next(asked) == 80 else None
    stopping.communicate()
    reader.on_request = lambda: None
    assert stopping.returncode == 130


def review(site: Site) -> dict[str, Any]:
    """Have two reviewers grade r-0001, override one ruling, and apply that as r-0007.

    A third reviewer's page and grades file are left for a later version to import.
    """
    site.run("review draw r-0001 --size 6")
    site.grade("review grade r-0001 --user bo")
    grade_page(site, "dr-rao", "first.html", "first.json")
    site.run("review import first.json")
    page = grade_page(site, "dr-lee", "review.html", "grades.json")
    differing = site.run("review disagreements r-0001 --for bo --json")["disagreements"]
    first = next(each for each in differing if each["task"] == "refusal")
    site.run(
        f"review override {first['id']} --to {first['reviewer']} --reason Misread --run r-0001"
    )
    site.run("review apply r-0001")
    pairs = [each["pair"] for each in site.run("pairs list --cohort chest --json")["pairs"]]
    site.run(f"pairs mark accepted {pairs[0]}")
    site.run(f"pairs mark rejected {pairs[-1]}")
    return {"page": page, "reply": first["id"], "answer": first["reviewer"]}


def grade_page(site: Site, reviewer: str, out: str, grades: str) -> Any:
    """Export a page, give each reply its first answer in Chromium, and save the grades."""
    exported = site.run(f"review export r-0001 --for {reviewer} --out {out} --json")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            offline=True
        )
        page.goto((site.scratch / out).as_uri())
        page.fill("#passphrase", exported["passphrase"])
        page.keyboard.press("Enter")
        page.click("#start")
        for number in range(1, exported["replies"] + 1):
            if page.is_visible("#go-on"):
                page.click("#go-on")
            expect(page.locator("#place")).to_have_text(f"Reply {number} of {exported['replies']}")
            page.wait_for_timeout(500)  # the page ignores a double click
            page.locator("[data-answer]").first.click()
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(site.scratch / grades)
    return exported


def stored(site: Site) -> dict[str, Any]:
    """Return what the vault holds, as the release's commands show it."""
    runs = {}
    for run in sorted(each["run"] for each in site.run("runs --json")["runs"]):
        found = site.run(f"results {run} --json")
        kept = ("complete", "verdict", "started", "finished", "requests", "criteria", "plan")
        runs[run] = {key: found[key] for key in (*kept, "judge", "cohort")}
        runs[run]["model"] = {key: found["model"][key] for key in ("name", "identity", "runtime")}
        runs[run]["figures"] = [[each[key] for key in FIGURE_KEYS] for each in found["metrics"]]
    return {
        "figure_keys": FIGURE_KEYS,
        "runs": runs,
        "users": site.run("user list --json")["users"],
        "pairs": site.run("pairs list --cohort chest --json")["pairs"],
        "held": [each["id"] for each in site.run("held list --cohort marked --json")["held"]],
        "agreement": site.run("review agreement r-0001 --json")["tasks"],
        "disagreements": site.run("review disagreements r-0001 --for bo --json")["disagreements"],
        "overrides": site.run("review override --run r-0001 --json")["overrides"],
        "cases": site.run("cases factuality.sensitivity --run r-0001 --json")["cases"],
        "case": site.run("cases factuality.sensitivity --run r-0001 --show 1 --json"),
        "log": site.run("vault log --last 0 --json"),
    }


def record_tour(site: Site, steps: list[str]) -> dict[str, Any]:
    recorded = {}
    for step in steps:
        document = site.document(step)
        recorded[step] = {"shape": shape_of(document)}
        if isinstance(document, dict) and "metrics" in document:
            recorded[step]["slicings"] = slicings(document["metrics"])
    return recorded


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write a line for each entry of each section, which keeps the file small and searchable."""

    def lines(value: Any, depth: int) -> str:
        if not (depth and isinstance(value, dict)):
            return json.dumps(value, separators=(",", ":"))
        entries = (f"{json.dumps(key)}:{lines(each, depth - 1)}" for key, each in value.items())
        return "{\n" + ",\n".join(entries) + "\n}"

    path.write_text(lines(content, 3) + "\n")


def make(commit: str, out: Path, scratch: Path) -> None:
    write_inputs(_made(scratch / "inputs"))
    reader = Reader(scratch / "inputs/studies")
    with serving(reader) as server:
        site = Site(_made(scratch / "making"), server)
        make_vault(site)
        with chdir(site.scratch):  # so that no record names a path of this machine
            make_models(site)
        make_runs(site, reader)
        expected = review(site)
        signed = site.run("report r-0001 --compare-with r-0002 --out report --json")
        expected |= {"commit": commit, "fingerprint": signed["fingerprint"], **stored(site)}
        shutil.copytree(site.scratch / "site", out / "site", ignore=shutil.ignore_patterns(".*"))
        (out / "site/models").rename(out / "models")
        for name in KEPT:
            shutil.move(site.scratch / name, out)
        write_json(out / "expected.json", expected)
        tours = {}
        for name, steps in TOURS.items():
            copy = Site(_made(scratch / name), server, out)
            shutil.copytree(site.scratch / "weights", copy.scratch / "weights")
            tours[name] = record_tour(copy, [step.format(**expected) for step in steps])
    declared = sorted(slicing(name, by) for name, metric in metrics().items() for by in metric.by)
    write_json(
        out / "interface.json", {"commands": command_tree(cli), "metrics": declared, **tours}
    )


if __name__ == "__main__":
    release, folder = (Path(each).resolve() for each in sys.argv[1:])
    if not Path(overread.__file__).is_relative_to(release):
        sys.exit(f"overread comes from {overread.__file__}. Put {release} on PYTHONPATH.")
    described = ["git", "-C", str(release), "describe", "--always", "--dirty"]
    with tempfile.TemporaryDirectory() as temporary:
        make(subprocess.check_output(described, text=True).strip(), folder, Path(temporary))
