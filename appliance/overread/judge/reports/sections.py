"""Divides a report into its sections, so that why a study was asked for is not what it showed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from overread.judge.clinical.scope import Assertion, terms_in
from overread.judge.clinical.statements import read_phrases, sentences
from overread.judge.clinical.vocabulary import KINDS, PLACES, SIDES, SIZES, THINGS, is_measure
from overread.judge.reports.headings import heading_of
from overread.judge.reports.lists import kind_of_label, kind_of_lead
from overread.judge.reports.past import reads_as_a_request, shows_a_finding, speaks_of_today
from overread.judge.reports.templates import is_label, without_bullet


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
        may_be_history: It has no heading and follows the history, or it precedes the findings
            under no heading or as a diagnosis.
    """

    kind: SectionKind
    lines: list[str] = field(default_factory=list, repr=False)
    headed: bool = True
    may_be_history: bool = False

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip()


READ = (SectionKind.FINDINGS, SectionKind.IMPRESSION, SectionKind.ADDENDUM)
"""The sections that say what the study showed."""

_HEADED = (SectionKind.HISTORY, SectionKind.TECHNIQUE, SectionKind.COMPARISON)
_PREAMBLE = (*_HEADED, SectionKind.ADMINISTRATIVE)
"""Findings may follow one of these sections with no heading of their own."""

_NO_PRIOR = re.compile(r"(?i)(?:none|nil|n/a|no(?: \w+){1,3})(?: available)?(?:\.|\n)")
_NONE_THEN_MORE = re.compile(r"^((?i:none(?: available)?|n/a))(?:[;,] | - | (?=[A-Z][a-z]))")
_DETAILS = SIDES | SIZES | {"unchanged", "better", "worse"}


def sections_of(lines: Sequence[str]) -> list[Section]:
    """Return the sections in order. Text under no heading is taken as findings."""
    found = _by_headings(lines)
    main = [n for n, each in enumerate(found) if each.kind is SectionKind.FINDINGS and each.headed]
    has_findings = any(found[n].text for n in main)
    impressions = [n for n, each in enumerate(found) if each.kind is SectionKind.IMPRESSION]
    last_unheaded = max(
        (
            n
            for n, each in enumerate(found)
            if not each.headed and terms_in(each.text[:400]) & THINGS
        ),
        default=-1,
    )
    settled: list[Section] = []
    for place, section in enumerate(found):
        following = found[place + 1].kind if place + 1 < len(found) else None
        precedes_findings = bool(main) and place < main[-1]
        is_history = section.kind is SectionKind.HISTORY
        is_an_aside = place - 1 in main and following is SectionKind.IMPRESSION
        is_apart = (has_findings and not is_an_aside) or following in _HEADED
        is_bounded = precedes_findings or (is_history and is_apart)
        is_last_word = not (has_findings or impressions) and place > last_unheaded
        section.may_be_history = section.may_be_history and precedes_findings
        if section.kind is SectionKind.PRELIMINARY and is_last_word:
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
        if not kind and len(found) > 2 and _resumes(found[-2], last, line):
            found.append(Section(found[-2].kind, [line]))
        elif not kind:
            last.lines.append(line)
        elif (
            last.kind is SectionKind.ADDENDUM
            and kind in ("findings", "more_findings", "impression")
            and (has_body or not last.text)
        ):
            last.lines += ["", rest]  # an addendum's own headings
        elif kind in ("more_findings", "restart"):
            is_a_field = terms_in(line.partition(":")[0]) & KINDS["device"]  # "Devices: none"
            found.append(
                Section(SectionKind.FINDINGS, [line if is_a_field else rest], headed=False)
            )
        else:
            rest = _NONE_THEN_MORE.sub(r"\1. ", rest)
            is_diagnosis = line.lower().startswith(("diagnos", "clinical impression"))
            found.append(Section(SectionKind(kind), [rest], may_be_history=is_diagnosis))
        has_body = has_body or (
            found[-1].kind in READ[:2]
            and bool(terms_in(rest[:200]) & (THINGS | PLACES - {"chest"}))
        )
    return found


def _resumes(earlier: Section, aside: Section, line: str) -> bool:
    """Say whether a line is the next numbered item of a section that a recommendation broke off."""
    number = re.match(r"(\d\d?)[.)] ", line)
    if not number or earlier.kind not in READ or aside.kind is not SectionKind.RECOMMENDATION:
        return False
    before = re.compile(rf"{int(number[1]) - 1}[.)] ")
    return any(map(before.match, earlier.lines[-9:])) and not any(
        map(before.match, aside.lines[-9:])
    )


def _split(section: Section, own: int, *, strict: bool) -> Iterator[Section]:
    """Cut a section where findings follow it under no heading. Its first `own` sentences stay.

    With `strict`, a bare "Pneumonia." in the first paragraph is still part of the section.
    """
    seen, in_the_history = 0, section.kind in (SectionKind.HISTORY, SectionKind.ADMINISTRATIVE)
    may_go_on = not (section.kind is SectionKind.COMPARISON and _NO_PRIOR.match(section.text))
    for place, line in enumerate(section.lines):
        strict = strict and (bool(line) or not seen or section.kind is SectionKind.ADMINISTRATIVE)
        in_the_history = in_the_history and (bool(line) or not seen)  # its first paragraph
        is_field = _heads_findings(line)
        for sentence in [line] if is_field else sentences(line):
            seen += 1
            is_asked = may_go_on and reads_as_a_request(sentence, in_the_history=in_the_history)
            is_free = seen > own or _runs_into_the_findings(section.kind, sentence)
            if is_free and (is_field or (not is_asked and _is_finding(sentence, strict=strict))):
                start = max(line.find(sentence), 0)
                yield Section(section.kind, [*section.lines[:place], line[:start]])
                rest = [line[start:], *section.lines[place + 1 :]]
                doubtful = section.kind is SectionKind.HISTORY or strict
                yield Section(SectionKind.FINDINGS, rest, headed=False, may_be_history=doubtful)
                return
    yield section


def _runs_into_the_findings(kind: SectionKind, sentence: str) -> bool:
    """Say whether the first sentence under a heading already says what this study shows."""
    if kind is SectionKind.TECHNIQUE:
        return shows_a_finding(sentence)
    return kind is SectionKind.COMPARISON and speaks_of_today(sentence)


def _heads_findings(line: str) -> bool:
    label, colon, value = without_bullet(line).partition(":")
    kind = colon and (kind_of_label(label) or (not value and kind_of_lead(sentences(label))))
    listed = kind in ("absent", "present")
    return bool(colon) and (listed or is_label(label)) and terms_in(label) != {"chest", "xray"}


def _is_finding(sentence: str, *, strict: bool) -> bool:
    """Say whether a sentence reads as something seen on this study."""
    for phrase in read_phrases(sentence):
        if phrase.supposed or phrase.status is Assertion.SUPPOSED:
            continue
        if phrase.has("normal") and phrase.terms & PLACES:
            return True
        detailed = phrase.terms & _DETAILS or any(map(is_measure, phrase.terms))
        if phrase.terms & THINGS and (
            not strict or detailed or phrase.has("verb", "found", "denies")
        ):
            return True
    return False
