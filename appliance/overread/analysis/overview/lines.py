"""Lays the four answers out as lines, for the commands and the terminal UI alike."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from overread.analysis.overview.record import Overview, PartKind, Picture
from overread.analysis.overview.words import several

Role: TypeAlias = Literal["question", "lead", "text", "bar"]

SIGNS: Mapping[PartKind, str] = {
    "missed": "X",
    "found": "#",
    "false_alarm": "o",
    "no_answer": "?",
    "rest": ".",
}
_BAR = 50
"""The most signs in a bar, so that each stands for 20 of the 1,000."""


class Line(NamedTuple):
    role: Role
    text: str


def lines_of(overview: Overview, width: int, most: int | None = None) -> Iterator[Line]:
    """Yield lines of up to `width` characters. `most` caps each answer's details and pictures."""

    def wrapped(role: Role, text: str, first: str = "  ") -> Iterator[Line]:
        indents = first, " " * len(first)
        for each in textwrap.wrap(text, width, initial_indent=first, subsequent_indent=indents[1]):
            yield Line(role, each)

    def details(texts: Sequence[str]) -> Iterator[Line]:
        for text in texts[:most]:
            yield from wrapped("text", text, "  - ")
        if more := len(texts) - len(texts[:most]):
            yield Line("text", f"  - And {more} more.")

    for place, answer in enumerate(overview.answers):
        if place:
            yield Line("text", "")
        yield from wrapped("question", answer.question, "")
        yield from wrapped("lead", answer.lead)
        if answer is overview.thousand:
            pictures = overview.thousand.pictures
            shown = [each for each in pictures if not each.is_aside][:most]
            for picture in shown:
                mark = " (unchecked)" * picture.unchecked
                yield from wrapped("text", f"{picture.title}{mark}. {picture.basis}", "  - ")
                if picture.parts:
                    yield Line("bar", f"    {bar(picture, max(min(_BAR, width - 4), 10))}")
                    yield from wrapped("text", _legend(picture, brief=bool(most)), "    ")
            if more := len(pictures) - len(shown):
                yield Line("text", f"  - And {several(more, 'other')}, in the report.")
        yield from details(answer.details)
        if answer is overview.use:
            said = (f"{each.name}: {each.status.lower()}." for each in overview.use.uses)
            yield from wrapped("text", " ".join(said))


def bar(picture: Picture, width: int) -> str:
    """Draw the 1,000 as a row of signs. A part with anyone in it gets at least one."""
    total = sum(each.dots for each in picture.parts)
    sizes = [max(round(width * each.dots / total), each.dots > 0) for each in picture.parts]
    sizes[sizes.index(max(sizes))] += width - sum(sizes)
    return "".join(SIGNS[e.kind] * size for e, size in zip(picture.parts, sizes, strict=True))


def _legend(picture: Picture, *, brief: bool) -> str:
    parts = ", ".join(f"[{SIGNS[each.kind]}] {each.text}" for each in picture.parts)
    return " ".join(filter(None, [f"{parts}.", picture.alarm, *(() if brief else picture.notes)]))
