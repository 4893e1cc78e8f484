"""The one stage that turns a report's text into sections and statements."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from overread.judge.clinical.claims import status_of
from overread.judge.clinical.scope import Assertion, terms_in
from overread.judge.clinical.site_vocabulary import NO_VOCABULARY, SiteVocabulary
from overread.judge.clinical.statements import Statement
from overread.judge.clinical.vocabulary import KINDS, SIDES, implied
from overread.judge.reports import addenda, remarks
from overread.judge.reports.fields import as_sentences
from overread.judge.reports.headings import on_their_own_lines
from overread.judge.reports.markup import plain_lines
from overread.judge.reports.past import may_be_history
from overread.judge.reports.sections import READ, Section, SectionKind, sections_of
from overread.judge.reports.statements import Presence, ReportStatement, statements_in
from overread.judge.reports.templates import as_fields
from overread.judge.reports.words import TERMS
from overread.judge.reports.wrapping import unwrapped

_PARTLY = SIDES | KINDS["soft"] - {"persist", "focal", "xray"}
"""A denial with one of these, such as "no new fracture", leaves room for the finding."""

_SULCUS_OF_THE_CHEST = re.compile(
    r"(?i)\b(?:(?:posterior|deep|superior) sulcus|diaphragmatic sulc\w+)"
)


class Sentence(NamedTuple):
    """A sentence that was read. It `stands` unless an addendum overrules something in it."""

    text: str
    section: SectionKind
    stands: bool


@dataclass(frozen=True, slots=True)
class Report:
    """A report, signed or drafted.

    Attributes:
        statements: What it says that the study showed, with its addenda applied.
        sentences: The sentences that were read for those, whether or not they name a finding.
        is_of_the_head: It is about the head, so a finding with no organ lies in the brain.
    """

    sections: tuple[Section, ...]
    statements: tuple[ReportStatement, ...]
    sentences: tuple[Sentence, ...]
    is_of_the_head: bool

    @property
    def prose(self) -> str:
        """The sentences that were read, one to a line, with those of an addendum marked."""
        return "\n".join(
            f"Addendum: {each.text}" if each.section is SectionKind.ADDENDUM else each.text
            for each in self.sentences
        )

    @property
    def standing_sentences(self) -> list[str]:
        """The sentences that no addendum overrules."""
        return [each.text for each in self.sentences if each.stands]

    @property
    def standing(self) -> str:
        return "\n".join(self.standing_sentences)

    @property
    def conclusion(self) -> str:
        """The impression, as the addenda leave it. If it names nothing, the findings come too."""
        has_impression = any(each.section is SectionKind.IMPRESSION for each in self.statements)
        left_out = SectionKind.FINDINGS if has_impression else None
        stating = {each.sentence for each in self.statements}
        return "\n".join(
            each.text
            for each in self.sentences
            if each.stands
            and each.section is not left_out
            and (each.text in stating or not remarks.is_housekeeping(each.text))
        )

    def text_of(self, *kinds: SectionKind) -> str:
        return "\n".join(section.text for section in self.sections if section.kind in kinds)


@lru_cache(maxsize=64)  # a report is asked about each finding in turn
def parse_report(
    text: str, vocabulary: SiteVocabulary = NO_VOCABULARY, *, head: bool = False
) -> Report:
    """Parse a report. With `head` it is about the head, unless its own words show otherwise."""
    lines = vocabulary.marked("\n".join(plain_lines(text))).split("\n")
    lines = unwrapped(as_fields(list(on_their_own_lines(lines))))
    sections = sections_of(list(on_their_own_lines(lines)))
    head = _is_of_the_head(lines, presumed=head)
    read = [section for section in sections if section.kind in READ]
    if any(map(remarks.has_no_image, lines)):
        read = []
    declined = any(remarks.declines(section.text) for section in read)
    sentences = [_asserted(section, declined=declined) for section in read]
    stated = [
        [each for one in own for each in statements_in(one, section.kind, head=head)]
        for section, own in zip(read, sentences, strict=True)
    ]
    standing, plain = _standing(read, stated), vocabulary.unmarked
    kept = set(map(id, standing))
    fallen = {(s.sentence, s.section) for own in stated for s in own if id(s) not in kept}
    return Report(
        tuple(replace(each, lines=list(map(plain, each.lines))) for each in sections),
        tuple(replace(each, sentence=plain(each.sentence)) for each in standing),
        tuple(
            Sentence(plain(each), section.kind, (each, section.kind) not in fallen)
            for section, own in zip(read, sentences, strict=True)
            for each in own
        ),
        head,
    )


def _is_of_the_head(lines: Sequence[str], *, presumed: bool) -> bool:
    words = [
        implied({term}) if term not in KINDS["finding"] else {term}
        for line in lines
        for term in terms_in(_SULCUS_OF_THE_CHEST.sub("pleura", line))
    ]
    head = sum(bool(each & TERMS["head"]) for each in words)
    chest = sum(bool(each & KINDS["chest"]) and "lobe" not in each for each in words)
    return head + presumed > chest


def _asserted(section: Section, *, declined: bool) -> list[str]:
    found = as_sentences(section.lines)
    if section.kind is SectionKind.ADDENDUM:
        found = list(map(addenda.corrected_part, found))
    wary = declined and not section.headed
    return [part for each in found if (part := remarks.asserted_part(each, after_declining=wary))]


def _standing(
    sections: Sequence[Section], stated: Sequence[list[ReportStatement]]
) -> list[ReportStatement]:
    """Return the statements that no addendum overrules.

    Addenda below the report are oldest first, and those above it are newest first.
    """
    body = [n for n, section in enumerate(sections) if section.kind is not SectionKind.ADDENDUM]
    standing = [each for n in body for each in stated[n]]
    doubtful = {
        id(each)
        for n in body
        for each in stated[n]
        if each.presence is not Presence.ABSENT
        and (sections[n].may_be_history or may_be_history(each.sentence))
    }
    # Words that may have been the history give way to a plain denial.
    denials = {
        each.as_statement
        for each in standing
        if doubtful and each.presence is Presence.ABSENT and not each.terms & _PARTLY
    }
    names = {each.finding for each in standing if id(each) in doubtful}
    denied = {name for name in names if _is_denied(name, list(denials))}
    standing = [e for e in standing if id(e) not in doubtful or e.finding not in denied]
    first = body[0] if body else 0
    later = sorted(set(range(len(sections))) - set(body), key=lambda n: (n > first, abs(n - first)))
    for place in later:
        standing = addenda.with_addendum(standing, stated[place], sections[place].text)
    return standing


def _is_denied(finding: str, denials: Sequence[Statement]) -> bool:
    claim = terms_in(finding)
    # A report may call the lungs clear, and still mean the nodule that it has just named.
    named = [
        each for each in denials if "abnormal" not in each.terms or not claim & KINDS["lasting"]
    ]
    return bool(claim) and status_of(claim, named) is Assertion.ABSENT
