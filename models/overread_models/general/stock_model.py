"""Loads a checkpoint as transformers would, and calls its own processor and `generate`."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import torch
import transformers
from PIL.Image import Image, Resampling
from tokenizers import Tokenizer

from overread_models.backends import failures
from overread_models.export import llava_med
from overread_models.export.head import Head
from overread_models.export.published import DTYPES, LOCAL, reading, require_every_tensor
from overread_models.general import architecture, prompts
from overread_models.general.processor import limit_pixels, load_processor, shrunk_size
from overread_models.general.quantisation import Quantisation
from overread_models.runtime_config import CONTEXT, RuntimeConfig
from overread_models.weights import LLAVA_MED, Weights, unreadable

Inputs: TypeAlias = Mapping[str, Any]
"""What the processor makes of one request. It is still on the CPU."""

_KEPT_SETTINGS = ("bos_token_id", "pad_token_id", "decoder_start_token_id")


@dataclass(frozen=True)
class StockModel:
    """transformers' own model and processor.

    Attributes:
        form: How questions are put, if the checkpoint has no chat template.
        shrink_to: A limit on an image's pixels that the processor has no setting for.
        names_own_code: The checkpoint has classes of its own, which transformers' stand in for.
    """

    model: Any
    processor: Any
    runtime_config: RuntimeConfig
    form: prompts.PromptForm | None
    quantisation: Quantisation | None
    shrink_to: int | None
    names_own_code: bool

    @cached_property
    def writer(self) -> Any:
        """The module that `generate` calls for each token."""
        return _writer(self.model)

    @property
    def has_encoder(self) -> bool:
        return bool(self.writer.config.is_encoder_decoder)

    @property
    def marks_images(self) -> bool:
        """A prompt says where its images go. Otherwise the processor takes one, and places it."""
        has_token = getattr(self.processor, "image_token", None)
        return bool(has_token) and not hasattr(self.processor, "num_query_tokens")

    def chat(self) -> prompts.GeneralChat:
        """Return a `Chat` that keeps as text whatever any of the processor's parts would act on."""
        processor = self.processor
        tokenizer = Tokenizer.from_str(processor.tokenizer.backend_tokenizer.to_str())
        marks = [str(t) for name, t in vars(processor).items() if t and name.endswith("_token")]
        others = getattr(getattr(processor, "qformer_tokenizer", None), "all_special_tokens", [])
        controls = {self.runtime_config.image_placeholder, *marks, *others}
        tokenizer.add_special_tokens(sorted(each for each in controls if len(each.strip()) > 1))
        appended = self.form.appended if self.form else ""
        return prompts.GeneralChat(
            self.runtime_config, tokenizer, appended, has_encoder=self.has_encoder
        )

    def shown(self, image: Image) -> Image:
        image = image.convert("RGB")
        size = shrunk_size(image.size, self.shrink_to) if self.shrink_to else image.size
        return image if size == image.size else image.resize(size, Resampling.LANCZOS)

    def inputs(self, text: str, images: Sequence[Image]) -> Inputs:
        """Return the inputs for a rendered prompt, and for images that came from `shown`."""
        processor, opening = self.processor, self.processor.tokenizer.bos_token
        if self.form and not images:  # such a model's processor may insist on an image
            made = processor.tokenizer([text + self.form.appended], return_tensors="pt")
            ids = made["input_ids"]
            if self.form.appended and ids[0, 0] != (start := processor.tokenizer.bos_token_id):
                ids = torch.cat([ids.new_tensor([[start]]), ids], dim=1)
            return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if not self.marks_images:
            text = text.replace(self.runtime_config.image_placeholder, "")
        opened = {"add_special_tokens": False} if opening and text.startswith(opening) else {}
        shown = [list(images)] if self.marks_images else list(images)
        made = processor(
            text=[text], images=shown if images else None, return_tensors="pt", **opened
        )
        return {name: value for name, value in made.items() if name != "labels"}

    def placed(self, inputs: Inputs) -> dict[str, Any]:
        dtype = DTYPES[self.runtime_config.precision]  # BLIP-2 keeps its first weights in fp32
        return dict(transformers.BatchFeature(dict(inputs)).to(self.model.device, dtype=dtype))

    def generate(self, inputs: Inputs, tokens: int, **more: Any) -> Any:
        """Call the stock `generate`. With no image, BLIP-2's language model answers alone."""
        has_image = any(torch.is_tensor(x) and x.is_floating_point() for x in inputs.values())
        return (self.model if has_image else self.writer).generate(
            **self.placed(inputs), max_new_tokens=tokens, return_dict_in_generate=True, **more
        )


def load_stock(weights: Weights, precision: str, device: str) -> StockModel:
    folder, quantisation = weights.folder, weights.quantisation()
    model, processor = _read(weights, precision, device)
    with reading(folder):
        tokenizer, config = processor.tokenizer, model.config
        placeholder = str(getattr(processor, "image_token", None) or "<image>")
        template = processor.chat_template or tokenizer.chat_template
        template = template.get("default") if isinstance(template, dict) else template
        form = None if template else prompts.form_for(config.model_type)
        if not form and not isinstance(template, str):
            raise unreadable(folder, "its chat template is not text")
        is_limited = not weights.max_pixels or limit_pixels(processor, config, weights.max_pixels)
        image_token = getattr(config, "image_token_id", -1)
        if image_token is None and hasattr(processor, "num_query_tokens"):
            raise unreadable(folder, "it is an early edition, with no image token in its config")
        named = tokenizer.special_tokens_map
        context = getattr(config.get_text_config(), "max_position_embeddings", None) or CONTEXT
        runtime_config = RuntimeConfig(
            family=config.model_type,
            precision=precision,
            template=form.template(placeholder) if form else prompts.on_a_fixed_date(str(template)),
            template_tokens={name: t for name, t in named.items() if isinstance(t, str)},
            image_placeholder=placeholder,
            image_token=-1 if image_token is None else image_token,
            stop_tokens=_make_greedy(model, tokenizer),
            context=min(context, CONTEXT),
            pack=0,
            max_pixels=weights.max_pixels,
            preprocessing={},
        )
    shrink_to = None if is_limited else weights.max_pixels
    return StockModel(
        model, processor, runtime_config, form, quantisation, shrink_to, weights.names_own_code()
    )


def _read(weights: Weights, precision: str, device: str) -> tuple[Any, Any]:
    folder, kind = weights.folder, architecture.model_class(weights)
    # Attention is always named, since a config can name a kernel to download.
    options = {"dtype": DTYPES[precision], "output_loading_info": True}
    with reading(folder), architecture.naming_packages():
        try:
            if weights.config()["model_type"] == LLAVA_MED:
                model, report, processor = llava_med.load(
                    weights, {**options, "attn_implementation": "sdpa"}
                )
                model = model.to(device)
            else:
                config = architecture.read_config(weights)
                processor = load_processor(folder, config)
                if (quantisation := weights.quantisation()) and quantisation.is_expanded:
                    _ask_to_dequantise(config)
                model, report = kind.from_pretrained(
                    folder,
                    config=config,
                    attn_implementation=_attention(kind, config),
                    device_map=device if quantisation or device != "cpu" else None,
                    weights_only=True,
                    **options,
                    **LOCAL,
                )
        except RuntimeError as error:
            failures.refuse_if_explained("torch", error, on_gpu=device != "cpu")
            raise
    require_every_tensor(folder, report)
    if weights.adapter:
        from overread_models.export.adapter import merge

        with reading(weights.adapter):
            model = merge(model, weights.adapter)
    _widen_head(_writer(model))
    return model.eval().requires_grad_(False), processor


def _widen_head(writer: Any) -> None:
    """Make a half-precision head give fp32 logits. One that is itself quantised stays as it is."""
    linear = writer.get_output_embeddings()
    if type(linear) is not torch.nn.Linear or linear.weight.dtype == torch.float32:
        return
    head = Head(writer)

    def forward(hidden: torch.Tensor) -> torch.Tensor:
        return head.logits(hidden.flatten(0, -2).float()).view(*hidden.shape[:-1], -1)

    vars(linear)["forward"] = forward


def _attention(kind: Any, config: Any) -> dict[str, str]:
    """Choose torch's fused attention for each part that has it, and else the plain one.

    The fused one would leave out Gemma 2's cap on attention scores.
    """

    def chosen(part: Any, own: Any) -> str:
        is_capped = getattr(part, "attn_logit_softcapping", None)
        return "sdpa" if getattr(own, "_supports_sdpa", False) and not is_capped else "eager"

    whole, known = chosen(config, kind), transformers.MODEL_MAPPING
    parts = {name: getattr(config, name, None) for name in config.sub_configs}
    return {"": whole} | {
        name: chosen(part, known.get(type(part), kind))
        for name, part in parts.items()
        if part is not None
    }


def _ask_to_dequantise(config: Any) -> None:
    holder = config if getattr(config, "quantization_config", None) else config.get_text_config()
    holder.quantization_config = {**holder.quantization_config, "dequantize": True}


def _writer(model: Any) -> Any:
    """Return the model, or its language model if `generate` hands over to that, as in BLIP-2."""
    needs = inspect.signature(model.generate).parameters.get("pixel_values")
    inner = getattr(model, "language_model", None) if needs else None
    return inner if hasattr(inner, "generate") else model


def _make_greedy(model: Any, tokenizer: Any) -> list[int]:
    """Drop the checkpoint's settings for sampling, penalties and the cache. Return its stops."""
    writer = _writer(model)
    stops = {tokenizer.eos_token_id}
    for own in (model.generation_config, writer.generation_config):
        stated = own.eos_token_id
        stops.update(stated if isinstance(stated, list | tuple) else [stated])
    kept = {name: getattr(writer.generation_config, name, None) for name in _KEPT_SETTINGS}
    found = sorted(stop for stop in stops if stop is not None)
    model.generation_config = writer.generation_config = transformers.GenerationConfig(
        **kept, eos_token_id=found or None, do_sample=False, use_cache=True
    )
    return found
