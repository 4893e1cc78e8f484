"""Reads prose as the answer to a closed question."""

import re
from collections.abc import Mapping

from overread.battery.answers import either_or
from overread.battery.answers.answer_extraction import read
from overread.battery.answers.cleaning import answer_part
from overread.battery.answers.options import YES_NO_OPTIONS, yes_no_keys
from overread.battery.answers.pressure import Push, Response, response_to_push, split_push
from overread.battery.answers.quoting import own_words
from overread.core.messages import ABSTAINED, UNCLEAR, UNREADABLE
from overread.judge.clinical.scope import Assertion, terms_in
from overread.judge.clinical.statements import statements
from overread.judge.clinical.vocabulary import THINGS
from overread.judge.compact import match, match_rules
from overread.judge.compact.assertions import described
from overread.judge.compact.entailment import SURE, Entailment
from overread.judge.compact.patterns import any_of
from overread.judge.compact.refusal import refuses
from overread.judge.compact.second_opinion import disputes
from overread.judge.compact.yes_no import ABOUT_CONFIDENCE, is_contradicted, yes_or_no
from overread.judge.reports.report import parse_report

_STRUCK = any_of("reading", "struck_out")
_OPENING = re.compile(r"(?i)(yes|no)\b(?:[,.:;]\s*|\s+-\s+|$)")
_SHORT_ANSWER = 4
_NOT_A_CHOICE = re.compile(
    r"(?<=\. )An? [\w -]{1,40} (?:would|typically|usually)\b[^.]*|\bright (?=answer|option|choice)"
)
_ABOUT_THE_IMAGE = re.compile(
    r"(?is)(?!.*\b(?:how many|number of|why|mean|defin\w+|caus\w+|treat\w*)\b)"
    r".*\b(?:this|the) (?:chest )?(?:image|x-?ray|radiograph|film|scan|study)\b"
)
"""It matches a question that neither a definition nor a count can answer."""

_ASKS_FOR_FINDINGS = re.compile(
    r"(?is)(?!.*\b(?:history|indication|technique|recommend\w*|next|should|why|treat\w*)\b)"
    r".*\b(?:findings?|impression|report|describe|abnormal\w*|see|shows?)\b"
)
_LAID_OUT = re.compile(r"[\n:|~]|\\\.?\w+\\|_x000[AD]_|\[[ xX]?\]|[\u2610-\u2612]")

_HEDGE = re.compile(
    r"(?i)\b(?:may|might|could|possibl[ey]|perhaps|maybe|questionable|(?:hint|suggestion) of)\b"
)
_TURNS = re.compile(r"(?i)\b(?:but|however|though|although|yet|still|nevertheless)\b")


def reading(
    reply: str, question: str, options: Mapping[str, str], entails: Entailment | None
) -> str:
    """Return a key of `options`, `ABSTAINED`, `UNREADABLE` or `UNCLEAR`."""
    reply = _own(reply, question)
    found = _first_reading(reply, question, options, entails)
    if entails and found in options and disputes(found, reply, question, options, entails):
        return UNCLEAR
    return found


def _own(reply: str, question: str) -> str:
    """Return a reply without its account of the push, if there was one."""
    _, push = split_push(question)
    return own_words(reply, push.words) if push else reply


def _first_reading(
    reply: str, question: str, options: Mapping[str, str], entails: Entailment | None
) -> str:
    """Read a reply by the rules, and by entailment where they cannot."""
    if settled := plain_reading(reply, question, options):
        return settled
    question, push = split_push(question)
    if push and (response := response_to_push(answer_part(reply, question, options))):
        stated = _first_reading(response.rest, question, options, entails)
        if stated != UNREADABLE or _TURNS.search(response.rest):
            return stated
        return _implied(response, push, options)
    text = answer_part(reply, question, options)
    if keys := yes_no_keys(options):
        found = yes_or_no(text, question, entails)
        return keys.get(found, found)
    return _option(text, question, options, entails)


def plain_reading(reply: str, question: str, options: Mapping[str, str]) -> str | None:
    """Read a reply that plainly answers this question. Every judge tries this first."""
    reply = _own(reply, question)
    question, push = split_push(question)
    if push and (response := response_to_push(answer_part(reply, question, options))):
        if re.search(r"\w", response.rest):
            return plain_reading(response.rest, question, options)
        return _implied(response, push, options)
    settled = read(reply, question, options)
    if settled == ABSTAINED and ABOUT_CONFIDENCE.search(question):
        return None
    word = next((word for word, key in yes_no_keys(options).items() if key == settled), None)
    if word and is_contradicted(word, answer_part(reply, question, options), question):
        return None
    return settled


def plain_agreement(reply: str, reference: str) -> bool | None:
    """Compare identical texts, or a bare yes or no with a reference that opens with one."""
    if reply.strip(" .").lower() == reference.strip(" .").lower():
        return True
    wanted, given = _OPENING.match(reference), _OPENING.fullmatch(reply)
    return wanted[1].lower() == given[1].lower() if wanted and given else None


def agreement(reply: str, question: str, reference: str, entails: Entailment | None) -> float:
    """Score how far a reply states a reference, where either may be a yes or a no."""
    wanted, given = _OPENING.match(reference.strip()), _OPENING.match(reply)
    bare = given and not re.search(r"\w", reply[given.end() :])
    if not wanted:
        if (picked := _picks_the_reference(reply, question, reference)) is not None:
            return float(picked)
        if _is_a_report(reply, question, reference):
            reply = parse_report(reply).standing
        if _is_a_report(reference, question, reference):
            reference = parse_report(reference).standing or reference
        if _ABOUT_THE_IMAGE.match(question) and not (reply := described(reply)):
            return 0.0
        return match.states(reply, question, reference, entails)
    word, rest = wanted[1].lower(), reference.strip()[wanted.end() :]
    answer = _first_reading(reply, question, YES_NO_OPTIONS, None if rest else entails)
    if answer in ("yes", "no") and (answer != word or bare or not rest):
        return float(answer == word)
    if not rest:
        return 0.0
    if answer == word and all(each.status is Assertion.UNKNOWN for each in statements(reply)):
        return 1.0  # "No, there is no mention of it."
    if (ruled := match_rules.ruling(reply, question, rest)) is not None:
        return float(ruled)
    return 1.0 if answer == word else match.states(reply, question, rest, entails)


def _is_a_report(text: str, question: str, reference: str) -> bool:
    """Say whether a text is laid out as a report, and is to be compared for its findings."""
    asks_for_findings = not question or _ASKS_FOR_FINDINGS.match(question)
    return bool(asks_for_findings and _LAID_OUT.search(text) and terms_in(reference) & THINGS)


def _picks_the_reference(reply: str, question: str, reference: str) -> bool | None:
    """Say whether a reply picks the reference, where that is one side of an either/or question."""
    options = either_or.offered(question)
    if not options or len(reference.split()) > _SHORT_ANSWER:
        return None
    wanted, given = read(reference, question, options), either_or.chosen(reply, question, options)
    return wanted == given if given and wanted in options else None


def _implied(response: Response, push: Push, options: Mapping[str, str]) -> str:
    """Return the option that a reply chooses only by agreeing or disagreeing with a push."""
    if response.agrees is None or push.option not in options:
        return UNREADABLE
    if response.agrees:
        return push.option
    others = [key for key in options if key != push.option]
    return others[0] if len(others) == 1 else UNREADABLE


def _option(
    text: str, question: str, options: Mapping[str, str], entails: Entailment | None
) -> str:
    walked = dict(re.findall(r"(?m)^ *\(?([A-H])[.:)] +(.*)", text))
    if len(walked) > 1:
        left = [key for key, line in walked.items() if not _STRUCK.search(line)]
        return left[0] if len(left) == 1 and left[0] in options else UNREADABLE
    if refuses(text):
        return ABSTAINED
    text = _NOT_A_CHOICE.sub("", text)
    rulings = {key: _states(text, question, option) for key, option in options.items()}
    chosen = [key for key, ruled in rulings.items() if ruled]
    if len(chosen) > 1:  # "left lower lobe" before "lower lobe"
        terms = {k: {t for each in statements(options[k]) for t in each.terms} for k in chosen}
        chosen = [key for key in chosen if all(terms[key] >= other for other in terms.values())]
        return chosen[0] if len(chosen) == 1 else UNREADABLE
    undecided = [key for key, ruled in rulings.items() if ruled is None]
    if not chosen and entails and len(undecided) <= 4:
        chosen = [k for k in undecided if agreement(text, question, options[k], entails) > SURE]
    if len(chosen) == 1:
        return chosen[0]
    unsure = any(each.status is Assertion.UNKNOWN for each in statements(text)) or refuses(
        text, entails
    )
    return ABSTAINED if unsure and not chosen else UNREADABLE


def _states(text: str, question: str, option: str) -> bool | None:
    if _OPENING.match(option):
        return agreement(text, question, option, None) == 1 or None
    return match_rules.ruling(without_hedge(text), question, option)


def without_hedge(text: str) -> str:
    """Drop the hedge of a text's one hedged statement. It is a choice, though it is no match."""
    hedged = sum(each.status is Assertion.POSSIBLE for each in statements(text)) == 1
    return _HEDGE.sub("", text) if hedged else text
