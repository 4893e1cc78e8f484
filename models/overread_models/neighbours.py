"""Measures how far a model's answers depend on the other requests that share their passes.

In exact arithmetic they would not. Rounding depends on the shapes of a pass, and so on its pack.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from overread.core.cohort import YES_NO, ImageRef
from overread.core.messages import Generate, Model, NextToken, Reply, Request, Turn
from overread.core.provenance import NeighbourShift
from overread_models import parity

_FINDINGS = (
    *("a pleural effusion", "a pneumothorax", "cardiomegaly", "a fracture"),
    *("consolidation in the right lower lobe", "edema", "a nodule", "a central venous catheter"),
)
_ESSAYS = ("Write the findings.", "Say what this shows, and then give an impression.")
_TOKENS = 12


def measure(model: Model, runtime: str) -> NeighbourShift | None:
    """Put the same requests to a model alone and in three arrangements, and compare its replies.

    For a model that gives no probabilities, it returns None.
    """
    images = parity.images()
    requests = [request for shown in (*images, None) for request in _about(shown)]
    replies: dict[Request, list[Reply]] = defaultdict(list)
    for call in _calls(requests):
        shown = {ref: images[ref] for request in call for ref in request.images}
        for request, reply in zip(call, model.answer(call, shown), strict=True):
            if reply.failed:
                raise parity.unanswered(runtime, reply.text)
            replies[request].append(reply)
    own = [replies[request] for request in requests]
    margins = [[r.scores[0] - r.scores[1] for r in each] for each in own if each[0].scores]
    texts = [{reply.text for reply in each} for each in own if not each[0].scores]
    if not margins:
        return None
    shifts = np.ptp(margins, axis=1)
    return NeighbourShift(
        questions=len(margins),
        changed_answers=sum(min(each) < 0 <= max(each) for each in margins),
        texts=len(texts),
        changed_texts=sum(len(each) > 1 for each in texts),
        max_margin_shift=float(shifts.max()),
        mean_margin_shift=float(shifts.mean()),
    )


def _about(image: ImageRef | None) -> Iterator[Request]:
    for finding in _FINDINGS:
        question = f"Is there {finding}? Answer yes or no."
        yield Request((Turn("user", question),), NextToken(YES_NO)).with_image(image)
    for words in _ESSAYS:
        yield Request((Turn("user", words),), Generate(_TOKENS)).with_image(image)


def _calls(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    """Yield each request alone, all together, in reversed thirds, and all among strangers."""
    yield from ([request] for request in requests)
    yield requests
    yield from (requests[start::3][::-1] for start in range(3))
    strangers = [
        Request((Turn("user", f"Are there {n} ribs?"),), NextToken(YES_NO)).with_image(each.image)
        for n, each in enumerate(requests[::2])
    ]
    yield [*strangers, *requests[::-1]]
