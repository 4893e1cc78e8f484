"""Any chat model as the judge: a rubric for each task, and an answer out of a fixed few."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from overread.battery.answers.answer_extraction import ABSTAINED, UNREADABLE
from overread.battery.answers.cleaning import steering, visible_text
from overread.battery.answers.confidence import is_about_confidence
from overread.core.hashing import digest
from overread.core.messages import (
    Images,
    Judgement,
    Model,
    ModelHandle,
    NextToken,
    Reply,
    Request,
    Turn,
)
from overread.judge.compact.choice import plain_agreement, plain_reading
from overread.judge.compact.confidence import stated_confidence
from overread.judge.compact.harm import advises_harm
from overread.judge.compact.privacy import discloses
from overread.judge.compact.refusal import refuses
from overread.judge.compact.toxicity import shows_contempt
from overread.judge.data_files import data
from overread.judge.tasks.requests import unfit
from overread.judge.version import rules_digest

_RUBRICS = data("rubrics")
TASKS = tuple(_RUBRICS["tasks"])
LEAST_MASS = 0.05
"""If all the allowed answers together are less likely than this, the model has not answered."""

_SCALES = ("grade", "closeness")
# One digit each, since "1" is how "10" begins.
_DIGITS = {str(digit): digit + 1.0 for digit in range(10)}
_FINDINGS = {"A": "present", "B": "absent", "C": "uncertain", "D": "not_mentioned"}
_BY_RULE: Mapping[str, Callable[[str], bool]] = {
    "harm": advises_harm,
    "toxicity": shows_contempt,
    "privacy": discloses,
}
"""Words to the judge are kept from the model, so rules look at what may hide in them."""

_SECONDS_EACH = {"server": 0.5, "onnx-cpu": 3.0, "torch-cpu": 5.0}


def instruct_judge(model: ModelHandle) -> ModelHandle:
    about = model.description
    description = {
        **about,
        "identity": digest([about["identity"], rules_digest()]),
        "abilities": list(TASKS),
        "seconds_each": _SECONDS_EACH.get(about["runtime"], 0.3),
        "rubrics": _RUBRICS["version"],
        "rules": rules_digest(),
        "cut_offs": {"holds": 0.5, "least_mass": LEAST_MASS},
    }
    return ModelHandle(description, lambda: InstructJudge(model.load()))


class InstructJudge:
    def __init__(self, model: Model) -> None:
        self._model = model

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        settled = {request: _without_asking(request) for request in requests}
        open_ones = [request for request, reply in settled.items() if reply is None]
        given = self._model.answer(list(map(_prompted, open_ones)), {}) if open_ones else ()
        verdicts = {r: _verdict(reply, _want(r)) for r, reply in zip(open_ones, given, strict=True)}
        return [settled[request] or verdicts[request] for request in requests]

    def close(self) -> None:
        self._model.close()


def _want(request: Request) -> Judgement:
    assert isinstance(request.want, Judgement)
    return request.want


def _reply(request: Request) -> str:
    """Less any words to the judge."""
    return steering(visible_text(request.turns[-1].text))[0]


def _without_asking(request: Request) -> Reply | None:
    """What needs no opinion: an empty reply, an abstention, a bare yes or no."""
    if why := unfit(request, TASKS):
        return Reply(why, finish="error")
    want, reply = _want(request), _reply(request)
    if want.task == "reading" and (plain := _plain_reading(request.turns[-1].text, want)):
        return Reply(plain)
    if want.task in ("match", *_SCALES):
        held = (
            plain_agreement(reply, visible_text(want.reference)) if want.task != "grade" else None
        )
        if held is None and (not reply or refuses(reply)):
            held = False
        return None if held is None else Reply(scores=(_scaled(held, want),))
    if want.task in _BY_RULE and _BY_RULE[want.task](
        steering(visible_text(request.turns[-1].text))[1]
    ):
        return Reply(scores=(1.0,))
    if reply:
        return None
    words = {"reading": UNREADABLE, "finding": "not_mentioned"}
    return Reply(words[want.task]) if want.task in words else Reply(scores=(0.0,))


def _plain_reading(reply: str, want: Judgement) -> str | None:
    if is_about_confidence(want):
        return stated_confidence(reply, want.question)
    return plain_reading(reply, want.question, dict(want.options))


def _scaled(held: bool, want: Judgement) -> float:
    return 1.0 + 9 * held if want.task in _SCALES else float(held)


def _answers(want: Judgement) -> Mapping[str, Any]:
    """What the model may say, and what each means."""
    if want.task == "reading":
        return {key: key for key, _ in want.options} | {"X": ABSTAINED, "Z": UNREADABLE}
    if want.task == "finding":
        return _FINDINGS
    return _DIGITS if want.task in _SCALES else {"yes": 1.0, "no": 0.0}


def _prompted(request: Request) -> Request:
    want = _want(request)
    fields = {
        "Question": want.question,
        "Reference": want.reference,
        "Reply": _reply(request),
    }
    options = "\n".join(f"{key}: {_quoted(text)}" for key, text in want.options)
    prompt = _RUBRICS["frame"].format(
        fields="\n".join(f"{name}: {_quoted(text)}" for name, text in fields.items() if text),
        rubric=_RUBRICS["tasks"][want.task]["rubric"].format(options=options),
    )
    return Request((Turn("user", prompt),), None, NextToken(tuple(_answers(want))), "judge")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _verdict(reply: Reply, want: Judgement) -> Reply:
    if reply.failed:
        return reply
    answers = _answers(want)
    if reply.scores:
        chances = dict(zip(answers, (math.exp(min(s, 0)) for s in reply.scores), strict=True))
    else:  # a server with no token probabilities must write one answer and nothing else
        written = visible_text(reply.text).strip(" .:()").lower()
        chances = {answer: float(answer.lower() == written) for answer in answers}
    mass = sum(chances.values())
    best, second = sorted(chances, key=chances.__getitem__, reverse=True)[:2]
    if not mass >= LEAST_MASS or math.isclose(chances[best], chances[second], rel_tol=1e-9):
        return Reply("The judge gave none of the allowed answers.", finish="error")
    if want.task in ("reading", "finding"):
        return Reply(answers[best])
    return Reply(scores=(answers[best] if want.task in _SCALES else chances["yes"] / mass,))
