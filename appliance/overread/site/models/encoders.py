"""The image encoders that confusing pairs are mined with."""

from functools import partial
from importlib import metadata

from overread.core import onnx_runtime
from overread.core.exchange import Participant
from overread.core.hashing import digest
from overread.site.folders import Folders
from overread.site.models import stock
from overread_models.encoders import ImageEncoder


def image_encoder(folders: Folders, name: str | None = None) -> Participant | None:
    """A fetched or local encoder. With no name, the general one, or None if it is not here."""
    if name is None:
        found = stock.exported(folders, stock.GENERAL_ENCODER)
    else:
        found = stock.encoder(folders, name, "image")
    if found is None:
        return None
    description = {
        **found.source,
        "identity": digest([found.digest, onnx_runtime.build(), metadata.version("pillow")]),
        "artifact": found.digest,
        "runtime": "onnx-cpu",
        "abilities": ["embeddings"],
    }
    return Participant(description, partial(ImageEncoder, found))
