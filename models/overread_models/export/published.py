"""This module opens published checkpoints: offline, and with none of their code run."""

import inspect
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

import torch
import transformers

from overread.core.errors import ModelError, OverreadError
from overread_models.weights import unreadable

# transformers would otherwise fetch compiled kernels from the hub, or run those in its cache.
os.environ["USE_HUB_KERNELS"] = "NO"

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
LOCAL = {"local_files_only": True, "trust_remote_code": False}

_CHANGES_A_WEIGHT = re.compile(r"\.(weight_scale|scale_weight|scales?$|SCB$|lora_[AB]\b).*")


class LoadingReport(TypedDict):
    """The part of transformers' report on loading a model that is checked."""

    missing_keys: Collection[str]
    unexpected_keys: Collection[str]


def hush() -> None:
    """Silence transformers' warnings and progress bars."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Report any error in the block as a fault of this folder."""
    hush()
    try:
        yield
    except OverreadError:
        raise
    except Exception as error:  # each file format's reader has errors of its own
        if "contains custom code" in str(error):
            raise ModelError(
                f"{folder} needs code that ships with it, which is never run.",
                remedy="Use an edition for transformers, or audit the model as a server.",
            ) from error
        raise unreadable(folder, in_brief(error)) from error


def require_every_tensor(folder: Path, report: LoadingReport) -> None:
    """Refuse missing tensors, which transformers fills at random, and scales that it skips.

    Parity would notice neither, since its reference is loaded in the same way.
    """
    if missing := report["missing_keys"]:
        raise unreadable(folder, f"{len(missing)} tensors are missing")
    unused = set(report["unexpected_keys"])
    scales = sorted(filter(_CHANGES_A_WEIGHT.search, unused))
    # A layer that is left out whole, such as one that drafts ahead, changes nothing.
    if lost := [name for name in scales if _CHANGES_A_WEIGHT.sub(".weight", name) not in unused]:
        raise ModelError(
            f"{folder} holds scales or an adapter that transformers would not apply to its "
            f"weights, such as {lost[0][:120]!r}.",
            remedy="Use an edition that is merged and not quantised in this way, or audit it as "
            "a server.",
        )


def fill_in_patch_settings(processor: Any, config: Any) -> None:
    """Give a processor what older LLaVA checkpoints keep only in the model's config."""
    if getattr(processor, "patch_size", 0) is None:
        processor.patch_size = config.vision_config.patch_size
        processor.vision_feature_select_strategy = config.vision_feature_select_strategy
        processor.num_additional_image_tokens = int("clip" in config.vision_config.model_type)


def in_brief(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".strip().splitlines()[0][:200].rstrip(".")


def cache_argument(module: torch.nn.Module, cache: Any) -> dict[str, Any]:
    """Name a module's cache, whose keyword was renamed between transformers 5.17 and 5.27."""
    is_renamed = "cache" in inspect.signature(module.forward).parameters
    return {"cache" if is_renamed else "past_key_values": cache}
