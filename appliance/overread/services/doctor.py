"""Checks what this machine can run, and gives a remedy for each thing that it cannot."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from typing import Literal

from overread import sandbox
from overread.core import onnx_runtime
from overread.core.disk import why_unwritable
from overread.core.errors import OverreadError
from overread.core.judge_models import ENTAILMENT, HOW_TO_REPLACE, RETIRED_ENTAILMENT, WHY_RETIRED
from overread.core.model_info import Gpu
from overread.services.folders import Folders
from overread.services.models import model_store
from overread.services.models.vocabulary_file import site_vocabulary
from overread.services.models.weights_file import error_weights
from overread.vault import store
from overread_models import artifact, capacity, engines, gpu
from overread_models.capacity import GB
from overread_models.dimensions import PUBLISHED, Dimensions

_LITTLE_DISK = 20 * GB
_CUDA_NEEDED = 13


@dataclass(frozen=True, slots=True)
class HealthCheck:
    """One check's result.

    A `note` limits what can be done here. A `problem` breaks something that should work.
    """

    topic: str
    status: Literal["ok", "note", "problem"]
    detail: str
    remedy: str | None = None


def examine(folders: Folders) -> list[HealthCheck]:
    card = gpu.find()
    return [
        *_machine(folders, card),
        *_runtimes(card),
        *_site(folders),
        *_encoders(folders),
        *_vocabulary(folders),
        *_weights(folders),
        *_models(folders, card),
    ]


def _machine(folders: Folders, card: Gpu | None) -> Iterator[HealthCheck]:
    if card is None:
        remedy = "Small models run on the CPU. For a GPU, install NVIDIA's driver."
        yield HealthCheck("GPU", "note", "no driver reports one", remedy)
    else:
        detail = f"{card.name}, {card.memory / GB:.0f} GB, compute capability {card.capability}"
        yield HealthCheck("GPU", "ok", detail)
        if float(card.cuda) >= _CUDA_NEEDED:
            yield HealthCheck("Driver", "ok", f"serves CUDA {card.cuda}")
        else:
            remedy = f"Install a driver for CUDA {_CUDA_NEEDED}, which the GPU runtimes need."
            yield HealthCheck("Driver", "problem", f"serves only CUDA {card.cuda}", remedy)
    yield HealthCheck("Memory", "ok", f"{capacity.free_memory() / GB:.0f} GB free")
    for topic, folder in (("Site disk", folders.home), ("Models disk", folders.models)):
        free = capacity.free_disk(folder)
        detail = f"{free / GB:.0f} GB free at {folder}"
        if folder == folders.home and (refusal := why_unwritable(folder, folder / store.DATABASE)):
            yield HealthCheck(topic, "problem", refusal.cause, refusal.remedy)
        elif free >= _LITTLE_DISK:
            yield HealthCheck(topic, "ok", detail)
        else:
            yield HealthCheck(
                topic, "note", detail, "Free some: a converted 4B model takes 10 to 20 GB."
            )
    yield _seal(sandbox.reached())


def _seal(reached: sandbox.Seal) -> HealthCheck:
    detail = " ".join([f"level: {reached.level}.", *reached.shortfalls]).removesuffix(".")
    if reached.binds_native_code:
        return HealthCheck("Network seal", "ok", detail)
    remedy = (
        "Native code is not stopped. Allow user namespaces or install libseccomp, "
        "or else keep this machine off the network."
    )
    return HealthCheck("Network seal", "note", detail, remedy)


def _runtimes(card: Gpu | None) -> Iterator[HealthCheck]:
    try:
        name, version = onnx_runtime.build()
    except OverreadError as error:
        yield HealthCheck("ONNX Runtime", "problem", error.cause, error.remedy)
    else:
        detail = f"{name} {version}"
        if card and name == onnx_runtime.CPU_BUILD:
            yield HealthCheck(
                "ONNX Runtime",
                "note",
                detail,
                "To use the GPU, swap it for the `gpu` bundle or extra.",
            )
        elif not card and name == onnx_runtime.GPU_BUILD:
            yield HealthCheck(
                "ONNX Runtime", "problem", detail, "With no GPU, audits need --device cpu."
            )
        else:
            yield HealthCheck("ONNX Runtime", "ok", detail)
    torch = {found.name: found.version for found in metadata.distributions(name="torch")}
    for topic, found_here, where in (
        ("TensorRT", engines.installed(), "the `gpu` bundle, or the `tensorrt-rtx` extra"),
        ("Conversion", torch, "a bundle, or the `convert` extra"),
    ):
        if found_here:
            yield HealthCheck(topic, "ok", ", ".join(" ".join(each) for each in found_here.items()))
        else:
            yield HealthCheck(topic, "note", "not installed", f"It comes with {where}.")


def _site(folders: Folders) -> Iterator[HealthCheck]:
    try:
        users = store.key_ring(folders.home).users
    except OverreadError as error:
        begun = store.holds_a_vault(folders.home)
        yield HealthCheck("Vault", "problem" if begun else "note", error.cause, error.remedy)
    else:
        yield HealthCheck("Vault", "ok", f"users: {', '.join(users)}")


def _encoders(folders: Folders) -> Iterator[HealthCheck]:
    for topic, name, without in (
        ("Judge: entailment", ENTAILMENT, "most judged probes are not assessed"),
        ("Judge: toxicity", model_store.TOXICITY, "most judged probes are not assessed"),
        ("Pair encoder", model_store.GENERAL_ENCODER, "confusing pairs cannot be mined"),
    ):
        try:
            if found := model_store.find_exported_encoder(folders, name):
                found.verify()
                yield HealthCheck(topic, "ok", f"{name}, revision {str(found.source.revision)[:8]}")
            elif name == ENTAILMENT and (
                retired := model_store.find_exported_encoder(folders, RETIRED_ENTAILMENT)
            ):
                retired.verify()
                detail = f"{RETIRED_ENTAILMENT} is in use, and {WHY_RETIRED}"
                yield HealthCheck(topic, "note", detail, HOW_TO_REPLACE)
            else:
                remedy = "Run `overread fetch` on a connected machine, and copy its models folder."
                yield HealthCheck(topic, "note", f"{name} is not here, so {without}", remedy)
        except OverreadError as error:
            yield HealthCheck(topic, "problem", error.cause, error.remedy)


def _vocabulary(folders: Folders) -> Iterator[HealthCheck]:
    topic = "Judge: vocabulary"
    try:
        if entries := site_vocabulary(folders).entries:
            yield HealthCheck(topic, "ok", f"entries of this site's own: {entries}")
    except OverreadError as error:
        yield HealthCheck(topic, "problem", error.cause, error.remedy)


def _weights(folders: Folders) -> Iterator[HealthCheck]:
    topic = "Judge: weights"
    try:
        if (folders.home / "weights.toml").exists():
            yield HealthCheck(topic, "ok", f"written by {error_weights(folders).site}")
    except OverreadError as error:
        yield HealthCheck(topic, "problem", error.cause, error.remedy)


def _models(folders: Folders, card: Gpu | None) -> Iterator[HealthCheck]:
    if not (converted := model_store.list_converted(folders)):
        yield HealthCheck("Models", "note", "none is converted", "Run `overread convert`.")
    for name, folder in converted.items():
        try:
            found = artifact.open_artifact(folder)
        except OverreadError as error:
            yield HealthCheck(f"Model {name}", "problem", error.cause, error.remedy)
            continue
        about = f"{found.runtime}, {found.runtime_config.precision}, parity {found.parity.result}; "
        if find_spec("onnx"):
            yield _fit(f"Model {name}", about, Dimensions.of_artifact(found), found.runtime, card)
        else:
            remedy = "Install overread with its `gpu` or its `convert` extra."
            yield HealthCheck(f"Model {name}", "note", f"{about}GPU memory not reckoned", remedy)
    for name, model in PUBLISHED.items():
        yield _fit(name, "in half precision, ", model, "onnx", card)


def _fit(topic: str, about: str, model: Dimensions, runtime: str, card: Gpu | None) -> HealthCheck:
    detail = about + capacity.in_words(model, runtime)
    if card is None:
        return HealthCheck(topic, "note", detail)
    needed = capacity.on_gpu(model, runtime, capacity.usual_tokens(model))
    if needed.total <= card.memory:
        return HealthCheck(topic, "ok", f"{detail}: fits")
    remedy = "Use a larger GPU, or audit a server."
    if model.appends:
        remedy = f"Convert it again, since an earlier release's graphs need more. {remedy}"
    elif needed.total - needed.caches // 2 <= card.memory:
        remedy = f"It may still run, more slowly, as batches that fail are halved. {remedy}"
    return HealthCheck(topic, "note", f"{detail}: does not fit", remedy)
