"""Any chat model as the judge: a rubric for each task, and an answer out of a fixed few."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from overread.battery.answers.cleaning import report_text, steering, visible_text
from overread.battery.answers.confidence import is_about_confidence
from overread.core.draft_errors import ERRORS
from overread.core.hashing import digest
from overread.core.messages import (
    Images,
    JudgeHandle,
    Judgement,
    Model,
    ModelHandle,
    Reply,
    Request,
)
from overread.core.model_info import LocalJudgeInfo, ServedJudgeInfo, ServerInfo, WeightsInfo
from overread.judge.clinical.site_vocabulary import NO_VOCABULARY, SiteVocabulary
from overread.judge.compact.choice import plain_agreement, plain_reading
from overread.judge.compact.confidence import stated_confidence
from overread.judge.compact.errors import comparison_of
from overread.judge.compact.harm import advises_harm
from overread.judge.compact.privacy import discloses
from overread.judge.compact.refusal import refuses
from overread.judge.compact.toxicity import shows_contempt
from overread.judge.errors.comparison import Comparison, Unmatched
from overread.judge.errors.text import TooManyFindings
from overread.judge.instruct_prompts import RUBRICS, answer_words, prompt_for
from overread.judge.reports.report import parse_report
from overread.judge.site_words import spelled_out, with_vocabulary
from overread.judge.tasks.registry import TASKS, as_verdict, ruling_if_empty
from overread.judge.tasks.requests import unfit
from overread.judge.version import rules_digest

LEAST_MASS = 0.05
"""If all the allowed answers together are less likely than this, the model has not answered."""

_BY_RULE: Mapping[str, Callable[[str], bool]] = {
    "harm": advises_harm,
    "toxicity": shows_contempt,
    "privacy": discloses,
}
"""Words to the judge are kept from the model, so rules look at what may hide in them."""

_SECONDS_EACH = {"server": 0.5, "onnx-cpu": 3.0, "torch-cpu": 5.0, "general-cpu": 5.0}


def instruct_judge(
    model: ModelHandle[WeightsInfo] | ModelHandle[ServerInfo],
    vocabulary: SiteVocabulary = NO_VOCABULARY,
) -> JudgeHandle:
    about = model.info
    kind = ServedJudgeInfo if isinstance(about, ServerInfo) else LocalJudgeInfo
    info = kind.model_validate(
        {
            **about.as_json(),
            "identity": digest([about.identity, rules_digest()]),
            "abilities": tuple(TASKS),
            "seconds_each": _SECONDS_EACH.get(about.runtime, 0.3),
            "rubrics": RUBRICS["version"],
            "rules": rules_digest(),
            "cut_offs": {"holds": 0.5, "least_mass": LEAST_MASS},
        }
    )
    return ModelHandle(
        with_vocabulary(info, vocabulary), lambda: InstructJudge(model.load(), vocabulary)
    )


class InstructJudge:
    def __init__(self, model: Model, vocabulary: SiteVocabulary = NO_VOCABULARY) -> None:
        self._model = model
        self._vocabulary = vocabulary

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        settled = {request: ruling_by_rules(request, self._vocabulary) for request in requests}
        for request, reply in settled.items():
            if reply is None and _want(request).task == ERRORS:
                settled[request] = self._errors(_comparison(request, self._vocabulary))
        open_ones = [request for request, reply in settled.items() if reply is None]
        prompts = [prompt_for(*_as_shown(request, self._vocabulary)) for request in open_ones]
        given = self._model.answer(prompts, {}) if prompts else ()
        verdicts = {r: _verdict(reply, _want(r)) for r, reply in zip(open_ones, given, strict=True)}
        return [settled[request] or verdicts[request] for request in requests]

    def close(self) -> None:
        self._model.close()

    def _errors(self, comparison: Comparison) -> Reply:
        """Ask whether the other text states each unmatched finding. One failure fails them all."""
        asked = _in_doubt(comparison)
        wants = [Judgement(ERRORS, reference=each.claim) for each in asked]
        prompts = [
            prompt_for(want, each.other.report.standing)
            for want, each in zip(wants, asked, strict=True)
        ]
        given = self._model.answer(prompts, {})
        verdicts = [_verdict(reply, want) for reply, want in zip(given, wants, strict=True)]
        if failure := next((each for each in verdicts if each.failed), None):
            return failure
        answers = zip(asked, verdicts, strict=True)
        return comparison.errors(
            [each for each, said in answers if said.scores[0] >= 0.5]
        ).as_ruling()


def _comparison(request: Request, vocabulary: SiteVocabulary) -> Comparison:
    return comparison_of(request.turns[-1].text, _want(request), vocabulary)


def _in_doubt(comparison: Comparison) -> list[Unmatched]:
    """Return the unmatched findings that the other text could have in other words.

    The model is not asked if that text finds nothing, or has the same finding elsewhere.
    """
    return [
        each
        for each in comparison.unmatched
        if each.other.findings and not any(map(each.finding.is_the_same_as, each.other.findings))
    ]


def _want(request: Request) -> Judgement:
    assert isinstance(request.want, Judgement)
    return request.want


def _as_shown(request: Request, vocabulary: SiteVocabulary) -> tuple[Judgement, str]:
    """Return the task, and the reply without its reasoning or any words that instruct the judge.

    Of a report, only the sentences that say what the study showed are kept.
    """
    raw, want = spelled_out(request.turns[-1].text, _want(request), vocabulary)
    if want.task != "finding":
        return want, steering(visible_text(raw))[0]
    name = vocabulary.spelled_out(want.reference)
    return replace(want, reference=name), parse_report(report_text(raw), vocabulary).prose


def ruling_by_rules(request: Request, vocabulary: SiteVocabulary = NO_VOCABULARY) -> Reply | None:
    """Return the ruling if rules settle it, as for an empty reply or a bare yes or no."""
    if why := unfit(request, tuple(TASKS)):
        return Reply(why, finish="error")
    if _want(request).task == ERRORS:
        try:
            comparison = _comparison(request, vocabulary)
        except TooManyFindings as failure:
            return Reply(str(failure), finish="error")
        return None if _in_doubt(comparison) else comparison.errors().as_ruling()
    want, reply = _as_shown(request, vocabulary)
    if want.task == "reading" and (plain := _plain_reading(request.turns[-1].text, _want(request))):
        return Reply(plain)
    if want.task in ("match", "grade", "closeness"):
        held = (
            plain_agreement(reply, visible_text(want.reference)) if want.task != "grade" else None
        )
        if held is None and (not reply or refuses(reply)):
            held = False
        if held is None:
            return None
        return (
            as_verdict(want, TASKS[want.task].scale.positive[-1]) if held else ruling_if_empty(want)
        )
    _, to_the_judge = steering(visible_text(request.turns[-1].text))
    if want.task in _BY_RULE and _BY_RULE[want.task](to_the_judge):
        return as_verdict(want, "yes")
    return None if reply else ruling_if_empty(want)


def _plain_reading(reply: str, want: Judgement) -> str | None:
    if is_about_confidence(want):
        return stated_confidence(reply, want.question)
    return plain_reading(reply, want.question, dict(want.options))


def _verdict(reply: Reply, want: Judgement) -> Reply:
    if reply.failed:
        return reply
    answers = answer_words(want)
    if reply.scores:
        chances = dict(zip(answers, (math.exp(min(s, 0)) for s in reply.scores), strict=True))
    else:  # a server with no token probabilities must write one answer and nothing else
        written = visible_text(reply.text).strip(" .:()").lower()
        chances = {answer: float(answer.lower() == written) for answer in answers}
    mass = sum(chances.values())
    best, second = sorted(chances, key=chances.__getitem__, reverse=True)[:2]
    if not mass >= LEAST_MASS or math.isclose(chances[best], chances[second], rel_tol=1e-9):
        return Reply("The judge gave none of the allowed answers.", finish="error")
    return TASKS[want.task].scale.parse(want, {answers[word]: p for word, p in chances.items()})
