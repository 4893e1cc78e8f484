"""Small encoders on ONNX Runtime: text classifiers for the judge, image encoders for pairs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL.Image import Image
from pydantic import TypeAdapter
from tokenizers import Tokenizer

from overread.core.documents import parse_json
from overread.core.errors import ModelError, join_names
from overread.core.hashing import digest
from overread.core.messages import Embed, Images, Reply, Request
from overread.core.provenance import Origin
from overread_models import artifact, pixels
from overread_models.backends import Floats, GraphFailure
from overread_models.backends.ort import OrtGraph

FORMAT = 1
RECORD = "encoder.json"
GRAPH = "encoder.onnx"


@dataclass(frozen=True, slots=True)
class Encoder:
    """An exported encoder on disk.

    Attributes:
        kind: `text` or `image`.
        source: The name, revision and licence of its weights.
        settings: A text encoder's labels and longest input; an image encoder's preprocessing.
        parity: The largest difference from the source model that its export showed.
    """

    folder: Path
    kind: str
    source: Origin
    settings: Mapping[str, Any]
    files: Mapping[str, str]
    parity: float = 0.0

    @property
    def digest(self) -> str:
        return digest([self.settings, self.files])

    def write_record(self) -> None:
        record = {"format": FORMAT, **_ENCODERS.dump_python(self, mode="json", exclude={"folder"})}
        (self.folder / RECORD).write_text(json.dumps({**record, "digest": digest(record)}))

    def verify(self) -> None:
        """Hash every file, and raise `ModelError` if one has changed."""
        found = artifact.hashes(self.folder)
        found.pop(RECORD, None)
        if differing := found.items() ^ self.files.items():
            raise _changed(self.folder, {name for name, _ in differing})

    def graph(self) -> OrtGraph:
        """Verify and load the graph.

        It always runs on the CPU: encoders are small, and a verdict must not depend on the GPU.
        """
        self.verify()
        return OrtGraph(self.folder / GRAPH, "cpu")


_ENCODERS = TypeAdapter(Encoder)


def find(folder: Path) -> Encoder | None:
    """Return the encoder exported to `folder`, if any. Its files are hashed when it loads."""
    if not folder.is_dir():
        return None
    try:
        record = parse_json((folder / RECORD).read_bytes(), str(folder / RECORD))
        if record["format"] > FORMAT:
            raise ModelError(
                f"The encoder in {folder} was exported by a newer overread.",
                remedy="Upgrade overread, or delete that folder and run `overread fetch`.",
            )
        if record.pop("digest") == digest(record):
            del record["format"]
            return _ENCODERS.validate_python({**record, "folder": folder})
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise _changed(folder, {RECORD})


def _changed(folder: Path, files: set[str]) -> ModelError:
    return ModelError(
        f"The encoder in {folder} has changed since it was exported: {join_names(files)}.",
        remedy="Copy that folder again from a good source, or delete it and run `overread fetch`.",
    )


class TextClassifier:
    """Classifies one text or one pair in each pass, so that no verdict depends on a batch."""

    def __init__(self, encoder: Encoder) -> None:
        self._graph = encoder.graph()
        self._settings = encoder.settings
        self._tokenizer = Tokenizer.from_file(str(encoder.folder / artifact.TOKENIZER))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._settings["longest"])
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a reply stays text

    def logits(self, text: str, pair: str | None = None) -> Floats:
        encoded = self._tokenizer.encode(text, pair)
        feeds = {
            "input_ids": np.array([encoded.ids], np.int64),
            "token_type_ids": np.array([encoded.type_ids], np.int64),
        }
        logits: Floats = self._graph.run(feeds)["logits"][0]
        if not np.isfinite(logits).all():
            raise GraphFailure("The encoder's scores are not finite.")
        return logits

    def __call__(self, text: str, pair: str | None = None) -> dict[str, float]:
        """Return the probability of each label, by its name in lower case."""
        logits = self.logits(text, pair).astype(np.float64)
        multi_label = self._settings["multi_label"]  # a sigmoid for each label, or else a softmax
        normaliser = np.logaddexp(0, logits) if multi_label else np.logaddexp.reduce(logits)
        probabilities = np.exp(logits - normaliser).tolist()
        return dict(zip(self._settings["labels"], probabilities, strict=True))


class ImageEncoder:
    """A `Model` that answers `Embed`."""

    def __init__(self, encoder: Encoder) -> None:
        self._graph = encoder.graph()
        self._settings = encoder.settings

    def vector(self, image: Image) -> Floats:
        feeds = {"pixel_values": preprocess(image, self._settings)}
        vector: Floats = self._graph.run(feeds)["features"][0]
        if not np.isfinite(vector).all():
            raise GraphFailure("The encoder's vector is not finite.")
        return vector

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        return [self._answer(request, images) for request in requests]

    def close(self) -> None:
        del self._graph

    def _answer(self, request: Request, images: Images) -> Reply:
        if not isinstance(request.want, Embed) or request.image is None:
            return Reply("An image encoder only embeds images.", finish="error")
        try:
            return Reply(scores=tuple(self.vector(images[request.image]).tolist()))
        except GraphFailure as failure:
            return Reply(str(failure), finish="error")


def preprocess(image: Image, settings: Mapping[str, Any]) -> Floats:
    """Resize, centre-crop and normalise an image, as the checkpoint's processor does."""
    width, height = settings["size"]
    resized = tuple(settings["resize"] or ())
    if shortest := settings["shortest_edge"]:
        resized = tuple(int(shortest * side / min(image.size)) for side in image.size)
    image = image.convert("RGB").resize(resized, settings["resample"])
    left, top = (image.width - width) // 2, (image.height - height) // 2
    cropped = image.crop((left, top, left + width, top + height))
    return pixels.normalised(cropped, cast(pixels.Scaling, settings))
