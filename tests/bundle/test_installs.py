"""The declared dependencies, the ways to install with pip, and the GPU bundle's packages."""

import ast
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from overread_bundle import collecting
from stand_ins import wheel
from support import DATA
from workstation import PROJECT

downloads = pytest.mark.usefixtures("public_data")  # its presence says that tests may download

DECLARED = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
EXTRAS = DECLARED["optional-dependencies"].keys() - {"dev"}
SOURCES = ("appliance", "models", "tui")


def requirements(*extras):
    optional = (line for extra in extras for line in DECLARED["optional-dependencies"][extra])
    return list(map(Requirement, [*DECLARED["dependencies"], *optional]))


def imported_packages():
    for path in (path for name in SOURCES for path in (PROJECT / name).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    declared = {canonicalize_name(each.name) for each in requirements(*EXTRAS)}
    outside = set(imported_packages()) - sys.stdlib_module_names
    owners = packages_distributions()
    undeclared = {
        name
        for name in outside - {"overread", "overread_models", "overread_tui"}
        if declared.isdisjoint(map(canonicalize_name, owners.get(name, [name])))
    }
    assert undeclared == set()


def test_every_range_has_both_ends_and_holds_its_pinned_version():
    lines = (collecting.PINS.read_text() + collecting.MORE_PINS.read_text()).split()
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    for each in requirements(*EXTRAS):
        assert {part.operator for part in each.specifier} in ({">=", "<"}, {"~="}, {"=="}), each
        if pin := pins.get(canonicalize_name(each.name)):
            assert pin in each.specifier, each


def run(*command, **options):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)


@pytest.fixture
def repository(tmp_path):
    """What would be committed of the working tree, as a repository of its own."""
    (folder := tmp_path / "repository").mkdir()
    for name in SOURCES:
        shutil.copytree(PROJECT / name, folder / name)
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(PROJECT / name, folder)
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", cwd=folder)
    return folder


def oldest_versions(path):
    """Write a constraints file that holds each package at the start of its declared range."""
    floors = (
        f"{each.name}=={part.version}"
        for each in requirements("cpu")
        for part in each.specifier
        if part.operator != "<"
    )
    path.write_text("\n".join(floors))
    return path


@pytest.mark.slow
@downloads
@pytest.mark.parametrize(("source", "versions"), [("wheel", "newest"), ("git", "oldest")])
def test_a_converted_model_is_audited_and_its_report_verified_after_installing(
    source, versions, repository, overread, folders, vault, studies, tiny, tmp_path
):
    """The newest versions are those that pip takes with no constraints at all."""
    wanted = [f"overread[cpu] @ git+file://localhost{repository}"]
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        wanted = [f"{next(tmp_path.glob('overread-*.whl'))}[cpu]"]
    if versions == "oldest":
        wanted += ["--constraint", oldest_versions(tmp_path / "oldest.txt")]
    run(sys.executable, "-m", "venv", "--without-pip", environment := tmp_path / "environment")
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python", "install")
    # pip compiles nothing, so the first command keeps what it compiles for the others.
    for inherited in ("PYTHONPATH", "PIP_CONSTRAINT", "PYTHONDONTWRITEBYTECODE"):
        overread.environment.pop(inherited, None)
    run(*pip, "--no-compile", *wanted, env=overread.environment)
    shutil.rmtree(repository)
    # With these, the judge uses its tokenizers too.
    shutil.copytree(DATA / "release-1/models/_encoders", folders.models / "_encoders")

    def installed(*arguments):
        return overread.json(*arguments, python=environment / "bin/python")

    run(environment / "bin/overread", "--version", env=overread.environment)
    installed("ingest", studies / "dicom", "--labels", studies / "labels.csv", "--cohort", "chest")
    found = installed("audit", "--model", "tiny", "--cohort", "chest", "--limit", 2, "--sample", 1)
    assert (found["complete"], found["requests"]["errors"]) == (True, 0)
    assert found["requests"]["computed"] > 0
    signed = installed("report", "--out", "out")
    assert installed("verify", "out", "--fingerprint", signed["fingerprint"])["verified"]
    shutil.rmtree(environment)


@pytest.mark.slow
@downloads
def test_the_gpu_bundles_packages_resolve_together_and_are_pinned(tmp_path):
    wheel(tmp_path, "tensorrt", "11.0")  # NVIDIA's own index has the real one
    found = collecting.resolve(collecting.BundleSpec("gpu", cluster=True, tensorrt=tmp_path))
    needed = {"onnxruntime-gpu", "tensorrt-rtx-cu13-libs", "nvidia-cudnn-cu13", "tensorrt", "peft"}
    assert needed <= found.keys()
    assert "onnxruntime" not in found
    assert "+cpu" not in found["torch"]
    assert found.keys() - collecting.pinned(collecting.PINS, collecting.MORE_PINS) == {"tensorrt"}
