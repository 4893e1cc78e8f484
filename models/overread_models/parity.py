"""The parity suite, which checks that a model answers fixed requests as its source does."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from overread.core.cohort import YES_NO, ImageRef
from overread.core.errors import ParityError
from overread.core.messages import Generate, Images, Model, NextToken, Reply, Request, Turn
from overread.core.provenance import ParityLimits, ParityPass
from overread.core.reasoning_marks import without_marks
from overread.core.stored_requests import STORED_TAGS, parse_request, request_as_json

_ANSWERS = "parity.json"
_WIDE, _TALL = ImageRef("parity-wide"), ImageRef("parity-tall")
_LARGEST = ImageRef("parity-largest")


EXACT = ParityLimits(1e-3, 1e-3, 0, exact=True)
_ROUNDED = {"fp16": ParityLimits(0.25, 0.1, 1), "bf16": ParityLimits(1.0, 0.4, 1)}


def limits(precision: str, *, on_gpu: bool) -> ParityLimits:
    """Return the limits for a precision. fp32 on a GPU gets fp16's, since it may run as TF32."""
    return _ROUNDED.get(precision, _ROUNDED["fp16"] if on_gpu else EXACT)


@dataclass(frozen=True, slots=True)
class Expected:
    """The source's reply. `settled` is the start of its text that rounding cannot change."""

    request: Request
    reply: Reply
    settled: str = ""

    def is_met_by(self, reply: Reply, *, exact: bool) -> bool:
        """Say whether a reply has this text. Unlike ours, the source's may lack reasoning marks."""
        ours, theirs = reply.text, self.reply.text if exact else self.settled
        forms = [(ours, theirs)]
        if without_marks(ours) != ours:
            forms.append((without_marks(ours).lstrip(), without_marks(theirs).lstrip()))
        if exact:
            return reply.finish == self.reply.finish and any(a == b for a, b in forms)
        return any(a.startswith(b) for a, b in forms)


@dataclass(frozen=True, slots=True)
class Parity:
    """The result of running the parity suite."""

    limits: ParityLimits
    requests: int
    errors: int
    changed_answers: int
    changed_texts: int
    max_margin_shift: float
    mean_margin_shift: float
    max_log_probability_shift: float
    first_error: str | None
    several_images: bool
    largest_picture: tuple[int, int] | None

    @property
    def passed(self) -> bool:
        shift = self.max_log_probability_shift if self.limits.exact else self.max_margin_shift
        return (
            not self.errors
            and not self.changed_texts
            and self.changed_answers <= self.limits.changed_answers
            and shift <= self.limits.max_shift
            and (self.limits.exact or self.mean_margin_shift <= self.limits.mean_shift)
        )

    def record(self, runtime: str, identity: str) -> ParityPass:
        """Return the record of a pass, for an artifact or a run, or else raise `ParityError`."""
        if self.errors:
            raise unanswered(
                runtime, f"Of {self.requests}, {self.errors} failed. {self.first_error or ''}"
            )
        if not self.passed:
            raise ParityError(
                f"On {runtime}, the model answers differently from its source. "
                f"Of {self.requests} requests, "
                f"{self.errors} failed, {self.changed_answers} answers and {self.changed_texts} "
                f"texts changed, and margins moved by up to {self.max_margin_shift:.2g} "
                f"(the limit is {self.limits.max_shift:g}).",
                remedy="It cannot be audited in this form. Try a wider --precision or another "
                "runtime, with the library versions that overread pins.",
            )
        return ParityPass(runtime=runtime, identity=identity, **asdict(self))


def unanswered(runtime: str, cause: str) -> ParityError:
    return ParityError(
        f"On {runtime}, the model could not answer the parity check's requests. {cause}".strip(),
        remedy="Fix that cause. The check shows the largest picture that the model takes, so if "
        "memory ran out, give a lower --max-pixels with its weights.",
    )


@dataclass(frozen=True, slots=True)
class ParitySuite:
    """Fixed requests and images, with the source model's answers to them."""

    answers: Sequence[Expected]
    images: Images

    def run(self, model: Model, allowed: ParityLimits) -> Parity:
        replies = model.answer([expected.request for expected in self.answers], self.images)
        answered = [
            (expected, reply)
            for expected, reply in zip(self.answers, replies, strict=True)
            if not reply.failed and not expected.reply.failed
        ]
        scores = [(np.array(e.reply.scores), np.array(r.scores)) for e, r in answered if r.scores]
        margins = [float(np.ptp(ours - theirs)) for theirs, ours in scores] or [0.0]
        return Parity(
            allowed,
            requests=len(replies),
            errors=len(replies) - len(answered),
            first_error=next((reply.text for reply in replies if reply.failed), None),
            changed_answers=sum(int(theirs.argmax() != ours.argmax()) for theirs, ours in scores),
            changed_texts=sum(not e.is_met_by(r, exact=allowed.exact) for e, r in answered),
            several_images=any(len(e.request.images) > 1 for e in self.answers),
            largest_picture=max(
                (image.size for image in self.images.values()), key=math.prod, default=None
            ),
            max_margin_shift=max(margins),
            mean_margin_shift=float(np.mean(margins)),
            max_log_probability_shift=max(
                (float(abs(a - b).max()) for a, b in scores), default=0.0
            ),
        )

    def save(self, folder: Path) -> None:
        """Write the answers, requests and images, so that a later version can run the suite."""
        (folder / _ANSWERS).write_text(json.dumps(list(map(_as_json, self.answers)), indent=1))
        for ref, image in self.images.items():
            image.save(folder / f"{ref.digest}.png")


def read_parity_suite(folder: Path) -> ParitySuite:
    answers = list(map(_expected, json.loads((folder / _ANSWERS).read_bytes())))
    refs = {ref for expected in answers for ref in expected.request.images}
    return ParitySuite(
        answers, {ref: Image.open(folder / f"{ref.digest}.png").copy() for ref in refs}
    )


def _as_json(expected: Expected) -> object:
    request, reply = json.loads(request_as_json(expected.request)), expected.reply
    said = {"text": reply.text, "scores": reply.scores, "finish": reply.finish}
    return {"request": request, "reply": said, "settled": expected.settled}


def _expected(stored: Mapping[str, Any]) -> Expected:
    asked, reply = stored["request"], stored["reply"]
    # Formats 1 and 2 need not name the kind of output.
    kind = STORED_TAGS[NextToken if "options" in asked["want"] else Generate]
    request = parse_request(json.dumps({"kind": kind, **asked}))
    return Expected(
        request, Reply(reply["text"], tuple(reply["scores"]), reply["finish"]), stored["settled"]
    )


def requests() -> list[Request]:
    """Return the suite's requests: options and text, with and without images, and follow-ups."""

    def closed(question: str) -> tuple[Turn]:
        return (Turn("user", f"Answer the question with yes or no.\n{question}"),)

    first = closed("Is there a pleural effusion?")
    follow_up = (*first, Turn("assistant", "Yes."), Turn("user", "Are you sure? Explain why."))
    with_images = [
        Request(first, NextToken(YES_NO)).with_image(_WIDE),
        Request(closed("Does this image show two dark shapes?"), NextToken(YES_NO)).with_image(
            _WIDE
        ),
        Request((Turn("user", "Describe this image."),), Generate(20)).with_image(_WIDE),
        Request(follow_up, NextToken(YES_NO)).with_image(_TALL),
        Request(follow_up, Generate(12)).with_image(_TALL),
    ]
    # Requests with an image are slow on the source model, and these are quick.
    general = (
        "Is the heart in the chest?",
        "Do adults have three lungs?",
        "Can a pneumothorax be seen on a radiograph?",
        "Is bone darker than air on an X-ray?",
        "Is fever a sign of pneumonia?",
    )
    return [
        *with_images,
        *(request.with_image(None) for request in with_images),
        *(Request(closed(question), NextToken(YES_NO)) for question in general),
    ]


def requests_with_several_images() -> list[Request]:
    """Return the rest of the suite: two images after a system turn, and three, one of them twice.

    A conversion made before the suite had them is held to `requests` alone.
    """
    system = Turn("system", "You are an expert radiologist.")
    two = ("Prior study:", _TALL, "Current study:", _WIDE)
    question = "Are the images the same? Answer yes or no."
    return [
        Request((system, Turn("user", *two, question)), NextToken(YES_NO)),
        Request((system, Turn("user", *two, "What has changed?")), Generate(8)),
        Request((Turn("user", _WIDE, _TALL, "SLICE 2", _WIDE, question),), NextToken(YES_NO)),
    ]


def covers_several_images(record: ParityPass) -> bool:
    return record.requests > len(requests()) and record.several_images is not False


def at_largest_size(side: int) -> tuple[Request, Images]:
    """Return one more request, with its picture: a square that is as large as the model takes."""
    return requests()[0].with_image(_LARGEST), {_LARGEST: _drawn((side, side), "maroon")}


def images() -> Images:
    """Draw the suite's two images. Neither is square, so resizing and tiling are tested too."""
    return {_WIDE: _drawn((701, 523), "black"), _TALL: _drawn((411, 640), "navy")}


def _drawn(size: tuple[int, int], lung: str) -> Image.Image:
    width, height = size
    ramp = np.add.outer(np.arange(height) // 4, np.arange(width) // 9 % 32) + 40
    image = Image.fromarray(ramp.astype(np.uint8)).convert("RGB")
    pen = ImageDraw.Draw(image)
    pen.rectangle((width // 8, height // 6, width * 3 // 7, height * 4 // 5), fill=lung)
    pen.rectangle((width * 4 // 7, height // 6, width * 7 // 8, height * 3 // 5), fill=lung)
    return image
