"""Loads an artifact or published weights on exactly the backend that was asked for."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from importlib import metadata
from types import ModuleType

from tokenizers import Tokenizer

from overread.core import onnx_runtime
from overread.core.errors import ModelError
from overread.core.hashing import digest
from overread.core.model_info import Gpu, LocalModelInfo
from overread.core.progress import Progress, unwatched
from overread.core.provenance import ParityPass, Provenance
from overread.core.reasoning_marks import MARK
from overread_models import engines, gpu, neighbours, parity
from overread_models.artifact import TOKENIZER, Artifact
from overread_models.backends import Graph, ort
from overread_models.decoding.decode import Decoder
from overread_models.weights import Weights, require_torch

DECODE_VERSION = 1
"""Raise it when a change to preprocessing or decoding could change a reply."""

GENERAL_VERSION = "1"
"""Likewise, for the general route."""


@dataclass(frozen=True, slots=True)
class Runnable:
    """A model on one backend.

    Attributes:
        info: What a run records of it.
        load_with_suite: Loads the model, and the parity suite that it must pass.
        has_stored_suite: Its suite is the one that it was converted with, and not today's.
    """

    info: LocalModelInfo
    load: Callable[[], Decoder]
    load_with_suite: Callable[[], tuple[Decoder, parity.ParitySuite]]
    has_stored_suite: bool = True

    def check(self, progress: Progress = unwatched) -> ParityPass:
        """Return the record of a pass, or raise `ParityError`."""
        about = self.info
        model, suite = self.load_with_suite()
        with closing(model):
            progress("Checking parity", 0, 2)
            found = suite.run(model, parity.limits(about.precision, on_gpu=bool(about.gpu)))
            record = found.record(about.runtime, about.identity)
            progress("Checking parity", 1, 2)
            record = record.replace(neighbours=neighbours.measure(model, about.runtime))
            progress("Checking parity", 2, 2)
        return record


def default_device(runtime: str) -> str:
    """Choose by the installed runtime, so that a broken GPU driver never leads to the CPU."""
    return (
        "cuda"
        if runtime == "tensorrt" or onnx_runtime.build()[0] == onnx_runtime.GPU_BUILD
        else "cpu"
    )


def from_artifact(
    artifact: Artifact, device: str | None = None, progress: Progress = unwatched
) -> Runnable:
    """Return a converted model on a backend. A TensorRT one can also run its ONNX on the CPU."""
    device, config = device or default_device(artifact.runtime), artifact.runtime_config
    if device != "cpu" and artifact.graphs().keys().isdisjoint({"join", "copy"}):
        raise ModelError(
            f"Model {artifact.folder.name} has format 1, which runs only on the CPU.",
            remedy="Convert it again, or give --device cpu.",
        )
    card: Gpu | None
    graphs: Callable[[], Mapping[str, Graph]]
    limits = {}
    if artifact.runtime == "tensorrt" and device == "cuda":
        card = gpu.require("Running a TensorRT engine")
        built = engines.obtain(artifact, progress)
        runtime, graphs = built.target.library.replace("_", "-"), built.load
        limits = engines.limits(artifact)
        versions = {runtime: built.target.version, "engines": digest(built.files)}
    else:
        card = _onnx_runtime_gpu(device, config.precision)
        runtime, versions = f"onnx-{device}", dict([onnx_runtime.build()])
        graphs = partial(_ort_graphs, artifact, device)

    def load() -> Decoder:
        tokenizer = Tokenizer.from_file(str(artifact.folder / TOKENIZER))
        return Decoder(config, tokenizer, graphs(), on_gpu=bool(card), **limits)

    versions |= _reasoning_version(config.template)
    build = _Build(artifact.digest, runtime, versions, card, config.precision, config.max_pixels)
    info = build.describe(artifact.folder.name, config.family, artifact.source)
    return Runnable(info, load, lambda: (load(), parity.read_parity_suite(artifact.folder)))


def from_weights(
    weights: Weights,
    precision: str | None = None,
    device: str | None = None,
    progress: Progress = unwatched,
) -> Runnable:
    """Return published weights on torch: with their family's decoder, or on the general route."""
    is_general = weights.takes_general_route
    require_torch(*(["peft"] if weights.adapter else []))
    from overread_models.export import running

    device = device or running.default_device()
    card = running.require_cuda() if device == "cuda" else None
    precision = weights.precision(precision, on_gpu=bool(card))
    versions = {name: metadata.version(name) for name in ("torch", "transformers")}
    route: ModuleType = running
    particulars: dict[str, object] = {}
    if is_general:
        from overread_models.general import architecture
        from overread_models.general import running as route

        versions |= {"general": GENERAL_VERSION, **architecture.require(weights, on_gpu=bool(card))}
        particulars["abilities"] = architecture.abilities(weights)
        if quantisation := weights.quantisation():
            particulars["quantisation"] = quantisation.name
    family = str(weights.config()["model_type"]) if is_general else weights.family().name
    source = weights.provenance()
    versions |= _reasoning_version(weights.chat_settings())
    if precision != "fp32":
        versions["head"] = "fp32"  # logits were once rounded
    content, runtime = digest(source.content), f"{'general' if is_general else 'torch'}-{device}"
    build = _Build(content, runtime, versions, card, precision, weights.max_pixels)
    name = f"{source.name} + {source.adapter.name}" if source.adapter else source.name
    return Runnable(
        build.describe(name, family, source).replace(**particulars),
        partial(route.load, weights, precision, device),
        partial(route.load_with_parity_suite, weights, precision, device, progress),
        has_stored_suite=False,
    )


def _reasoning_version(template: str) -> dict[str, str]:
    """Version the keeping of reasoning marks apart, so that other models keep their replies."""
    return {"reasoning_marks": "1"} if MARK.search(template) else {}


def _onnx_runtime_gpu(device: str, precision: str) -> Gpu | None:
    if device == "cpu":
        if precision == "bf16":
            raise ModelError(
                "ONNX Runtime cannot run bf16 on a CPU, so this model's parity is pending.",
                remedy="Audit it on the GPU workstation, or convert it with --precision fp32.",
            )
        return None
    if onnx_runtime.build()[0] != onnx_runtime.GPU_BUILD:
        raise ModelError(
            "The installed ONNX Runtime has no CUDA.",
            remedy="Swap onnxruntime for overread's `gpu` extra, or give --device cpu.",
        )
    return gpu.require("ONNX Runtime's CUDA provider")


def _ort_graphs(artifact: Artifact, device: str) -> dict[str, Graph]:
    return {name: ort.OrtGraph(path, device) for name, path in artifact.graphs().items()}


@dataclass(frozen=True, slots=True)
class _Build:
    """All that could change a model's replies."""

    artifact: str
    runtime: str
    versions: Mapping[str, str]
    gpu: Gpu | None
    precision: str
    max_pixels: int | None

    def describe(self, name: str, family: str, source: Provenance) -> LocalModelInfo:
        shared = {each: metadata.version(each) for each in ("pillow", "tokenizers")}
        decisive = asdict(self)
        decisive["versions"] = {"decode": DECODE_VERSION, **self.versions, **shared}
        return LocalModelInfo(
            name=name,
            family=family,
            source=source,
            identity=digest(decisive),
            abilities=("questions", "continuations", "embeddings"),
            **decisive,
        )
