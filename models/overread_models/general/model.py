"""The general route's `Model`. It turns requests into rows, and decoded rows into replies."""

import gc
import inspect
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from jinja2 import TemplateError
from PIL.Image import Image

from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Continuations, Embed, Generate, Images, NextToken, Reply, Request
from overread_models import parity
from overread_models.backends import GraphFailure, failures
from overread_models.capacity import GB
from overread_models.chat import Tokens
from overread_models.decoding.batch import option_score
from overread_models.export.published import in_brief
from overread_models.export.upcast import quick_on_cpu
from overread_models.general.architecture import embedder
from overread_models.general.decoders import Alone, Together
from overread_models.general.measuring import GeneralCounter
from overread_models.general.quantisation import SERVE_IT
from overread_models.general.repeats import LastCall
from overread_models.general.rows import Prompt, Row
from overread_models.general.sharing import Sharing, prefix_length, try_sharing
from overread_models.general.stock_model import Inputs, StockModel
from overread_models.pixels import key_of
from overread_models.prompt_size import Measurement, RequestShape

_PIXEL_BYTES = 1 * GB
"""Once this much of prepared images is held, their requests are answered before more are made."""


@dataclass(slots=True)
class _Asked:
    """A request that is ready to decode. `ways` holds the spellings of each of its options."""

    request: Request
    prompt: Prompt
    ways: list[tuple[Tokens, ...]]
    rows: dict[Tokens, Row] = field(default_factory=dict)


class GeneralModel:
    """A `Model` over transformers' own. `work` counts passes, and `sharing` says how it runs."""

    def __init__(self, stock: StockModel) -> None:
        self._stock, self._config, self._chat = stock, stock.runtime_config, stock.chat()
        self._on_gpu = stock.model.device.type != "cpu"
        self.work: Counter[str] = Counter()
        tower = stock.model.get_encoder("image")
        self._repeats = [LastCall(stock.processor.image_processor, "preprocess")]
        self._repeats += [LastCall(tower, "forward")] if tower is not stock.model else []
        self.sharing = self._try_out()
        self._capacity = 0
        self._decoder: Alone | Together = Alone(stock, self.work)
        if isinstance(self.sharing, Sharing):
            self._capacity = self._cache_bytes() // max(1, self.sharing.token_bytes)
            self._decoder = Together(stock, self.work, self._capacity)
        self._counter = GeneralCounter(stock, self._chat, self._inputs, self._cautions())

    @property
    def halved_batches(self) -> int:
        return self.work["halved_batches"]

    @property
    def vision_passes(self) -> int:
        return self._repeats[-1].runs

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        replies = dict(self.stream(requests, images))
        return [replies[request] for request in requests]

    def stream(
        self, requests: Sequence[Request], images: Images
    ) -> Iterator[tuple[Request, Reply]]:
        """Yield each distinct request with its reply, as soon as that is finished."""
        by_images: dict[tuple[ImageRef, ...], list[Request]] = {}
        for request in dict.fromkeys(requests):
            by_images.setdefault(tuple(request.images), []).append(request)
        ready: list[_Asked] = []
        for refs, together in by_images.items():
            shown = [self._stock.shown(images[ref]) for ref in refs]
            seen = tuple(map(key_of, shown))
            prompts: dict[Hashable, Prompt] = {}
            for request in together:
                found = self._prepared(request, shown, seen, prompts)
                if isinstance(found, Reply):
                    yield request, found
                else:
                    ready.append(found)
            if self._is_enough(ready):
                yield from self._decoded(ready)
                ready = []
        yield from self._decoded(ready)

    def measure(self, shapes: Sequence[RequestShape]) -> Measurement:
        return self._counter.measure(shapes)

    def forget(self) -> None:
        """Clear all that is kept between calls for speed."""
        self._decoder.forget()
        for each in self._repeats:
            each.forget()

    def close(self) -> None:
        self.forget()
        del self._stock, self._decoder, self._counter, self._repeats
        gc.collect()
        torch.cuda.empty_cache()

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Run the model. An error's own text is dropped, since it could quote a prompt."""
        try:
            with torch.inference_mode(), quick_on_cpu(self._stock.model):
                yield
        except (GraphFailure, TemplateError):
            raise
        except Exception as error:  # each architecture has errors of its own
            raise failures.explained("transformers", error, on_gpu=self._on_gpu) from None

    def _try_out(self) -> Sharing | str:
        """Ask one made-up question, so that a model that cannot run says why before any audit."""
        request, how = parity.requests()[0], "on an image"
        try:
            with torch.inference_mode(), quick_on_cpu(self._stock.model):
                shown = [self._stock.shown(parity.images()[ref]) for ref in request.images]
                inputs = self._inputs(request, shown)
                if isinstance(found := try_sharing(self._stock, inputs), str):
                    self._stock.generate(inputs, 1)
                how = "without an image, as the battery asks some"
                self._stock.generate(self._inputs(request.with_image(None), []), 1)
                return found
        except Exception as error:
            failures.refuse_if_explained("transformers", error, on_gpu=self._on_gpu)
            raise ModelError(
                f"The model loads, but cannot answer a question {how} ({in_brief(error)}).",
                remedy=f"Check that its folder is whole. Otherwise: {SERVE_IT}",
            ) from error

    def _cache_bytes(self) -> int:
        """Return the memory for a batch's cache. Its copy and the prefixes take thrice that."""
        if not self._on_gpu:
            return 2 * GB
        total = torch.cuda.get_device_properties(self._stock.model.device).total_memory
        return int(max(0, total - self._stock.model.get_memory_footprint()) // 6)

    def _cautions(self) -> tuple[str, ...]:
        stock, found = self._stock, []
        if stock.form:
            found.append(stock.form.caution)
        if stock.names_own_code:
            found.append(
                "The checkpoint names code of its own, which was not run. transformers' classes "
                "stood in, so a server that runs that code may answer differently."
            )
        if isinstance(self.sharing, str):
            found.append(f"The model is asked one request at a time, since {self.sharing}.")
        if stock.quantisation and stock.quantisation.is_expanded:
            found.append(
                f"The model's {stock.quantisation.name} weights are expanded to "
                f"{self._config.precision}. A server that computes in {stock.quantisation.name} "
                "may answer differently."
            )
        return tuple(found)

    def _inputs(self, request: Request, shown: Sequence[Image]) -> Inputs:
        if len(shown) > 1 and not self._stock.marks_images:
            raise TemplateError(f"The model takes one image, and a request has {len(shown)}.")
        text = self._chat.template.render(request.turns, request.reasoning, has_image=True)
        return self._stock.inputs(text, shown)

    def _prepared(
        self,
        request: Request,
        shown: Sequence[Image],
        seen: Hashable,
        prompts: dict[Hashable, Prompt],
    ) -> _Asked | Reply:
        """Return a request that is ready to decode, or its reply if it needs no decoding."""
        try:
            with self._running():
                if shown and isinstance(request.want, Embed):
                    return self._embedding(self._inputs(request, shown))
                if (key := (request.turns, request.reasoning)) not in prompts:
                    earlier = next(iter(prompts.values()), None)
                    prompts[key] = self._prompt(self._inputs(request, shown), seen, earlier)
                return self._asked(request, prompts[key])
        except (GraphFailure, TemplateError) as why:
            return Reply(str(why), finish="error")

    def _prompt(self, inputs: Inputs, seen: Hashable, earlier: Prompt | None) -> Prompt:
        """Key a prompt's prefix by its pixels, its tokens and any text that its images are given.

        InstructBLIP's Q-Former reads the question, so its questions share no prefix.
        """
        tokens = tuple(inputs["input_ids"][0].tolist())
        shared = len(tokens)
        if isinstance(self.sharing, Sharing) and not any(map(_is_other_text, inputs)):
            shared = prefix_length(self._stock, inputs, self.sharing.after_image)
        others = tuple(str(x.tolist()) for name, x in inputs.items() if _is_other_text(name))
        if earlier:  # it shows the same images, so one copy of their pixels will do
            inputs = {**inputs, **_of_images(earlier.inputs)}
        return Prompt(inputs, tokens, (seen, tokens[:shared], others), shared)

    def _asked(self, request: Request, prompt: Prompt) -> _Asked:
        ways = self._chat.spelled(request)
        match request.want:
            case Generate(max_tokens):
                steps = max_tokens
            case NextToken() | Continuations():
                if not all(spelled and all(spelled) for spelled in ways):
                    raise GraphFailure("The tokenizer cannot spell an option.")
                steps = max((len(way) - 1 for spelled in ways for way in spelled), default=0)
            case _:
                raise GraphFailure("This model only generates text and scores options.")
        if len(prompt.tokens) + steps > self._config.context:
            raise failures.ContextOverflow(self._config.context)
        if (asked := prompt.inputs.get("qformer_input_ids")) is not None:
            most = self._stock.model.config.qformer_config.max_position_embeddings
            if asked.shape[1] > most:
                raise failures.ContextOverflow(most)
        return _Asked(request, prompt, ways)

    def _is_enough(self, ready: Sequence[_Asked]) -> bool:
        """Say whether these requests should be decoded before more images are prepared."""
        prefixes = {each.prompt.prefix: each.prompt for each in ready}.values()
        tensors = {id(x): x for each in prefixes for x in _of_images(each.inputs).values()}
        pixels = sum(getattr(x, "nbytes", 0) for x in tensors.values())
        return pixels > _PIXEL_BYTES or sum(each.shared for each in prefixes) > self._capacity

    def _decoded(self, ready: Sequence[_Asked]) -> Iterator[tuple[Request, Reply]]:
        """Decode a batch, halving it on failure, so a request fails only if it fails alone."""
        steps, left = self._decoder.decode(_rows(ready)), list(ready)
        while left:
            try:
                with self._running():
                    next(steps)
            except GraphFailure as failure:
                cause = str(failure)
                break
            finished = [e for e in left if all(row.is_done for row in e.rows.values())]
            left = [each for each in left if not any(each is done for done in finished)]
            yield from ((each.request, self._reply(each)) for each in finished)
        else:
            return
        self.forget()  # memory may be what ran out
        if len(ready) == 1:
            yield left[0].request, Reply(cause, finish="error")
            return
        self.work["halved_batches"] += 1
        yield from self._decoded(left[: len(left) // 2])
        yield from self._decoded(left[len(left) // 2 :])

    def _reply(self, asked: _Asked) -> Reply:
        request, rows = asked.request, asked.rows
        if not all(row.is_finite for row in rows.values()):
            return Reply(str(failures.NotFinite("logits")), finish="error")
        if isinstance(request.want, Generate):
            return self._chat.reply(request, rows[()].written)
        scores = (
            [[*rows[way[:-1]].scores, rows[way[:-1]].chosen[way[-1]]] for way in spelled]
            for spelled in asked.ways
        )
        return Reply(scores=tuple(option_score(request.want, each) for each in scores))

    def _embedding(self, inputs: Inputs) -> Reply:
        """Return the mean of the image's features, as the language model gets them."""
        model = self._stock.model
        if not (features := embedder(model, model.base_model)):
            raise GraphFailure("This model gives no embedding of an image alone.")
        takes = inspect.signature(features).parameters
        given = {n: x for n, x in self._stock.placed(inputs).items() if n in takes}
        found = features(**given, return_dict=True).pooler_output
        parts = [found] if torch.is_tensor(found) else found
        mean = torch.cat([part.flatten(0, -2) for part in parts]).float().mean(0)
        if not mean.isfinite().all():
            raise failures.NotFinite("image features")
        return Reply(scores=tuple(mean.tolist()))


def _rows(ready: Sequence[_Asked]) -> list[Row]:
    """Give each request fresh rows, and return them all. Requests with one prompt share them."""
    rows: dict[tuple[Prompt, int, Tokens], Row] = {}
    for asked in ready:
        prompt, want, asked.rows = asked.prompt, asked.request.want, {}
        if isinstance(want, Generate):
            key = (prompt, want.max_tokens, ())
            asked.rows[()] = rows.setdefault(key, Row(prompt, want.max_tokens))
        for way in (way for spelled in asked.ways for way in spelled):
            row = rows.setdefault((prompt, 0, way[:-1]), Row(prompt, forced=way[:-1]))
            row.choices.append(way[-1])
            asked.rows[way[:-1]] = row
    return list(rows.values())


def _is_other_text(name: str) -> bool:
    return name.endswith("_input_ids")


def _of_images(inputs: Inputs) -> Mapping[str, Any]:
    """Return the inputs that hold the images' pixels."""
    return {name: x for name, x in inputs.items() if "pixel_" in name}
