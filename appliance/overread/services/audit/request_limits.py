"""Checks, before a run is created, that the model can take every request of the plan."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import NamedTuple

from overread.battery.probe import Setup
from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.messages import CandidateHandle, Generate, Request, Turn
from overread.core.model_info import LocalModelInfo, ServedModelInfo
from overread.core.progress import Progress, unwatched
from overread.core.provenance import ParityPass, Shape
from overread.ingest.images.edits import rendered_size
from overread.services.audit import shape_gate
from overread.services.audit.cost_estimate import WorkCounter
from overread.services.audit.stand_ins import drawings, with_stand_ins
from overread.vault.store import Vault
from overread_models.families import Size
from overread_models.parity import covers_several_images
from overread_models.prompt_size import Measuring, RequestShape
from overread_models.server.endpoint import Endpoint
from overread_models.server.trying_out import try_out

_MEASURED_TOGETHER = 512
_LETTERS_PER_TOKEN = 4
_ANY_IMAGE = ImageRef("")


class Checked(NamedTuple):
    """What the check found.

    Attributes:
        cautions: On how the model takes the plan's requests.
        shape: The largest, which a local model has been shown to take.
        counted: The plan's work, unless stored replies may spare some of it.
    """

    cautions: Sequence[str] = ()
    shape: Shape | None = None
    counted: WorkCounter | None = None


def check_requests(
    vault: Vault, setup: Setup, candidate: CandidateHandle, progress: Progress = unwatched
) -> Checked:
    """Return how the model takes the plan's requests, or raise if it cannot."""
    info = candidate.info
    if not isinstance(info, LocalModelInfo | ServedModelInfo):
        return Checked()
    counter = WorkCounter.of(vault, info)
    counted = None if counter.identity else counter
    counter.identity = None  # no stored reply may enter a request that is sent before the run
    shapes = _shapes(vault, counter.play(setup))
    with closing(candidate.load()) as model:
        if isinstance(model, Endpoint):
            return Checked(_try_on_server(model, shapes, setup), counted=counted)
        if not (isinstance(model, Measuring) and isinstance(info, LocalModelInfo)):
            return Checked()
        most = shape_gate.Extremes()
        cautions, most.tokens = _measure(model, info, most.watching(shapes), setup)
        if not most.tokens:
            return Checked(counted=counted)
        shape = shape_gate.shape_of(model, info, setup, most)
        if not shape_gate.is_known_to_fit(vault, info, shape):
            remedy = _how_to_shrink(setup, len(shape.pictures), is_local=True)
            cautions += shape_gate.exercise(model, info, shape, remedy, progress)
    return Checked(cautions, shape, counted)


def _shapes(vault: Vault, trials: Iterable[Sequence[Request]]) -> Iterator[RequestShape]:
    """Yield each distinct shape among the requests of these trials."""

    @cache
    def stored_size(image: ImageRef) -> Size:
        return vault.cohorts.image(image).size

    def size(image: ImageRef) -> Size:
        first = image.slice and replace(image.slice, index=0)  # a volume's slices are of one size
        return rendered_size(replace(image, slice=first), stored_size)

    seen: set[int] = set()
    for asked in trials:
        limits = {each.turns: each.want for each in asked if isinstance(each.want, Generate)}
        for request in asked:
            turns = request.turns
            replied = (turns[:n] for n, turn in enumerate(turns) if turn.speaker == "assistant")
            earlier = sum(limits[before].max_tokens for before in replied if before in limits)
            shape = RequestShape(_any_images(request), tuple(map(size, request.images)), earlier)
            if (known := hash(shape)) not in seen:
                seen.add(known)
                yield shape


def _any_images(request: Request) -> Request:
    turns = (
        Turn(turn.speaker, *(part if isinstance(part, str) else _ANY_IMAGE for part in turn.parts))
        for turn in request.turns
    )
    return replace(request, turns=tuple(turns))


def _measure(
    model: Measuring, info: LocalModelInfo, shapes: Iterator[RequestShape], setup: Setup
) -> tuple[list[str], int]:
    """Return the template's cautions, and the tokens of the longest request with its replies."""
    measured, most_images = [], 0
    while some := list(islice(shapes, _MEASURED_TOGETHER)):
        measured.append(found := model.measure(some))
        if found.refusal:
            raise ModelError(found.refusal[0], remedy=found.refusal[1])
        most_images = max(most_images, *(len(shape.sizes) for shape in some))
    if not measured:
        return [], 0
    longest = max(measured, key=lambda each: each.prompt_tokens + each.reply_tokens)
    if longest.prompt_tokens + longest.reply_tokens > longest.context:
        raise ModelError(
            f"The plan's largest request is past the model's context of {longest.context:,} "
            f"tokens: its prompt takes {longest.prompt_tokens:,}, with {longest.images} "
            f"image{'s' * (longest.images != 1)}, and replies up to {longest.reply_tokens:,} more.",
            remedy=_how_to_shrink(setup, longest.images, is_local=True),
        )
    records = [worker.parity for worker in info.workers or (info,)]
    if most_images > 1 and not all(
        isinstance(each, ParityPass) and covers_several_images(each) for each in records
    ):
        raise ModelError(
            f"The plan shows up to {most_images} images in a request, and the parity check of "
            f"{info.name} covered only one at a time.",
            remedy="If an earlier overread converted it, convert it again. Otherwise its images "
            "are too long for that check: give a lower --max-pixels with its weights. Or show one "
            "image: change the profile's `show`, and leave out the probe temporal.",
        )
    cautions = dict.fromkeys(caution for each in measured for caution in each.cautions)
    return list(cautions), longest.prompt_tokens + longest.reply_tokens


def largest_shapes(shapes: Iterable[RequestShape]) -> list[RequestShape]:
    """Return those with the most images, the most pixels, and the most words with their reply.

    Any of them may take the most tokens, since only a server knows what an image costs it.
    """
    ranks = (
        lambda shape: (len(shape.sizes), _text_tokens(shape), _pixels(shape)),
        lambda shape: (_pixels(shape), _text_tokens(shape)),
        lambda shape: (_text_tokens(shape), len(shape.sizes), _pixels(shape)),
    )
    largest: list[RequestShape] = []
    for shape in shapes:
        held = largest or [shape] * len(ranks)
        largest = [max(each, shape, key=rank) for each, rank in zip(held, ranks, strict=True)]
    return list(dict.fromkeys(largest))


def _try_on_server(endpoint: Endpoint, shapes: Iterable[RequestShape], setup: Setup) -> list[str]:
    cautions = list(endpoint.cautions())
    for shape in largest_shapes(shapes):
        images = drawings(shape.sizes)
        request = with_stand_ins(shape.request, images, setup)
        if shape.earlier_tokens:
            *before, last = request.turns
            grown = Turn(last.speaker, *last.parts, "and " * shape.earlier_tokens)
            request = replace(request, turns=(*before, grown))
        remedy = _how_to_shrink(setup, len(images), is_local=False)
        cautions += try_out(endpoint, request, images, remedy)
    return list(dict.fromkeys(cautions))


def _pixels(shape: RequestShape) -> int:
    return sum(map(math.prod, shape.sizes))


def _text_tokens(shape: RequestShape) -> int:
    want = shape.request.want
    words = sum(len(turn.text) for turn in shape.request.turns) // _LETTERS_PER_TOKEN
    return words + shape.earlier_tokens + (want.max_tokens if isinstance(want, Generate) else 0)


def _how_to_shrink(setup: Setup, images: int, *, is_local: bool) -> str:
    profile, ways = setup.plan.profile, []
    if profile and images > 1 and "volume" in profile.show:
        ways.append(f"fewer `slices` in the profile than {profile.volume.slices}")
    if profile and images > 1 and len(profile.show) > 1:
        ways.append("fewer parts in the profile's `show`")
    if images:
        ways.append("a lower `max_pixels` in a profile")
    if images and is_local:
        ways.append("a lower --max-pixels with the weights, for a model that cuts tiles")
    if profile and profile.extra_tokens:
        ways.append("fewer `reasoning_tokens`")
    if setup.plan.includes("drafting"):
        ways.append("fewer `draft_tokens` in a profile")
    ways.append("lower --open-tokens and --closed-tokens")
    return f"To make it smaller, use {', or '.join(ways)}."
