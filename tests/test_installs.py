"""The other ways to install, and the GPU bundle's packages. They need a package index."""

import shutil
import subprocess
import sys

import pytest

from overread_bundle import collecting
from stand_ins import wheel
from workstation import PROJECT

pytestmark = pytest.mark.usefixtures("public_data")  # its presence says that tests may download


def run(*command, **options):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)


@pytest.fixture
def repository(tmp_path):
    """What would be committed of the working tree, as a repository of its own."""
    (folder := tmp_path / "repository").mkdir()
    for name in ("appliance", "models", "tui"):
        shutil.copytree(PROJECT / name, folder / name)
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(PROJECT / name, folder)
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_audit_runs_from(source, repository, overread, vault, studies, tiny, tmp_path):
    wanted = f"overread[cpu] @ git+file://localhost{repository}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        wanted = f"{next(tmp_path.glob('overread-*.whl'))}[cpu]"
    run(sys.executable, "-m", "venv", "--without-pip", environment := tmp_path / "environment")
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python", "install")
    overread.environment.pop("PYTHONPATH", None)
    run(*pip, "--no-compile", "--constraint", collecting.PINS, wanted, env=overread.environment)
    shutil.rmtree(repository)

    def installed(*arguments):
        return overread.json(*arguments, python=environment / "bin/python")

    run(environment / "bin/overread", "--version", env=overread.environment)
    installed("ingest", studies / "dicom", "--labels", studies / "labels.csv", "--cohort", "chest")
    found = installed("audit", "--model", "tiny", "--cohort", "chest", "--limit", 2, "--sample", 1)
    assert (found["complete"], found["requests"]["errors"]) == (True, 0)
    assert found["requests"]["computed"] > 0
    installed("report", "--out", "out")
    shutil.rmtree(environment)


def test_the_gpu_bundles_packages_resolve_together_and_are_pinned(tmp_path):
    wheel(tmp_path, "tensorrt", "11.0")  # NVIDIA's own index has the real one
    found = collecting.resolve(collecting.Wanted("gpu", cluster=True, tensorrt=tmp_path))
    needed = {"onnxruntime-gpu", "tensorrt-rtx-cu13-libs", "nvidia-cudnn-cu13", "tensorrt", "peft"}
    assert needed <= found.keys()
    assert "onnxruntime" not in found
    assert "+cpu" not in found["torch"]
    assert found.keys() - collecting.pinned(collecting.PINS, collecting.MORE_PINS) == {"tensorrt"}
