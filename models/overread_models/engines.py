"""An artifact's TensorRT engines: one set for each library version and GPU, built when needed."""

import importlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import platformdirs

from overread.core.errors import ModelError
from overread.core.files import atomic_folder, file_digest
from overread.core.hashing import digest
from overread.core.progress import Progress, tracked
from overread_models import gpu
from overread_models.artifact import ENGINES, Artifact, changed
from overread_models.backends import Graph, GraphFailure, failures
from overread_models.backends.cuda import Stream
from overread_models.backends.trt import Shapes, TrtGraph, TrtRuntime
from overread_models.backends.trt_decoder import ATTENTION, STEPS, AttentionEngines, TrtDecoder
from overread_models.decoding import buckets
from overread_models.runtime_config import RuntimeConfig

FULL, RTX = "tensorrt", "tensorrt_rtx"
REWRITES_VERSION = 1
"""Raise it when a graph is rewritten or built differently, so that no older engine is used."""

_RECORD = "engines.json"
_PORTABLE = ("8.0", "8.6", "8.9", "12.0", "12.1")
"""The compute capabilities that TensorRT-RTX builds for when it is given none."""


@dataclass(frozen=True, slots=True)
class Target:
    """All that a set of engines depends on. With no `gpu`, they suit any GPU in `_PORTABLE`.

    `recipe` is a hash of the model, of the shapes that are built for, and of `REWRITES_VERSION`.
    """

    recipe: str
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
            return self._graphs(TrtRuntime(trt, stream, self._kernels()))
        except (GraphFailure, ImportError, OSError, RuntimeError) as error:
            failures.refuse_if_explained("TensorRT", error, on_gpu=True)
            raise ModelError(
                f"TensorRT cannot start. {error}", remedy="`overread doctor` checks the driver."
            ) from error

    def _kernels(self) -> Path:
        """Return a folder for compiled kernels. That of a bundled model cannot be written to."""
        card = gpu.find()
        name = digest([self.files, card and (card.name, card.capability)])[:16]
        return platformdirs.user_cache_path("overread") / "tensorrt" / name

    def _graphs(self, runtime: TrtRuntime) -> dict[str, Graph]:
        graphs: dict[str, Graph] = {}
        pieces: dict[str, list[TrtGraph]] = {}
        bucketed = ("embed", "head") if "copy.engine" in self.files else ()
        for path in sorted(self.folder / name for name in self.files):
            name, _, piece = path.stem.partition(".")
            if piece:
                pieces.setdefault(name, []).append(TrtGraph(path, runtime, Shapes.STEADY))
            elif not name.startswith(ATTENTION):
                shapes = Shapes.FEW if name in bucketed else Shapes.MANY
                graphs[name] = TrtGraph(path, runtime, shapes)
        attention = AttentionEngines(self.folder, runtime)
        return graphs | {name: TrtDecoder(each, attention) for name, each in pieces.items()}


def installed() -> dict[str, str]:
    """Return each installed TensorRT library's version, without the slow import."""
    owners = metadata.packages_distributions()
    return {name: metadata.version(owners[name][0]) for name in (FULL, RTX) if name in owners}


def library() -> tuple[str, str]:
    """Return the name and version of the library to use. Only TensorRT-RTX builds with no GPU."""
    usable = [found for found in installed().items() if gpu.find() or found[0] == RTX]
    if not usable or not find_spec("cuda") or not find_spec("onnx"):
        raise ModelError(
            "TensorRT is not installed, or needs a GPU to build with.",
            remedy="Install overread with its `tensorrt-rtx` extra, or on the GPU workstation "
            "with its `tensorrt` extra.",
        )
    return usable[0]


def obtain(artifact: Artifact, progress: Progress) -> Engines:
    """Return engines that suit this machine's GPU and library version, building them if need be."""
    card = gpu.find()
    jobs = build_jobs(artifact.graphs(), artifact.runtime_config)
    shapes = [(job["profile"], job["capacities"]) for job in jobs.values()]
    recipe = digest([artifact.digest, REWRITES_VERSION, shapes])
    exact = Target(recipe, *library(), f"{card.name}, {card.capability}" if card else None)
    portable = [replace(exact, gpu=None)] if card and card.capability in _PORTABLE else []
    for target in (exact, *portable):
        if target.folder(artifact).is_dir():
            return _open(artifact, target)
    if not os.access(artifact.folder, os.W_OK):
        raise ModelError(
            f"Model {artifact.folder.name} needs new engines, and its folder cannot be written to.",
            remedy=f"Copy {artifact.folder} into the site's models folder.",
        )
    with atomic_folder(exact.folder(artifact)) as draft:
        for name in tracked(list(jobs), "Building engines", progress):
            _build(exact, name, jobs[name], draft)
        record = {"target": asdict(exact), "files": _hashes(draft)}
        (draft / _RECORD).write_text(json.dumps(record, indent=1))
    return Engines(exact.folder(artifact), exact, record["files"])


def build_jobs(graphs: Mapping[str, Path], config: RuntimeConfig) -> dict[str, dict[str, Any]]:
    """Return the arguments of `trt_builder.sources` for each run of the builder, by name."""
    in_place = "copy" in graphs
    axes = (buckets.profile(config) if in_place else _appending_axes(config)) | _vision_axes(config)

    def job(paths: Sequence[Path], sizes: Sequence[int] = ()) -> dict[str, Any]:
        return {"graphs": list(map(str, paths)), "profile": axes, "capacities": sizes}

    jobs = {path.name: job([path]) for path in graphs.values()}
    if in_place:
        decoders = [path for name, path in graphs.items() if name.startswith("decoder")]
        jobs[ATTENTION] = job(decoders, capacities(config))
    return jobs


def limits(artifact: Artifact) -> dict[str, Any]:
    """Return the arguments that keep a `Decoder` to the shapes that attention was built for."""
    if "copy" not in artifact.graphs():
        return {}
    return {"capacities": capacities(artifact.runtime_config), "most_new": max(STEPS)}


def capacities(config: RuntimeConfig) -> list[int]:
    """Return every capacity that a KV cache may have on a GPU."""
    rounded = buckets.Buckets(config, on_gpu=True).capacity
    found = [rounded(1)]
    while found[-1] < config.context + config.pack:
        found.append(rounded(found[-1] + 1))
    return found


def _appending_axes(config: RuntimeConfig) -> dict[str, tuple[int, int, int]]:
    """Return each axis's minimum, optimum and maximum length in format 2."""
    new = (1, min(64, config.pack), config.pack)
    past = (0, min(512, config.context), config.context)
    return {
        "new": new,
        "past": past,
        "total": (new[0] + past[0], new[1] + past[1], new[2] + past[2]),
        "second": past,
        "kept": (1, *past[1:]),
        "reads": (1, min(8, config.pack), config.pack),
    }


def _vision_axes(config: RuntimeConfig) -> dict[str, tuple[int, int, int]]:
    axes = {}
    if most := config.max_patches:
        block = config.preprocessing["merge"] ** 2
        axes["patches"] = (block, most // 2 // block * block, most)
        if side := config.preprocessing.get("window"):
            # An image one block high has the most windows for its patches.
            thinnest = most // (side * config.preprocessing["merge"]) + 2
            axes["windows"] = (2, max(most // 2 // side**2, 2), thinnest)
    return axes


def _build(target: Target, name: str, job: Mapping[str, Any], folder: Path) -> None:
    arguments = [target.library, folder, json.dumps(job)]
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
            f"TensorRT could not build {name}: {said}",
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
