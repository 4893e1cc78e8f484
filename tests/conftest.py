import fcntl
import os
import shutil
import signal
from functools import cache, partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import pytest
from hypothesis import settings

from overread.ingest.synthetic import write_cohort
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.vault import keys, reserve, store
from overread_models import gpu
from overread_models.artifact import open_artifact
from overread_models.convert import convert
from overread_models.weights import Weights
from support import PASSPHRASE, Command

# A shell's background job ignores Ctrl-C, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """The longest file goes first, so that the other process has the rest to do meanwhile."""
    for item in items:
        if item.get_closest_marker("real_model") or "fetched" in item.fixturenames:
            item.add_marker("slow")
    items.sort(key=lambda item: item.get_closest_marker("real_model") is None)


@pytest.fixture(autouse=True)
def cheap_passphrases(monkeypatch):
    """Only `overread init` in a process of its own pays for the real key derivation."""
    monkeypatch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path / "site", tmp_path / "site" / "models")


@pytest.fixture
def vault(folders):
    opened, _ = store.create(folders.home, "ada", PASSPHRASE)
    yield opened
    opened.close()
    (folders.home / reserve.RESERVE).unlink(missing_ok=True)  # pytest keeps every test's folder


@pytest.fixture(scope="session")
def studies(tmp_path_factory):
    """16 studies of 12 patients. Bit 0 of a study's number plants cardiomegaly, bit 1 effusion and
    bit 2 pneumothorax."""
    folder = tmp_path_factory.mktemp("studies")
    write_cohort(folder, 16, side=64)
    return folder


@pytest.fixture
def chest(folders, vault, studies):
    ingest(folders, vault, "chest", [studies / "dicom"], labels=studies / "labels.csv")
    return vault.cohorts.load("chest")


@pytest.fixture
def overread(folders, tmp_path):
    return Command(folders, tmp_path)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Gives a function that returns a folder which all test processes share, and none may change.

    The first to ask for a name calls `make` with the folder's path.
    """
    base = tmp_path_factory.getbasetemp()
    root = (base if worker_id == "master" else base.parent) / "made-once"

    def folder(name, make):
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                make(path)
        return path

    return folder


@pytest.fixture(scope="session")
def published(made_once):
    """A layout's tiny random checkpoint, saved once."""
    from torch.onnx._internal.exporter._registration import onnxscript_apis

    import random_checkpoints

    # torch parses the source of all its operators again for each graph, at nearly a second.
    onnxscript_apis.get_torchlib_ops = cache(onnxscript_apis.get_torchlib_ops)

    def save(layout, folder):
        folder.mkdir()
        random_checkpoints.save(layout, folder)

    return lambda layout: made_once(f"published/{layout}", partial(save, layout))


@pytest.fixture(scope="session")
def converted(published, made_once):
    """A layout's tiny artifact, converted once."""

    @cache
    def once(layout, precision=None):
        make = partial(convert, Weights(published(layout)), precision=precision)
        return open_artifact(made_once(f"converted-{precision or 'default'}/{layout}", make))

    return once


@pytest.fixture(scope="session")
def tiny_weights(published):
    return published("idefics3")


@pytest.fixture(scope="session")
def tiny_artifact(converted):
    return converted("idefics3")


@pytest.fixture(scope="session")
def gpu_python():
    if not (python := os.environ.get("OVERREAD_TEST_GPU_PYTHON")):
        pytest.skip("OVERREAD_TEST_GPU_PYTHON does not name a Python with the `gpu` extra")
    return python


@pytest.fixture
def no_gpu():
    if gpu.find():
        pytest.skip("this is about a machine with no GPU")


@pytest.fixture
def tiny(folders, tiny_artifact):
    """This site's own copy of the converted tiny model."""
    return shutil.copytree(tiny_artifact.folder, folders.models / "tiny")


@pytest.fixture(scope="session")
def public_data():
    if not (folder := os.environ.get("OVERREAD_TEST_DATA")):
        pytest.skip("OVERREAD_TEST_DATA does not name the folder of public test data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def fetched(public_data, tmp_path_factory, worker_id):
    """A site with the default judge and DINOv2, which all test processes share."""
    base = tmp_path_factory.getbasetemp()
    site = (base if worker_id == "master" else base.parent) / "fetched"
    folders = Folders(site, site / "models")
    with site.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not site.exists():
            site.mkdir()
            assert Command(folders, site)("fetch", online=True).stderr.count("Downloading") == 3
            for weights in folders.models.glob("_fetched/*/*/*.safetensors"):
                weights.unlink()  # only the exports need go to the site
    return folders
