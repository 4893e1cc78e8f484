"""Says what a quantised checkpoint needs, without importing torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from overread.core.errors import ModelError, join_names

SERVE_IT = (
    "Serve it on this machine, with vLLM, llama.cpp or examples/serve_function.py, and run "
    "`overread audit --model URL --served-model ID`."
)

_PACKAGES = {
    "aqlm": ("aqlm",),
    "auto-round": ("auto-round",),
    "awq": ("gptqmodel",),
    "bitnet": (),
    "bitsandbytes": ("bitsandbytes",),
    "compressed-tensors": ("compressed-tensors",),
    "fouroversix": ("fouroversix",),
    "fp8": (),
    "fp_quant": ("fp-quant",),
    "gemma": (),
    "gptq": ("gptqmodel", "optimum"),
    "higgs": ("flute-kernel", "fast-hadamard-transform"),
    "hqq": ("hqq",),
    "mxfp4": (),
    "mxfp8": (),
    "quanto": ("optimum-quanto",),
    "quark": ("amd-quark",),
    "sinq": ("sinq",),
    "spqr": ("spqr-quant",),
    "torchao": ("torchao",),
    "vptq": ("vptq",),
}
"""What transformers needs for each method. For the others it would download a kernel."""

_GPU_ONLY = {"fp_quant", "higgs", "spqr", "vptq"}
_EXPANDED = {"fp8", "mxfp4", "mxfp8"}


@dataclass(frozen=True, slots=True)
class Quantisation:
    """A checkpoint's `quantization_config`. `method` is transformers' name for it."""

    method: str
    bits: int | None

    @property
    def name(self) -> str:
        return f"{self.method} {self.bits}-bit" if self.bits else self.method

    @property
    def packages(self) -> tuple[str, ...]:
        return ("accelerate", *_PACKAGES.get(self.method, ()))

    @property
    def needs_gpu(self) -> bool:
        return self.method in _GPU_ONLY

    @property
    def is_expanded(self) -> bool:
        """Its kernels would be downloaded, so the weights are dequantised as they load."""
        return self.method in _EXPANDED

    @property
    def mixes_rows(self) -> bool:
        """LLM.int8 picks outliers over a whole batch, so that a reply depends on the others."""
        return (self.method, self.bits) == ("bitsandbytes", 8)

    def require_known(self) -> None:
        """Refuse a method that transformers would skip, reading packed weights as plain ones."""
        if self.method not in _PACKAGES:
            raise ModelError(
                f"The checkpoint is quantised with {self.method!r}, which transformers does not "
                "know, or runs only with code that it downloads.",
                remedy=f"Use an edition that is quantised with bitsandbytes. Or: {SERVE_IT}",
            )

    def require(self, *, on_gpu: bool) -> dict[str, str]:
        """Return the versions of its packages, or raise `ModelError` if it cannot run here."""
        self.require_known()
        if self.needs_gpu and not on_gpu:
            raise ModelError(
                f"A checkpoint that is quantised with {self.method} needs an NVIDIA GPU.",
                remedy="Audit it on the GPU workstation, without --device cpu.",
            )
        found = {name: version_of(name) for name in self.packages}
        if missing := [name for name, version in found.items() if not version]:
            raise ModelError(
                f"A checkpoint that is quantised with {self.method} needs {join_names(missing)}.",
                remedy=f"Install it beside overread, as in `pip install {' '.join(missing)}`.",
            )
        return found


def version_of(package: str) -> str:
    """Return an installed package's version, or else nothing."""
    return next((each.version for each in metadata.distributions(name=package)), "")


def quantisation_of(config: Mapping[str, Any]) -> Quantisation | None:
    """Read a model's config.json as transformers does, which also looks in the text model's."""
    text = config.get("text_config")
    found = config.get("quantization_config") or (
        text.get("quantization_config") if isinstance(text, dict) else None
    )
    if not found:
        return None
    found = found if isinstance(found, dict) else {}
    for bits in (4, 8):
        if found.get(f"load_in_{bits}bit"):
            return Quantisation("bitsandbytes", bits)
    stated = found.get("bits")
    method = str(found.get("quant_method", "an unnamed method"))[:40]
    return Quantisation(method, stated if isinstance(stated, int) else None)
