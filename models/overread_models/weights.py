"""Reads what can be known about published weights on disk without importing torch."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from overread.core.documents import parse_json
from overread.core.errors import ModelError, join_names
from overread.core.files import file_digest
from overread.core.provenance import HashedWeights, Provenance
from overread_models import hub
from overread_models.families import Family, families, family_named
from overread_models.general.quantisation import Quantisation, quantisation_of

LLAVA_MED = "llava_mistral"


@dataclass(frozen=True, slots=True)
class Weights:
    """A checkpoint, with any LoRA adapter to merge and any limit on the image's size.

    With `general`, it takes the general route even if it has a family.
    """

    folder: Path
    adapter: Path | None = None
    max_pixels: int | None = None
    general: bool = False

    def config(self) -> dict[str, Any]:
        path = self.folder / "config.json"
        if (self.folder / "adapter_config.json").is_file():
            if path.is_file() and self.shards():
                # transformers would add it unasked, even to weights that have it merged.
                raise ModelError(
                    f"{self.folder} holds both a whole model and an adapter.",
                    remedy="Move the adapter_* files to a folder of their own. Give that as "
                    "--adapter, unless it is already merged into the weights.",
                )
            raise ModelError(
                f"{self.folder} is an adapter, not a whole model.",
                remedy="Give the base model's weights, and this folder as --adapter.",
            )
        try:
            return {"model_type": None, **parse_json(path.read_bytes(), str(path))}
        except (OSError, ValueError, TypeError):
            raise unreadable(self.folder, "it has no readable config.json") from None

    def quantisation(self) -> Quantisation | None:
        return quantisation_of(self.config())

    def why_no_family(self) -> str | None:
        """Return what it is that no family file covers, or None if one does."""
        config = self.config()
        kind = str(config["model_type"])
        if self.quantisation():
            return "A quantised checkpoint"
        if kind == LLAVA_MED:
            return None
        if "mm_vision_tower" in config:
            return f"The original LLaVA layout of {kind!r}"
        if kind not in families():
            return f"The architecture {kind!r}"
        if isinstance(config.get("vision_feature_layer"), list):
            return "A LLaVA that joins several vision layers"
        return None

    @property
    def takes_general_route(self) -> bool:
        return self.general or self.why_no_family() is not None

    def family(self) -> Family:
        if what := self.why_no_family():
            folder = shlex.quote(str(self.folder))
            raise ModelError(
                f"{what} cannot be converted.",
                remedy=f"Audit it as it is, on the general route: `overread audit --model {folder}`"
                f". `overread doctor {folder}` says what that needs. Only these convert, if they "
                f"are not quantised: {join_names([*families(), LLAVA_MED])}. A model that needs "
                "its own code must be served, and audited with `--model URL --served-model ID`.",
            )
        kind = str(self.config()["model_type"])
        return family_named("llava" if kind == LLAVA_MED else kind)

    def precision(self, asked: str | None, *, on_gpu: bool) -> str:
        """Return the precision to use.

        A CPU defaults to fp32, since its support for half precision is slow or incomplete. With no
        family, a GPU defaults to fp16 if the weights are stored so, and else to bf16.
        """
        config = self.config()
        family = families().get("llava" if (k := str(config["model_type"])) == LLAVA_MED else k)
        if family is None:
            is_fp16 = (config.get("dtype") or config.get("torch_dtype")) == "float16"
            return asked or (("fp16" if is_fp16 else "bf16") if on_gpu else "fp32")
        if asked is not None and asked not in family.precisions:
            raise ModelError(
                f"{family.name} models overflow in {asked}, and answer nothing or nonsense.",
                remedy=f"Use one of: {join_names(family.precisions)}.",
            )
        return asked or (family.precisions[0] if on_gpu else "fp32")

    def chat_settings(self) -> str:
        """Return the text of each file that may hold the chat template."""
        names = ("chat_template.jinja", "chat_template.json", "tokenizer_config.json")
        paths = (self.folder / name for name in names)
        return "\n".join(path.read_text("utf-8", "replace") for path in paths if path.is_file())

    def names_own_code(self) -> bool:
        """Say whether its settings name classes that ship with it, for any of its parts."""
        return any(b'"auto_map"' in path.read_bytes() for path in self.folder.glob("*config.json"))

    def tower(self) -> Path | None:
        """Return the folder of LLaVA-Med's vision tower, if that is stored separately."""
        named = self.folder / str(self.config().get("mm_vision_tower", ""))
        return named if named != self.folder and (named / "config.json").is_file() else None

    def shards(self) -> list[Path]:
        """Return the files of weights. Mistral's folders hold a second copy, under another name."""
        patterns = (
            "model.safetensors",
            "model*.safetensors",
            "pytorch_model*.bin",
            "*.safetensors",
        )
        for pattern in patterns:
            if found := [p for p in self.folder.glob(pattern) if not p.name.startswith("adapter_")]:
                return sorted(found)
        return []

    def parameters(self) -> int:
        """Count the parameters, from safetensors' headers. Pickles are taken as half precision."""
        if (shards := self.shards()) and shards[0].suffix == ".safetensors":
            return sum(math.prod(shape) for shard in shards for shape in _shapes(shard).values())
        return sum(path.stat().st_size for path in shards) // 2

    def provenance(self) -> Provenance:
        files, adapter = _hashes(self.folder), None
        if tower := self.tower():
            files |= {f"tower/{name}": h for name, h in _hashes(tower).items()}
        for inner in sorted(self.folder.glob("*_tokenizer/")):  # InstructBLIP's Q-Former has one
            files |= {f"{inner.name}/{name}": h for name, h in _hashes(inner).items()}
        if self.adapter:
            adapter = HashedWeights(**dict(hub.origin(self.adapter)), files=_hashes(self.adapter))
        return Provenance(**dict(hub.origin(self.folder)), files=files, adapter=adapter)


def _shapes(shard: Path) -> Mapping[str, list[int]]:
    with shard.open("rb") as stream:
        size = int.from_bytes(stream.read(8), "little")
        try:
            header = parse_json(stream.read(min(size, 100_000_000)), "A shard's header")
            return {name: entry["shape"] for name, entry in header.items() if name[0] != "_"}
        except (ValueError, AttributeError, KeyError, TypeError):
            raise unreadable(shard.parent, f"{shard.name} is damaged") from None


def require_torch(*more: str) -> None:
    if missing := [name for name in ("torch", "transformers", *more) if not find_spec(name)]:
        raise ModelError(
            f"Reading published weights needs {join_names(missing)}.",
            remedy="Install overread with its `convert` extra.",
        )


def unreadable(folder: Path, why: str) -> ModelError:
    return ModelError(
        f"{folder} is not a whole checkpoint: {why}.",
        remedy="Copy or fetch the model again, with its config, tokenizer and processor files.",
    )


def _hashes(folder: Path) -> dict[str, str]:
    return {path.name: file_digest(path) for path in sorted(folder.iterdir()) if path.is_file()}
