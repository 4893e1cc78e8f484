"""Says by which routes a weights folder can be audited, and what each needs."""

import math
import shlex
from collections.abc import Callable
from typing import Literal

from overread.core import onnx_runtime
from overread.core.errors import OverreadError
from overread.core.records import Record
from overread.services.folders import Folders
from overread.services.models import model_store
from overread_models import capacity, engines, gpu
from overread_models.capacity import GB
from overread_models.dimensions import Dimensions
from overread_models.runtime_config import PRECISIONS
from overread_models.weights import Weights, require_torch, unreadable

_TOKENS = 4096


class Route(Record):
    """One way to audit a model.

    Attributes:
        status: It is `ready` on this machine, `needs` something first, or is `closed` to the model.
    """

    name: str
    status: Literal["ready", "needs", "closed"]
    detail: str
    needs: tuple[str, ...] = ()
    command: str | None = None


class Routes(Record):
    """A model's routes. `default` is the one that `audit` takes with its folder, if any."""

    architecture: str
    quantisation: str | None
    default: str | None
    routes: tuple[Route, ...]


def routes_of(folders: Folders, source: str) -> Routes:
    weights, named = model_store.find_weights(folders, source), shlex.quote(source)
    quantisation, architecture = weights.quantisation(), str(weights.config()["model_type"])
    if not weights.parameters():
        raise unreadable(weights.folder, "it has no weights")
    general = _general(weights, f"overread audit --model {named}")
    server = Route(
        name="server",
        status="needs",
        detail="A server runs the model, with any code of its own. It gives no embeddings.",
        needs=("A local server with OpenAI's interface, such as vLLM or llama.cpp.",),
        command="overread audit --model URL --served-model ID",
    )
    default = "general" if weights.takes_general_route else "torch"
    return Routes(
        architecture=architecture,
        quantisation=quantisation.name if quantisation else None,
        default=None if default == "general" and general.status == "closed" else default,
        routes=(*_of_family(weights, named), general, server),
    )


def _of_family(weights: Weights, named: str) -> list[Route]:
    if what := weights.why_no_family():
        why = f"{what} has no family file."
        return [Route(name=n, status="closed", detail=why) for n in ("onnx", "tensorrt", "torch")]
    convert, exporter = f"overread convert {named} --name NAME", lambda: require_torch("onnxscript")
    model = _dimensions(weights)

    def on_gpu(runtime: str) -> str:
        return f" In half precision it {capacity.in_words(model, runtime)}." if model else ""

    return [
        _open(
            "onnx",
            f"Converted, on ONNX Runtime.{on_gpu('onnx')}",
            convert,
            exporter,
            onnx_runtime.build,
        ),
        _open(
            "tensorrt",
            f"Converted, on TensorRT.{on_gpu('tensorrt')}",
            f"{convert} --runtime tensorrt",
            exporter,
            engines.library,
            lambda: gpu.require("Running a TensorRT engine"),
        ),
        _open(
            "torch",
            f"Unconverted, with overread's own decoder. {_size(weights)}{on_gpu('torch')}",
            f"overread audit --model {named}",
            require_torch,
        ),
    ]


def _dimensions(weights: Weights) -> Dimensions | None:
    """Return a model's dimensions, if transformers is here and can read its config."""
    try:
        require_torch()
        from overread_models.export.published import reading
        from overread_models.general.architecture import read_config

        with reading(weights.folder):
            config, precision = read_config(weights), weights.precision(None, on_gpu=True)
            return Dimensions.of_config(config, weights.parameters(), precision)
    except OverreadError:
        return None


def _general(weights: Weights, command: str) -> Route:
    detail = f"Unconverted, on transformers' own model. {_size(weights)}"
    command += "" if weights.takes_general_route else " --general"
    if (route := _open("general", detail, command, require_torch)).needs:
        return route
    from overread_models.general import architecture

    try:
        architecture.model_class(weights)
        if quantisation := weights.quantisation():
            quantisation.require_known()
    except OverreadError as error:
        return Route(name="general", status="closed", detail=error.cause)
    has_gpu, detail = gpu.find() is not None, detail + _general_on_gpu(weights)
    return _open("general", detail, command, lambda: architecture.require(weights, on_gpu=has_gpu))


def _general_on_gpu(weights: Weights) -> str:
    """Give a lower bound, since what an architecture's own code holds meanwhile is not known."""
    from overread_models.general.architecture import token_bytes

    precision = weights.precision(None, on_gpu=True)
    if not (token := token_bytes(weights, PRECISIONS[precision])):
        return ""
    least = _held(weights, precision)[0] + 4 * _TOKENS * token  # a batch, its copy and prefixes
    return (
        f" On a GPU it needs at least {math.ceil(least / GB)} GB for requests of {_TOKENS:,} "
        "tokens, and scratch memory besides."
    )


def _open(name: str, detail: str, command: str, *checks: Callable[[], object]) -> Route:
    needs = []
    for check in checks:
        try:
            check()
        except OverreadError as error:
            needs.append(f"{error.cause} {error.remedy}")
    status: Literal["ready", "needs"] = "needs" if needs else "ready"
    return Route(name=name, status=status, detail=detail, needs=tuple(needs), command=command)


def _size(weights: Weights) -> str:
    """Say how much memory the weights take, here, and whether that is more than there is."""
    card = gpu.find()
    size, form = _held(weights, weights.precision(None, on_gpu=bool(card)))
    free, place = (card.memory, "the GPU has") if card else (capacity.free_memory(), "is free")
    too_large = f", which is more than {place}" if size > free else ""
    return f"Its weights take {size / GB:.1f} GB {form}{too_large}."


def _held(weights: Weights, precision: str) -> tuple[int, str]:
    """Return the bytes of the loaded weights, and in what form they are held."""
    quantisation = weights.quantisation()
    if quantisation and not quantisation.is_expanded:
        return sum(path.stat().st_size for path in weights.shards()), "as stored"
    packed = 2 if quantisation and quantisation.method == "mxfp4" else 1  # weights to a byte
    return weights.parameters() * packed * PRECISIONS[precision], f"in {precision}"
