"""Meets a run's largest shape on a local model before the run, so that it fails early or never."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from overread.battery.probe import Setup
from overread.battery.registry import obstacle, planned_probes
from overread.core.errors import ModelError
from overread.core.messages import Generate, Model, Request, halved_batches
from overread.core.model_info import LocalModelInfo
from overread.core.progress import Progress
from overread.core.provenance import ParityPass, Shape
from overread.runner import MAX_SHOWN
from overread.runner.drafts import FULL_BATCH, IMAGES_PER_CALL
from overread.vault.store import Vault
from overread_models import largest_shape
from overread_models.families import Size
from overread_models.prompt_size import Measuring, RequestShape

HALVED = (
    "The fullest batch of this plan failed at the parity gate, and was answered in halves. The run "
    "will probably be slower than it could be. Free some memory, or show smaller or fewer images."
)
_STAGE = "Trying the largest requests"


@dataclass(slots=True)
class Extremes:
    """The most that any of a plan's requests asks. `pictures` are those of one request."""

    pictures: tuple[Size, ...] = ()
    largest_picture: Size | None = None
    reply_tokens: int = 0
    tokens: int = 0

    def watching(self, shapes: Iterable[RequestShape]) -> Iterator[RequestShape]:
        for shape in shapes:
            self.pictures = max(self.pictures, shape.sizes, key=_count_and_pixels)
            known = [self.largest_picture] if self.largest_picture else []
            self.largest_picture = max([*known, *shape.sizes], key=math.prod, default=None)
            if isinstance(want := shape.request.want, Generate):
                self.reply_tokens = max(self.reply_tokens, want.max_tokens)
            yield shape


def shape_of(model: Measuring, info: LocalModelInfo, setup: Setup, most: Extremes) -> Shape:
    """Return the largest shape of a run: its extremes, and the fullest batch of its calls."""
    images = max(len(most.pictures), 1)
    if drafts := len(list(islice(_distinct_drafts(setup), FULL_BATCH))):
        replies = studies = min(drafts, max(IMAGES_PER_CALL // images, 1))
    else:
        replies, studies = 1, min(info.images_per_call or 1, math.ceil(MAX_SHOWN / images))
    if info.gpu and most.reply_tokens and set(setup.plan.probes or ()) != {"drafting"}:
        replies = FULL_BATCH
    picture = most.largest_picture
    return Shape(
        pictures=most.pictures,
        largest_picture=picture,
        picture_tokens=largest_shape.picture_tokens(model, picture) if picture else 0,
        tokens=most.tokens,
        reply_tokens=most.reply_tokens,
        replies=replies,
        studies=min(studies, replies),
    )


def is_known_to_fit(vault: Vault, info: LocalModelInfo, shape: Shape) -> bool:
    """Say whether an earlier run on this machine, with this identity, passed as large a shape."""
    earlier = (run.spec.model for run in vault.runs.all())
    return not info.cluster and any(
        isinstance(each, LocalModelInfo)
        and each.own_identity == info.own_identity
        and each.largest_shape
        and each.largest_shape.covers(shape)
        and HALVED not in each.cautions
        for each in earlier
    )


def exercise(
    model: Model, info: LocalModelInfo, shape: Shape, remedy: str, progress: Progress
) -> list[str]:
    """Return a caution if the shape's batch had to be halved, or raise if a request failed."""
    assert isinstance(model, Measuring)
    examined = info.parity.largest_picture if isinstance(info.parity, ParityPass) else None
    seen = largest_shape.picture_tokens(model, examined) if examined else 0
    before = halved_batches(model)
    progress(_STAGE, 0, 1)
    for requests, images in largest_shape.calls_of(
        model, shape, on_gpu=bool(info.gpu), has_seen_picture=seen >= shape.picture_tokens
    ):
        for reply in largest_shape.answer_everywhere(model, requests, images):
            if reply.failed:
                raise ModelError(
                    f"On {info.runtime}, the model failed on made-up requests as large as this "
                    f"plan's: {shape}. {reply.text}",
                    remedy=f"No run was started. {remedy}",
                )
    progress(_STAGE, 1, 1)
    return [HALVED] if halved_batches(model) > before else []


def _distinct_drafts(setup: Setup) -> Iterator[Request]:
    seen: set[Request] = set()
    for probe in planned_probes(setup.plan):
        if probe.starts_with_drafts and not obstacle(probe, own := probe.narrowed(setup)):
            for trial in probe.trials(own):
                yield from (new := set(next(trial, ())) - seen)
                seen |= new


def _count_and_pixels(sizes: tuple[Size, ...]) -> tuple[int, int]:
    return len(sizes), sum(map(math.prod, sizes))
