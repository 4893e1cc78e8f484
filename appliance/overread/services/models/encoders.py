"""The image encoders that confusing pairs are mined with."""

from functools import partial
from importlib import metadata

from overread.core import onnx_runtime
from overread.core.hashing import digest
from overread.core.messages import ModelHandle
from overread.services.folders import Folders
from overread.services.models import model_store
from overread_models.encoders import ImageEncoder


def image_encoder(folders: Folders, name: str | None = None) -> ModelHandle | None:
    """A fetched or local encoder. With no name, the general one, or None if it is not here."""
    if name is None:
        found = model_store.find_exported_encoder(folders, model_store.GENERAL_ENCODER)
    else:
        found = model_store.encoder(folders, name, "image")
    if found is None:
        return None
    description = {
        **found.source,
        "identity": digest([found.digest, onnx_runtime.build(), metadata.version("pillow")]),
        "artifact": found.digest,
        "runtime": "onnx-cpu",
        "abilities": ["embeddings"],
    }
    return ModelHandle(description, partial(ImageEncoder, found))
