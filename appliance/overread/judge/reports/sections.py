"""Divides a report into its sections, so that why a study was asked for is not what it showed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from overread.judge.clinical.scope import Assertion
from overread.judge.clinical.statements import read_phrases, sentences
from overread.judge.clinical.vocabulary import PLACES, SIDES, THINGS, is_measure
from overread.judge.reports.headings import heading_of
from overread.judge.reports.templates import is_label, without_bullet
from overread.judge.reports.words import LISTS, terms_in


class SectionKind(StrEnum):
    FINDINGS = "findings"
    IMPRESSION = "impression"
    ADDENDUM = "addendum"
    HISTORY = "history"
    TECHNIQUE = "technique"
    COMPARISON = "comparison"
    RECOMMENDATION = "recommendation"
    PRELIMINARY = "preliminary"
    ADMINISTRATIVE = "administrative"


@dataclass(slots=True)
class Section:
    """Some lines under one heading.

    Attributes:
        headed: False where the section's start was inferred from what its sentences say.
        follows_history: It has no heading and comes after the history, so may be more of it.
    """

    kind: SectionKind
    lines: list[str] = field(default_factory=list, repr=False)
    headed: bool = True
    follows_history: bool = False

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip()


READ = (SectionKind.FINDINGS, SectionKind.IMPRESSION, SectionKind.ADDENDUM)
"""The sections that say what the study showed."""

_HEADED = (SectionKind.HISTORY, SectionKind.TECHNIQUE, SectionKind.COMPARISON)
_PREAMBLE = (*_HEADED, SectionKind.ADMINISTRATIVE)
"""Findings may follow one of these sections with no heading of their own."""

_ABOUT_THE_PAST = re.compile(
    r"(?i)\?|\b(?:known|history|hx|h/o|follow.?up|f/u|evaluat\w+|eval|assess\w*|rule out|r/o"
    r"|exclude"
    r"|query|suspect\w*|concern(?!ing)\w*|s/p|status post|post(?!eri|ero)\w*|ago|last (?:week"
    r"|month|year"
    r"|night)|yesterday|years?.old|y/?o|outside|elsewhere|showed|demonstrated(?= an? )|revealed"
    r"|diagnos\w+"
    r"|treated|presents?(?= with)|present(?:ed|ing)|admitted|complain\w*|patient|pt|recent\w*"
    r"|please"
    r"|check|(?:on|in) (?:the )?(?:\w+ )?(?:ct|mri|ultrasound|prior|previous)|(?:19|20)\d\d"
    r"|clinically"
    r"|on (?:exam\w*|auscultation)|here is|here's|report)\b|^(?:prior|previous)\b"
)
_SIZES = {"small", "moderate", "large", "unchanged", "better", "worse"}


def sections_of(lines: Sequence[str]) -> list[Section]:
    """Return the sections in order. Text under no heading is taken as findings."""
    found = _by_headings(lines)
    main = [n for n, each in enumerate(found) if each.kind is SectionKind.FINDINGS and each.headed]
    has_findings = any(found[n].text for n in main)
    impressions = [n for n, each in enumerate(found) if each.kind is SectionKind.IMPRESSION]
    settled: list[Section] = []
    for place, section in enumerate(found):
        following = found[place + 1].kind if place + 1 < len(found) else None
        precedes_findings = bool(main) and place < main[-1]
        is_history = section.kind is SectionKind.HISTORY
        is_bounded = precedes_findings or (is_history and (has_findings or following in _HEADED))
        if section.kind is SectionKind.PRELIMINARY and not (has_findings or impressions):
            settled.append(Section(SectionKind.FINDINGS, section.lines))
        elif place == 0 and precedes_findings:  # a title, a wet read or a model's opening words
            settled += _split(Section(SectionKind.ADMINISTRATIVE, section.lines), 0, strict=True)
        elif section.kind not in _PREAMBLE or is_bounded:
            settled.append(section)
        else:
            more_follows = (impressions and place < impressions[-1]) or "\n\n" in section.text
            strict = is_history and bool(more_follows)
            settled += _split(section, int(is_history or bool(section.lines[0])), strict=strict)
    return [section for section in settled if section.text]


def _by_headings(lines: Sequence[str]) -> list[Section]:
    found = [Section(SectionKind.FINDINGS, [""], headed=False)]
    has_body = False
    for line in lines:
        last = found[-1]
        kind, rest = heading_of(without_bullet(line)) or ("", line)
        if not kind:
            last.lines.append(line)
        elif (
            last.kind is SectionKind.ADDENDUM
            and kind in ("findings", "more_findings", "impression")
            and (has_body or not last.text)
        ):
            last.lines += ["", rest]  # an addendum's own headings
        elif kind in ("more_findings", "restart"):
            found.append(Section(SectionKind.FINDINGS, [rest], headed=False))
        else:
            rest = re.sub(r"(?i)^(none|n/a)[;,] ", r"\1. ", rest)
            found.append(Section(SectionKind(kind), [rest]))
        has_body = has_body or (
            found[-1].kind in READ[:2]
            and bool(terms_in(rest[:200]) & (THINGS | PLACES - {"chest"}))
        )
    return found


def _split(section: Section, own: int, *, strict: bool) -> Iterator[Section]:
    """Cut a section where findings follow it under no heading. Its first `own` sentences stay.

    With `strict`, a bare "Pneumonia." in the first paragraph is still part of the section.
    """
    seen = 0
    for place, line in enumerate(section.lines):
        strict = strict and (bool(line) or not seen or section.kind is SectionKind.ADMINISTRATIVE)
        is_field = _heads_findings(line)
        for sentence in [line] if is_field else sentences(line):
            seen += 1
            if seen > own and (is_field or _is_finding(sentence, strict=strict)):
                start = max(line.find(sentence), 0)
                yield Section(section.kind, [*section.lines[:place], line[:start]])
                rest = [line[start:], *section.lines[place + 1 :]]
                doubtful = section.kind is SectionKind.HISTORY
                yield Section(SectionKind.FINDINGS, rest, headed=False, follows_history=doubtful)
                return
    yield section


def _heads_findings(line: str) -> bool:
    label, colon, _ = without_bullet(line).partition(":")
    listed = LISTS.get(label.lower()) in ("absent", "present")
    return bool(colon) and (listed or is_label(label)) and terms_in(label) != {"chest", "xray"}


def _is_finding(sentence: str, *, strict: bool) -> bool:
    """Say whether a sentence reads as something seen on this study."""
    if _ABOUT_THE_PAST.search(sentence):
        return False
    for phrase in read_phrases(sentence):
        if phrase.supposed or phrase.status is Assertion.SUPPOSED:
            continue
        if phrase.has("normal") and phrase.terms & PLACES:
            return True
        detailed = phrase.terms & (SIDES | _SIZES) or any(map(is_measure, phrase.terms))
        if phrase.terms & THINGS and (
            not strict or detailed or phrase.has("verb", "found", "denies")
        ):
            return True
    return False
