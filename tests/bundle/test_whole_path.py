"""From `make bundle` to a verified report, with SmolVLM and a few real radiographs."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from overread.core.messages import Generate, NextToken, Request, Turn
from overread.core.progress import unwatched
from overread.ingest import scan
from overread.services import demo
from overread.services.models.model_store import DEFAULTS
from overread_bundle import collecting
from overread_models import engines, parity
from overread_models.artifact import open_artifact
from overread_models.loading import from_artifact
from release_interface import lost_keys, shape_of
from support import DATA
from workstation import PROJECT, steps, workstation

pytestmark = pytest.mark.real_model


@pytest.fixture(scope="module")
def station(fetched):
    """It has installed a bundle, as the manual says."""
    with workstation() as made:
        (shelf := made.home / "builder").mkdir()
        for name in ("_encoders", "_fetched"):
            shutil.copytree(fetched.models / name, shelf / name, copy_function=os.symlink)
        settings = {
            "OUT": str(made.home),
            "OVERREAD_MODELS": str(shelf),
            "XDG_CONFIG_HOME": str(shelf),
            "MAKEFLAGS": f"VENV={sys.prefix} READY={PROJECT}/pyproject.toml",  # install nothing
        }
        said = subprocess.check_output(
            steps("Building the bundle"),
            shell=True,
            cwd=PROJECT,
            env=os.environ | settings,
            text=True,
        )
        shutil.rmtree(shelf)
        digest, fingerprint = re.findall(r"\b[0-9a-f]{64}\b", said)
        assert digest in made(steps("Installing the bundle"), BUNDLE_FINGERPRINT=fingerprint)
        [bundle] = made.home.glob("overread-*.tar")
        bundle.unlink()
        bundle.with_suffix("").rename(made.home / "unpacked")
        yield made


@pytest.fixture(scope="module")
def models(station):
    """The weights that came in the bundle, converted with no network."""
    command = f"overread convert {demo.SOURCE} --name small --max-pixels 262144 --json"
    assert json.loads(station(command))["parity"]["max_log_probability_shift"] < 1e-3
    return station.prefix / "share/overread/models"


def test_the_main_job(station, models, public_data):
    shutil.copytree(public_data / "chest-cohort", station.home / "chest")
    subprocess.run(["chmod", "-R", "u+w,a+rX", station.home / "chest"], check=True)

    def overread(arguments):
        return json.loads(station(f"overread {arguments} --json"))

    fingerprint = overread("init")["fingerprint"]
    taken = overread("ingest chest/dicom --labels chest/labels.csv --cohort c")
    assert (taken["images"], taken["patients"]) == (280, 219)
    results = overread(
        "audit --model small --cohort c --limit 4 --sample 1 "
        "--findings pneumothorax,effusion,cardiomegaly --probes factuality,reliance,open"
    )
    pooled = {metric["id"]: metric for metric in results["metrics"] if not metric["by"]}
    assert (results["complete"], results["requests"]["errors"]) == (True, 0)
    assert results["model"]["source"]["licence"] == "apache-2.0"
    assert (pooled["factuality.coverage"]["k"], pooled["reliance.ideal"]["n"]) == (12, 12)
    assert pooled["reliance.option_mass"]["value"] > 0.9
    described = pooled["open.match"]  # by the bundle's judge, unless the reply was cut off
    assert (results["not_assessed"], described["n"] + described["missing"]) == ([], 3)
    assert described["n"] > 0
    station(f"overread report --out out && overread verify out --fingerprint {fingerprint}")
    report = json.loads((station.home / "out/report.json").read_text())
    assert report["environment"]["seal"] == "namespace"
    assert (station.home / "out").stat().st_uid != 0


def test_the_record_is_of_a_qualified_installation(station):
    assert "Verified OK" in station(steps("The installation record"))
    record = json.loads(
        (station.prefix / "lib/overread/records/0001/installation.json").read_text()
    )
    assert (record["result"], record["checks"]["doctor"]["ok"]) == ("passed", True)
    selftest = record["checks"]["selftest"]
    assert [each["ok"] for each in selftest["controls"]] == [True] * 42
    faithful_reader = selftest["controls"][0]
    assert (faithful_reader["flagged"], faithful_reader["not_assessed"]) == ([], {})
    assert selftest["judge"] == "compact"
    released = json.loads((DATA / "release-1/interface.json").read_text())["slow"]
    assert list(lost_keys(released["selftest --json"]["shape"], shape_of(selftest))) == []
    completed = station(
        "overread", _OVERREAD_COMPLETE="bash_complete", COMP_WORDS="overread ing", COMP_CWORD=1
    )
    assert completed == "plain,ingest\n"
    assert (
        "_OVERREAD_COMPLETE"
        in (station.prefix / "share/bash-completion/completions/overread").read_text()
    )


def test_the_bill_of_materials_covers_every_package_and_weight(station):
    folder = station.home / "unpacked"
    assert (
        JsonStrictValidator(SchemaVersion.V1_6).validate_str((folder / "sbom.cdx.json").read_text())
        is None
    )
    bill = json.loads((folder / "sbom.cdx.json").read_text())
    parts = {each["name"]: each for each in [bill["metadata"]["component"], *bill["components"]]}
    inner = {each["name"]: each for part in parts.values() for each in part["components"]}
    billed = {
        each["hashes"][0]["content"]
        for each in [*parts.values(), *inner.values()]
        if "hashes" in each
    }
    manifest = [line.split("  ") for line in (folder / "SHA256SUMS").read_text().splitlines()]
    assert {digest for digest, name in manifest if name.startswith(("wheels/", "models/"))} < billed

    weights = {name for name, each in parts.items() if each["type"] == "machine-learning-model"}
    assert weights == {*DEFAULTS, demo.SOURCE}
    assert all(
        parts[name]["licenses"] and (folder / "licences/models" / name).is_dir() for name in weights
    )
    assert parts.keys() - weights <= collecting.pinned(collecting.PINS, collecting.MORE_PINS)
    assert any("openblas" in name for name in inner)
    assert any(name.startswith("rapidocr/") and name.endswith(".onnx") for name in inner)
    assert "Redistribution" in (folder / "licences/packages/click/licenses/LICENSE.txt").read_text()
    assert (station.prefix / "share/doc/overread/manual/pictures/verdict.png").is_file()


def test_packed_equals_alone(models, public_data):
    _, picture = scan.load(min((public_data / "chest-cohort").rglob("*.dcm")))
    images = {picture.view(): picture.image}
    requests = [
        Request((Turn("user", f"Is there {finding}?"),), want).with_image(picture.view())
        for finding in ("a mass", "a pleural effusion", "a pneumothorax")
        for want in (NextToken(("yes", "no")), Generate(12))
    ]
    model = from_artifact(open_artifact(models / "small")).load()
    alone = [parity.Expected(request, *model.answer([request], images)) for request in requests]
    assert parity.ParitySuite(alone, images).run(model, parity.EXACT).passed


@pytest.mark.skipif(engines.RTX not in engines.installed(), reason="TensorRT-RTX is not installed")
def test_engines_build(models):
    artifact = open_artifact(models / "small")
    built = engines.obtain(artifact, unwatched)
    for name, graph in artifact.graphs().items():
        weights = graph.with_suffix(".onnx.data").stat().st_size
        assert sum(path.stat().st_size for path in built.folder.glob(f"{name}.*")) > weights / 2


def test_the_demo_needs_no_network_if_the_bundle_has_its_model(station, models):
    (models / demo.MODEL).symlink_to("small")  # the conversion that the demo would repeat
    elsewhere = {"OVERREAD_HOME": "untouched", "OVERREAD_MODELS": models}
    shown = station("overread demo --studies 8 --sample 1", **elsewhere)
    wanted = ("SYNTHETIC", "Scripted control", "May it be used for this", "overread init")
    assert all(part in shown for part in (*wanted, "seal's level is namespace"))
    assert "Wrong side: pneumothorax (urgent)" in shown
    assert (station.home / "overread-demo/report/report.pdf").is_file()
    assert not (station.home / "untouched").exists()
    assert "did not make" in station("overread demo --home .", code=2)
