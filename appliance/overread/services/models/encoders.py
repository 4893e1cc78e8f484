"""The image encoders that confusing pairs are mined with."""

from functools import partial
from importlib import metadata

from overread.core import onnx_runtime
from overread.core.hashing import digest
from overread.core.messages import EncoderHandle, ModelHandle
from overread.core.model_info import EncoderInfo
from overread.services.folders import Folders
from overread.services.models import model_store
from overread_models.encoders import ImageEncoder


def image_encoder(folders: Folders, name: str | None = None) -> EncoderHandle | None:
    """Return a fetched or local encoder. With no name, return the default, or None if absent."""
    if name is None:
        found = model_store.find_exported_encoder(folders, model_store.GENERAL_ENCODER)
    else:
        found = model_store.encoder(folders, name, "image")
    if found is None:
        return None
    identity = digest([found.digest, onnx_runtime.build(), metadata.version("pillow")])
    info = EncoderInfo(
        name=found.source.name, identity=identity, runtime="onnx-cpu", abilities=("embeddings",)
    )
    return ModelHandle(info, partial(ImageEncoder, found))
