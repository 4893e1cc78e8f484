"""From an artifact to a running model."""

from pathlib import Path
from typing import Any

import PIL
from tokenizers import Tokenizer

from overread.core.hashing import digest
from overread_models.artifact import TOKENIZER, Artifact
from overread_models.chat import Chat
from overread_models.decode import Decoder
from overread_models.graphs import ort
from overread_models.network import Network
from overread_models.recipe import Recipe

DECODE_VERSION = 1
"""Raise it when a change to preprocessing or decoding could change a reply."""


def load(folder: Path, recipe: Recipe) -> Decoder:
    graphs = {path.stem: ort.OrtGraph(path) for path in folder.glob("*.onnx")}
    chat = Chat(recipe, Tokenizer.from_file(str(folder / TOKENIZER)))
    return Decoder(recipe, chat, Network(recipe, graphs))


def describe(artifact: Artifact) -> dict[str, Any]:
    """What a run records of its model. `identity` covers all that could change a reply."""
    decisive = {
        "artifact": artifact.digest,
        "runtime": "onnx-cpu",
        "versions": {
            "decode": DECODE_VERSION,
            "onnx-cpu": ort.version(),
            "pillow": PIL.__version__,
        },
    }
    return {
        "name": artifact.folder.name,
        "identity": digest(decisive),
        **decisive,
        "family": artifact.recipe.family,
        "precision": artifact.recipe.precision,
        "max_pixels": artifact.recipe.max_pixels,
        "source": artifact.source,
        "parity": artifact.parity,
    }
