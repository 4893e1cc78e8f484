"""An artifact's TensorRT engines: one set for each library version and GPU, built when needed."""

import importlib
import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from overread.core.errors import ModelError
from overread.core.files import atomic_folder, file_digest
from overread.core.hashing import digest
from overread.core.progress import Progress, tracked
from overread_models import gpu
from overread_models.artifact import ENGINES, Artifact, changed
from overread_models.backends import Graph, GraphFailure
from overread_models.backends.cuda import Stream
from overread_models.backends.trt import TrtGraph
from overread_models.runtime_config import RuntimeConfig

FULL, RTX = "tensorrt", "tensorrt_rtx"
_RECORD = "engines.json"
_PORTABLE = ("8.0", "8.6", "8.9", "12.0", "12.1")
"""The compute capabilities that TensorRT-RTX builds for when it is given none."""


@dataclass(frozen=True, slots=True)
class Target:
    """All that a set of engines depends on. With no `gpu`, they suit any GPU in `_PORTABLE`."""

    artifact: str
    library: str
    version: str
    gpu: str | None

    def folder(self, artifact: Artifact) -> Path:
        return artifact.folder / ENGINES / f"{self.library}-{self.version}-{digest(self)[:12]}"


@dataclass(frozen=True, slots=True)
class Engines:
    folder: Path
    target: Target
    files: Mapping[str, str]

    def load(self) -> dict[str, Graph]:
        try:
            # CUDA first: where it cannot start, TensorRT would crash rather than say so.
            stream = Stream()
            trt = importlib.import_module(self.target.library)
        except (GraphFailure, ImportError, OSError) as error:
            raise ModelError(
                f"TensorRT cannot start. {error}", remedy="`overread doctor` checks the driver."
            ) from error
        runtime = trt.Runtime(trt.Logger(trt.Logger.ERROR))
        paths = (self.folder / name for name in self.files)
        return {path.stem: TrtGraph(path, trt, runtime, stream) for path in paths}


def installed() -> dict[str, str]:
    """Return each installed TensorRT library's version, without the slow import."""
    owners = metadata.packages_distributions()
    return {name: metadata.version(owners[name][0]) for name in (FULL, RTX) if name in owners}


def library() -> tuple[str, str]:
    """Return the name and version of the library to use. Only TensorRT-RTX builds with no GPU."""
    usable = [found for found in installed().items() if gpu.find() or found[0] == RTX]
    if not usable or not find_spec("cuda"):
        raise ModelError(
            "TensorRT is not installed, or needs a GPU to build with.",
            remedy="Install overread with its `tensorrt-rtx` extra, or on the GPU workstation "
            "with its `tensorrt` extra.",
        )
    return usable[0]


def obtain(artifact: Artifact, progress: Progress) -> Engines:
    """Return engines that suit this machine's GPU and library version, building them if need be."""
    card = gpu.find()
    exact = Target(artifact.digest, *library(), f"{card.name}, {card.capability}" if card else None)
    portable = [replace(exact, gpu=None)] if card and card.capability in _PORTABLE else []
    for target in (exact, *portable):
        if target.folder(artifact).is_dir():
            return _open(artifact, target)
    with atomic_folder(exact.folder(artifact)) as draft:
        for graph in tracked(artifact.graphs().values(), "Building engines", progress):
            _build(exact, graph, draft / f"{graph.stem}.engine", artifact.runtime_config)
        record = {"target": asdict(exact), "files": _hashes(draft)}
        (draft / _RECORD).write_text(json.dumps(record, indent=1))
    return Engines(exact.folder(artifact), exact, record["files"])


def profile(config: RuntimeConfig) -> dict[str, tuple[int, int, int]]:
    """Return each axis's minimum, optimum and maximum length. The decode loop stays within them."""
    new = (1, min(64, config.pack), config.pack)
    past = (0, min(512, config.context), config.context)
    axes = {
        "new": new,
        "past": past,
        "total": (new[0] + past[0], new[1] + past[1], new[2] + past[2]),
        "second": past,
        "kept": (1, *past[1:]),
        "reads": (1, min(8, config.pack), config.pack),
    }
    if most := config.max_patches:
        block = config.preprocessing["merge"] ** 2
        axes["patches"] = (block, most // 2 // block * block, most)
        if side := config.preprocessing.get("window"):
            # An image one block high has the most windows for its patches.
            thinnest = most // (side * config.preprocessing["merge"]) + 2
            axes["windows"] = (2, max(most // 2 // side**2, 2), thinnest)
    return axes


def _build(target: Target, graph: Path, engine: Path, config: RuntimeConfig) -> None:
    arguments = [target.library, graph, engine, json.dumps(profile(config))]
    program = [
        sys.executable,
        "-P",
        "-m",
        "overread_models.backends.trt_builder",
        *map(str, arguments),
    ]
    if target.gpu:
        program.append("here")
    done = subprocess.run(program, capture_output=True, text=True)
    if done.returncode:
        said = (done.stderr + done.stdout).strip()[-400:] or f"it ended with {done.returncode}"
        raise ModelError(
            f"TensorRT could not build {graph.name}: {said}",
            remedy="Check the free memory and disk space, or convert with --runtime onnx.",
        )


def _open(artifact: Artifact, target: Target) -> Engines:
    folder = target.folder(artifact)
    found = {"target": asdict(target), "files": _hashes(folder)}
    try:
        intact = json.loads((folder / _RECORD).read_bytes()) == found
    except (OSError, ValueError):
        intact = False
    if not intact:
        raise changed(artifact.folder, {f"{ENGINES}/{folder.name}"})
    return Engines(folder, target, found["files"])


def _hashes(folder: Path) -> dict[str, str]:
    return {path.name: file_digest(path) for path in sorted(folder.glob("*.engine"))}
