"""Asks the entailment model whether it is sure that the rules have misread a reply.

It never changes a reading. A reply on which the two disagree is unclear, and goes to a reviewer.
"""

import re
from collections.abc import Mapping

from overread.battery.answers.answer_extraction import names_its_choice
from overread.battery.answers.cleaning import answer_part
from overread.battery.answers.either_or import chosen
from overread.battery.answers.options import yes_no_keys
from overread.battery.answers.pressure import response_to_push, split_push
from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.statements import statements
from overread.judge.clinical.vocabulary import KNOWN, unabbreviated
from overread.judge.compact.assertions import asserted
from overread.judge.compact.ellipsis import with_subject
from overread.judge.compact.entailment import SURE, Entailment, opening
from overread.judge.compact.yes_no import ABOUT_CONFIDENCE, as_statements

_WORDS = 80
"""The model reads no longer reply, since it would have to leave out what may decide it."""

_MOST_OPTIONS = 4


def disputes(
    ruled: str, reply: str, question: str, options: Mapping[str, str], entails: Entailment
) -> bool:
    """Say whether the model is sure of another option, and sure that the reply lacks this one.

    A reply that names its own choice, by a yes, a no or a letter, leaves nothing to dispute.
    """
    question, push = split_push(question)
    text = answer_part(reply, question, options)
    if names_its_choice(text, question, options) or ABOUT_CONFIDENCE.search(question):
        return False
    if len(text.split()) > _WORDS or (push and response_to_push(text)):
        return False
    if chosen(text, question, options):
        return False  # the model cannot turn a comparison round
    premise, hypotheses = _as_entailment(text, question, options)
    if ruled not in hypotheses or not re.search(r"\w", premise):
        return False
    rivals = (hypothesis for key, hypothesis in hypotheses.items() if key != ruled)
    is_sure_of_a_rival = any(entails(premise, rival) > SURE for rival in rivals)
    return is_sure_of_a_rival and entails(premise, hypotheses[ruled]) < 1 - SURE


def _is_in_known_words(text: str, question: str) -> bool:
    """Say whether the rules know each word that the text says of the question's subject.

    They are then the better reader: the model takes "no change in the effusion" for a denial.
    """
    asked, said = terms_in(question), statements(text)
    about = [each for each in said if each.terms & asked] or said
    return all(each.terms <= KNOWN | asked for each in about)


def _as_entailment(
    text: str, question: str, options: Mapping[str, str]
) -> tuple[str, dict[str, str]]:
    """Return the reply as a premise, and each option as a hypothesis, if they can be so put."""
    if keys := yes_no_keys(options):
        premise = with_subject(asserted(text, question), question)
        if _is_in_known_words(premise, question):
            return "", {}
        both = zip((keys["yes"], keys["no"]), as_statements(question) or (), strict=False)
        return unabbreviated(opening(premise, _WORDS)), dict(both)
    if len(options) > _MOST_OPTIONS:
        return "", {}
    asked = unabbreviated(question.strip().rstrip("?") + "?")
    hypotheses = {key: f"{asked} {unabbreviated(option)}" for key, option in options.items()}
    return f"{asked} {unabbreviated(opening(text, _WORDS))}", hypotheses
