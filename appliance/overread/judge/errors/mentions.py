"""Lists each mention of an abnormal finding or a device in a report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from overread.judge.clinical.scope import Assertion, terms_in
from overread.judge.clinical.site_vocabulary import SiteVocabulary
from overread.judge.clinical.statements import read_phrases
from overread.judge.clinical.vocabulary import (
    CHANGES,
    KINDS,
    LEFT_AND_RIGHT,
    PLACES,
    SIDES,
    THINGS,
    TermSet,
    lengths_mm,
)
from overread.judge.errors import priors
from overread.judge.errors.words import (
    ALSO_AT,
    TIP_AXES,
    WORDS,
    family_of,
    in_plain_words,
    narrowed,
    reworded,
)
from overread.judge.reports.past import about_this_study
from overread.judge.reports.remarks import is_housekeeping
from overread.judge.reports.report import Report, Sentence
from overread.judge.reports.sections import SectionKind
from overread.judge.reports.statements import Presence, ReportStatement, statements_in

_POSTSURGICAL = "postsurgical change"
_NOT_ITS_SIDE = re.compile(
    r"(?i)\b(?:left|right) (?=atri|ventric|anterior descending)"
    r"|,? (?:\w+ )?(?:more|worse|greater|larger|particularly|especially|predominantly)"
    r"(?: \w+)? (?:on|in) the (?:left|right)(?: side)?(?= *(?:$|[.,;]))"
)
_INTO_THE_VENTRICLES = re.compile(
    r"(?i)\b((?:ha?emorrhage|ha?ematoma|bleed)\b[^;]{0,80}?),? with (?:associated )?"
    r"(?:intraventricular extension|extension into the (?:\w+ ){0,2}ventric\w+(?: system)?)"
)
_STATES = re.compile(r"(?i)there (?:is|are)\b|[a-z-]{8,}(?: [a-z-]{6,}){0,2}\.$")
_ANOTHER_CLAUSE = re.compile(r"(?i);|\b(?:and|but) (?:the|there)\b|\b(?:without|no) new\b")
_CHANGES = CHANGES | {"new", "persist"}
_OPERATION = re.compile(r"(?i)\b(?:sternotomy|thoracotomy|cabg)\b")
_OF_ITS_TIP = re.compile(r"(?i)(?:(?:the|its) )?(?:distal )?tip\b|it (?:ends|terminates)\b")
_LEVELS = frozenset({"upper", "middle", "lower"})
_SUBJECT = re.compile(
    r"(?i)(.{3,60}?) (?:is|are|appears?|looks?|seems?|remains?|lies?|shows?|demonstrates?)\b"
)
_OF_A_PART = re.compile(r"(?i)(?:the|both|all) ")
_IS_A_NIPPLE = re.compile(
    r"(?i)\b(?:represents?|(?:consistent|compatible) with|is|are) (?:an? |the )?nipple"
)
_IS_MORE_THAN_A_NIPPLE = re.compile(
    r"(?i)\b(?:may|might|could|not|unlikely|whether|if|separate|another|and an?)\b|;"
)
_FREE_AIR = re.compile(r"(?i)pneumo|\b(?:free|outside|extraluminal|around|levels?|herni\w+)\b")
_IN_THE_GUT = re.compile(
    r"(?i)\b(?:with)?in the (?:stomach|gastric \w+|colon|bowel|splenic flexure),? (?:just )?"
    r"(?:under|below|beneath)\b"
)
_STAND_IN = "polyp"
_UNREMARKABLE = PLACES | SIDES | WORDS["neutral"]


@dataclass(frozen=True, slots=True)
class Mention:
    """One statement of a finding. One that is outside the vocabulary has no `name`.

    Attributes:
        place: The place of its sentence among those that were read.
        concludes: It stands in the impression.
        sides: Left, right, both or neither.
        size_mm: Its longest measure.
    """

    name: str
    is_certain: bool
    place: int
    concludes: bool
    sentence: str = field(repr=False)
    terms: TermSet = field(repr=False)
    sides: frozenset[str] = frozenset()
    size_mm: float | None = None

    @property
    def family(self) -> str:
        return family_of(self.name)

    @property
    def compares(self) -> bool:
        """It is compared with a prior study, in its own clause."""
        is_its_own = self.terms & _CHANGES or not _ANOTHER_CLAUSE.search(self.sentence)
        return bool(is_its_own) and priors.compares(self.sentence)

    @property
    def is_a_device(self) -> bool:
        return bool(self.terms & KINDS["device"])

    @property
    def has_a_tip(self) -> bool:
        return bool(self.terms & WORDS["has_a_tip"])


def mentions_in(report: Report, vocabulary: SiteVocabulary) -> Iterator[Mention]:
    """Yield what a report finds or suspects, in order. Normal statements yield nothing."""
    line: Mention | None = None
    for place, sentence in enumerate(report.sentences):
        stated = _statements(sentence, report, vocabulary)
        yield from (plain := list(_in_plain_words(sentence, place)))
        found = [
            _mention(each, place, sentence)
            for each in stated
            if each.presence is not Presence.ABSENT and not _is_no_finding(each)
        ]
        if named := [each for each in found if each.name != "abnormality"]:
            named = list(_with_their_tip(_with_their_place(named)))
            line = next((each for each in reversed(named) if each.has_a_tip), line)
            yield from (*named, *_operation_beside(named))
        elif line and sentence.stands and _OF_ITS_TIP.match(sentence.text):
            yield _tip_of(line, place, sentence.text)
        elif plain:
            continue
        elif sentence.stands and (terms := _unknown_finding(sentence.text, found, stated)):
            name = _POSTSURGICAL if terms & WORDS["surgery"] else ""
            concludes = sentence.section is SectionKind.IMPRESSION
            yield Mention(name, True, place, concludes, sentence.text, terms, _sides(terms))


def unusual(terms: TermSet) -> TermSet:
    """Return the terms that are not anatomy, a number or a plain description."""
    return frozenset(term for term in terms - _UNREMARKABLE if term.isalpha() and len(term) > 2)


def _is_no_finding(statement: ReportStatement) -> bool:
    """Say whether it is of air where air belongs, or of a nipple's shadow."""
    terms = statement.terms
    if terms & THINGS == {"air"} and terms & WORDS["holds_air"]:
        is_free = statement.finding == "pneumoperitoneum" and "diaphragm" in statement.sentence
        is_free = is_free and not _IN_THE_GUT.search(statement.sentence)
        return not (is_free or terms & WORDS["escaped_air"] or _FREE_AIR.search(statement.sentence))
    is_a_shadow = statement.finding in ("nodule", "opacity")
    nipple = is_a_shadow and _IS_A_NIPPLE.search(statement.sentence)
    return bool(nipple and not _IS_MORE_THAN_A_NIPPLE.search(statement.sentence, 0, nipple.end()))


def _in_plain_words(sentence: Sentence, place: int) -> Iterator[Mention]:
    """Yield each finding like "cervical rib", read as if a known finding stood in its place."""
    for name, words in in_plain_words(sentence.text).items() if sentence.stands else ():
        text = sentence.text.replace(words, _STAND_IN)
        for each in statements_in(text, sentence.section, head=False):
            if each.finding == _STAND_IN and each.presence is not Presence.ABSENT:
                terms = each.terms - {_STAND_IN}
                yield replace(_mention(each, place, sentence), name=name, terms=terms)


def _statements(
    sentence: Sentence, report: Report, vocabulary: SiteVocabulary
) -> list[ReportStatement]:
    plain, in_plain = sentence.text, in_plain_words(sentence.text).values()
    for words in in_plain:
        plain = plain.replace(words, _STAND_IN)
    plain = _plain(plain)
    if sentence.stands and plain != sentence.text:
        found = statements_in(
            vocabulary.marked(plain), sentence.section, head=report.is_of_the_head
        )
        return [each for each in found if not (in_plain and each.finding == _STAND_IN)]
    own = (sentence.text, sentence.section)
    return [each for each in report.statements if (each.sentence, each.section) == own]


def _mention(statement: ReportStatement, place: int, sentence: Sentence) -> Mention:
    terms = statement.terms.union(statement.place)
    # "The heart is obscured, but appears enlarged" names its organ in another clause.
    organs = frozenset() if terms & PLACES else terms_in(sentence.text) & {"heart"}
    return Mention(
        narrowed(statement.finding, terms | organs),
        statement.presence is Presence.PRESENT,
        place,
        sentence.section is SectionKind.IMPRESSION,
        sentence.text,
        _widened(terms),
        _sides(terms),
        max(statement.size_mm, default=None),
    )


def _operation_beside(found: Sequence[Mention]) -> Iterator[Mention]:
    """Yield the operation of "cardiomegaly after sternotomy", which is read as a detail."""
    after = next((each for each in found if "postsurgical" in each.terms), None)
    is_named = any(each.family == _POSTSURGICAL for each in found)
    if after and not is_named and _OPERATION.search(after.sentence):
        terms = frozenset({"postsurgical"})
        yield replace(after, name=_POSTSURGICAL, terms=terms, sides=frozenset(), size_mm=None)


def _sides(terms: TermSet) -> frozenset[str]:
    return LEFT_AND_RIGHT if "bilateral" in terms else terms & LEFT_AND_RIGHT


def _with_their_place(found: Sequence[Mention]) -> Sequence[Mention]:
    """Give findings with no side the side and level that a comma or a clause cut off from them."""
    if any(each.sides for each in found):
        return found
    is_alone = len({each.family for each in found}) == 1
    terms = frozenset[str]().union(
        *(
            phrase.terms
            for phrase in read_phrases(_plain(found[0].sentence))
            if phrase.status is not Assertion.ABSENT and not phrase.has("normal")
            if is_alone or not phrase.terms & (THINGS | PLACES - {"lung", "lobe"})
        )
    )
    level = terms & _LEVELS if terms & SIDES else frozenset()
    return [
        replace(each, sides=_sides(terms), terms=each.terms | level)
        if not each.terms & _LEVELS
        else replace(each, sides=_sides(terms))
        for each in found
    ]


def _with_their_tip(found: Sequence[Mention]) -> Sequence[Mention]:
    """Give a sentence's only line or tube all the landmarks in it."""
    if len({each.family for each in found if each.has_a_tip} - {"lead"}) > 1:
        return found
    return [
        replace(each, terms=each.terms | _landmarks(each.sentence)) if each.has_a_tip else each
        for each in found
    ]


def _tip_of(line: Mention, place: int, sentence: str) -> Mention:
    """Return "Its tip is in the stomach" as a mention of the line or tube before it."""
    terms = line.terms & THINGS | _landmarks(sentence)
    size_mm = max(lengths_mm(terms_in(sentence)), default=None)
    return replace(line, place=place, sentence=sentence, terms=terms, size_mm=size_mm)


def _landmarks(sentence: str) -> TermSet:
    phrases = read_phrases(_plain(sentence))
    stated = (each.terms for each in phrases if each.status is not Assertion.ABSENT)
    return _widened(frozenset[str]().union(*stated)) & WORDS["malposition"].union(*TIP_AXES)


def _widened(terms: TermSet) -> TermSet:
    return terms.union(*(ALSO_AT.get(term, ()) for term in terms))


def _plain(sentence: str) -> str:
    sentence = _INTO_THE_VENTRICLES.sub(r"\1 and intraventricular hemorrhage", sentence)
    return reworded(_NOT_ITS_SIDE.sub("", sentence))


def _unknown_finding(
    sentence: str, vague: Sequence[Mention], stated: Sequence[ReportStatement]
) -> TermSet:
    """Return the terms of a sentence that asserts something outside the vocabulary."""
    if is_housekeeping(sentence) or (stated and not vague):
        return frozenset()
    phrases = read_phrases(about_this_study(sentence))
    if any(phrase.terms & WORDS["not_a_finding"] - {"xray"} for phrase in phrases):
        return frozenset()
    asserted = [
        phrase.terms - {"xray"}
        for phrase in phrases
        if phrase.status in (Assertion.PRESENT, Assertion.POSSIBLE)
        and not (phrase.supposed or phrase.has("normal"))
    ]
    terms = frozenset[str]().union(*asserted)
    if _is_about_a_part(sentence) and not (vague or terms & LEFT_AND_RIGHT):
        return frozenset()  # "The airways are patent" is far more often a normal statement
    is_located = bool(vague or terms & (PLACES | SIDES))
    is_shown = any(phrase.has("found") for phrase in phrases) or _STATES.match(sentence)
    return terms if unusual(terms) and (is_located or is_shown) else frozenset()


def _is_about_a_part(sentence: str) -> bool:
    """Say whether its subject is a part of the body, with or without an article."""
    subject = _SUBJECT.match(sentence)
    terms = terms_in(subject[1]) if subject else frozenset()
    return bool(_OF_A_PART.match(sentence) or (terms & PLACES and not unusual(terms)))
