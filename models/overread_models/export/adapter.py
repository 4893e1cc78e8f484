"""Merges a PEFT LoRA adapter into its base.

PEFT only warns when an adapter's tensors match no module, and the base model would then be audited
as if it were the fine-tune. Here every tensor must match a module.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import peft

from overread.core.documents import parse_json
from overread.core.errors import ModelError
from overread_models.export import tensors

_PREFIX = "base_model.model."
# The modules' names in transformers 4, and in LLaVA's own code.
_EARLIER_NAMES = (
    (r"language_model\.lm_head\b", "lm_head"),
    (r"language_model\.model\.", "model.language_model."),
    (r"model\.(?=(?:layers|embed_tokens|norm)\b)", "model.language_model."),
    (r"model\.mm_projector\.0\b", "model.multi_modal_projector.linear_1"),
    (r"model\.mm_projector\.2\b", "model.multi_modal_projector.linear_2"),
    (r"(?:model\.)?(?:vision_tower\.)+vision_model\.", "model.vision_tower."),
    (r"(?=(?:vision_tower|multi_modal_projector|visual)\b)", "model."),
)


def merge(model: Any, folder: Path) -> Any:
    path = folder / "adapter_config.json"
    settings = parse_json(path.read_bytes(), str(path))
    if settings.get("peft_type") != "LORA":
        raise _refusal(folder, "is not a LoRA adapter")
    if settings.get("init_lora_weights") not in (None, True, False, "gaussian", "eva"):
        raise _refusal(folder, "was trained on a base that its initialisation had changed")
    known = {*dict(model.named_modules()), *model.state_dict()}
    stored = {
        **tensors.read(folder, "adapter_model"),
        **tensors.unpickled(folder.glob("non_lora_trainables.bin")),  # LLaVA's projector
    }

    low_rank, whole, targets = {}, {}, set()
    for name, tensor in stored.items():
        owner, lora, part = (
            name.removeprefix(_PREFIX).replace(".base_layer.", ".").partition(".lora_")
        )
        if (owner := _current(owner, known)) not in known:
            raise _refusal(folder, f"has a tensor that fits nothing in this base: {name}")
        if lora:
            low_rank[f"{_PREFIX}{owner}{lora}{part}"] = tensor
            targets.add(owner)
        else:
            whole[owner] = tensor
    if not targets:
        raise _refusal(folder, "holds no LoRA tensors")

    _untie(model, {*targets, *whole})
    model.load_state_dict(whole, strict=False)
    config = peft.LoraConfig(
        target_modules=sorted(targets),
        **{key: settings[key] for key in ("r", "lora_alpha")},
        **{key: bool(settings.get(key)) for key in ("use_rslora", "use_dora", "lora_bias")},
        **{
            key: {_current(name, known): value for name, value in (settings.get(key) or {}).items()}
            for key in ("rank_pattern", "alpha_pattern")
        },
    )
    adapted = peft.get_peft_model(model, config)
    report = peft.set_peft_model_state_dict(adapted, low_rank)
    if report.unexpected_keys or any(".lora_" in name for name in report.missing_keys):
        raise _refusal(folder, "lacks tensors that its config calls for, or has others")
    return adapted.merge_and_unload(safe_merge=True)


def _current(name: str, known: Collection[str]) -> str:
    return name if name in known else tensors.renamed(name, _EARLIER_NAMES)


def _untie(model: Any, changed: Collection[str]) -> None:
    """Untie the head from the embedding if the adapter changes either: it trains them apart."""
    head = model.get_output_embeddings()
    touched = any("lm_head" in name or "embed_tokens" in name for name in changed)
    if touched and head.weight is model.get_input_embeddings().weight:
        head.weight = type(head.weight)(head.weight.detach().clone())


def _refusal(folder: Path, fault: str) -> ModelError:
    return ModelError(
        f"The adapter in {folder} {fault}.",
        remedy="Give the base that it was trained on, or ask its maker for merged weights.",
    )
