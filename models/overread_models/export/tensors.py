"""Reads tensor files that transformers would not, and renames what they hold."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file


def read(folder: Path, stem: str = "") -> dict[str, torch.Tensor]:
    """Read all shards. Pickles are read only if there are no safetensors, and only for tensors."""
    if shards := sorted(folder.glob(f"{stem}*.safetensors")):
        return {name: tensor for shard in shards for name, tensor in load_file(shard).items()}
    return unpickled(sorted(folder.glob(f"{stem or 'pytorch_model'}*.bin")))


def unpickled(paths: Iterable[Path]) -> dict[str, torch.Tensor]:
    loaded = (torch.load(path, map_location="cpu", weights_only=True) for path in paths)
    return {name: tensor for shard in loaded for name, tensor in shard.items()}


def renamed(name: str, rules: Sequence[tuple[str, str]]) -> str:
    """Return the name as changed by the first rule that matches its start."""
    for pattern, replacement in rules:
        if found := re.match(pattern, name):
            return found.expand(replacement) + name[found.end() :]
    return name
