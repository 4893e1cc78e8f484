"""The main job with SmolVLM, on a few real radiographs."""

import shutil

import pytest

from overread.core.exchange import Generate, NextToken, Request, Turn
from overread.core.progress import unwatched
from overread.site import demo
from overread.site.folders import Folders
from overread.studies import scan
from overread_models import engines, parity
from overread_models.artifact import open_artifact
from overread_models.loading import from_artifact
from support import Command

pytestmark = pytest.mark.real_model


@pytest.fixture(scope="module")
def models(public_data, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("real")
    overread = Command(folders := Folders(scratch, scratch / "models"), scratch)
    assert "Downloading" in overread("fetch", demo.SOURCE, online=True).stderr
    made = overread.json("convert", demo.SOURCE, "--name", "small", "--max-pixels", 262144)
    assert made["parity"]["max_log_probability_shift"] < 1e-3
    yield folders.models
    shutil.rmtree(scratch)


def test_the_main_job(overread, models, public_data):
    overread.environment["OVERREAD_MODELS"] = str(models)
    chest = public_data / "chest-cohort"
    fingerprint = overread.json("init")["fingerprint"]
    taken = overread.json(
        "ingest", chest / "dicom", "--labels", chest / "labels.csv", "--cohort", "c"
    )
    assert (taken["images"], taken["patients"]) == (280, 219)
    results = overread.json(
        *("audit", "--model", "small", "--cohort", "c", "--limit", 4),
        *("--findings", "pneumothorax,effusion,cardiomegaly", "--probes", "factuality,reliance"),
    )
    pooled = {metric["id"]: metric for metric in results["metrics"] if not metric["by"]}
    assert (results["complete"], results["requests"]["errors"]) == (True, 0)
    assert results["model"]["source"]["licence"] == "apache-2.0"
    assert (pooled["factuality.coverage"]["k"], pooled["reliance.ideal"]["n"]) == (12, 12)
    assert pooled["reliance.option_mass"]["value"] > 0.9
    overread("report", "--out", "out")
    overread("verify", "out", "--fingerprint", fingerprint)


def test_packed_equals_alone(models, public_data):
    _, picture = scan.load(min((public_data / "chest-cohort").rglob("*.dcm")))
    images = {picture.view(): picture.image}
    requests = [
        Request((Turn("user", f"Is there {finding}?"),), picture.view(), want)
        for finding in ("a mass", "a pleural effusion", "a pneumothorax")
        for want in (NextToken(("yes", "no")), Generate(12))
    ]
    model = from_artifact(open_artifact(models / "small")).load()
    alone = [parity.Expected(request, *model.answer([request], images)) for request in requests]
    assert parity.Exam(alone, images).sit(model, parity.EXACT).passed


@pytest.mark.skipif(engines.RTX not in engines.installed(), reason="TensorRT-RTX is not installed")
def test_engines_build(models):
    artifact = open_artifact(models / "small")
    built = engines.obtain(artifact, unwatched)
    for name, graph in artifact.graphs().items():
        weights = graph.with_suffix(".onnx.data").stat().st_size
        assert (built.folder / f"{name}.engine").stat().st_size > weights / 2


def test_the_demo(overread, models, fetched, folders):
    (models / demo.MODEL).symlink_to("small")  # the conversion that the demo would repeat
    (models / "_encoders").symlink_to(fetched.models / "_encoders")
    shown = overread("demo", "--studies", 8, "--sample", 1, OVERREAD_MODELS=models).stdout
    wanted = ("SYNTHETIC", "control: faithful reader", "reliance.dangerous", "overread ingest")
    assert all(part in shown for part in wanted)
    assert (overread.scratch / "overread-demo/report/report.pdf").is_file()
    assert not folders.home.exists()
    assert "did not make" in overread("demo", "--home", ".", code=2).stderr
