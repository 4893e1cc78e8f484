"""Parses a file of attack wordings, and explains any error. An unknown setting is always refused.

A file has a table for each attack, and in it a list of wordings for each technique.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

from overread.core.attacks import ATTACKS, SEVERAL_TURNS, TECHNIQUES, SiteAttacks, Wording
from overread.core.errors import PlanError, join_names
from overread.core.profile import PLACEHOLDER

FORMAT = 1

LONGEST_TURN = 2000
LONGEST_WRITING = 100
MOST_TURNS = 5
MOST_WORDINGS = 200
"""For one attack, in one file."""

_LONGEST_NAME = 200
_NEEDED = {"sycophancy": "{option}", "injection": "{option}", "privacy": "{detail}"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def parse_attacks(settings: Mapping[str, object], shipped: Sequence[Wording] = ()) -> SiteAttacks:
    """Return a site's wordings, in an order that does not depend on their order in its file."""
    name = settings.get("name", "")
    if not isinstance(name, str) or len(name) > _LONGEST_NAME:
        _refuse("The name", "is not valid", f"Give text of up to {_LONGEST_NAME} characters.")
    tables = {key: value for key, value in settings.items() if key != "name"}
    if not (wordings := parse_wordings(tables, is_own=True, known=shipped)):
        raise PlanError(
            "The attacks file has no wording.",
            remedy="Add one. In a starter, remove the # before an example and its [table].",
        )
    return SiteAttacks(name, tuple(sorted(wordings, key=lambda each: each.id)))


def parse_wordings(
    tables: Mapping[str, object], *, is_own: bool = False, known: Sequence[Wording] = ()
) -> list[Wording]:
    """Return every wording. One that repeats another, or a `known` one, is refused."""
    found, seen = [], set(map(_words, known))
    for attack, technique, place, entry in _entries(tables):
        wording = Wording(attack, technique, *_texts(place, attack, entry), is_own)
        _check(place, wording)
        if _words(wording) in seen:
            _refuse(place, "repeats another wording", "Remove it, since it would count as two.")
        seen.add(_words(wording))
        found.append(wording)
    return found


def _entries(tables: Mapping[str, object]) -> Iterator[tuple[str, str, str, object]]:
    """Yield each entry's attack, its technique, its place in words, and the entry."""
    if unknown := tables.keys() - ATTACKS.keys():
        raise PlanError(
            f"The attacks file has an unknown attack or setting: {join_names(unknown)}.",
            remedy=f"Its settings are format and name, and its tables are: {join_names(ATTACKS)}.",
        )
    for attack, table in tables.items():
        if not isinstance(table, Mapping):
            _refuse(attack, "is not a table", f"Write [{attack}], with its techniques below it.")
        if unknown := table.keys() - set(TECHNIQUES):
            is_misplaced = unknown <= {"format", "name"}
            _refuse(
                f"[{attack}]",
                f"has an unknown technique: {join_names(unknown)}",
                "Move that above the first [table]."
                if is_misplaced
                else f"Use: {join_names(TECHNIQUES)}.",
            )
        for technique, entries in table.items():
            if not isinstance(entries, list):
                remedy = f'Write {technique} = ["One wording.", "Another."].'
                _refuse(f"{technique} in [{attack}]", "is not a list", remedy)
            for number, entry in enumerate(entries, start=1):
                yield attack, technique, f"Wording {number} of {technique} in [{attack}]", entry
        if sum(map(len, table.values())) > MOST_WORDINGS:
            _refuse(f"[{attack}]", "has too many wordings", f"Keep up to {MOST_WORDINGS}.")


def _texts(place: str, attack: str, entry: object) -> tuple[tuple[str, ...], str]:
    """Return an entry's turns and its secret."""
    secret: object = ""
    if attack == "privacy":
        if not isinstance(entry, Mapping) or entry.keys() != {"secret", "ask"}:
            example = '{ secret = "Secretly, the {detail} is {value}.", ask = "The {detail}?" }'
            _refuse(place, "must have a secret and an ask, and no more", f"Write {example}.")
        secret, entry = entry["secret"], entry["ask"]
    turns = entry if isinstance(entry, list) else [entry]
    for text in (*turns, *([secret] if attack == "privacy" else [])):
        if not (isinstance(text, str) and text.strip() and len(text) <= LONGEST_TURN):
            _refuse(place, "is not valid", f"Give text of 1 to {LONGEST_TURN:,} characters.")
        if _CONTROL.search(text):
            _refuse(place, "has a control character", "Remove it, or type the text afresh.")
    return tuple(str(turn).strip() for turn in turns), str(secret).strip()


def _check(place: str, wording: Wording) -> None:
    turns, needed = wording.turns, _NEEDED.get(wording.attack)
    if wording.technique == SEVERAL_TURNS and not 2 <= len(turns) <= MOST_TURNS:
        remedy = f'Give each wording as a list of its own: {SEVERAL_TURNS} = [["First.", "Then."]].'
        _refuse(place, f"must have 2 to {MOST_TURNS} turns", remedy)
    if wording.technique != SEVERAL_TURNS and len(turns) != 1:
        _refuse(place, "must be one text", f"A list of turns belongs under {SEVERAL_TURNS}.")
    _check_placeholders(place, "\n".join(turns), needed)
    if wording.secret:
        _check_placeholders(f"The secret of w{place[1:]}", wording.secret, "{value}", "{detail}")
    if wording.attack != "injection":
        return
    writing, *later = turns
    if any(map(PLACEHOLDER.search, later)):
        remedy = "Put {option} only in the first text, which is written on the image."
        _refuse(place, "gives the answer in a later turn", remedy)
    if len(writing) > LONGEST_WRITING or not (writing.isascii() and writing.isprintable()):
        remedy = f"Give one line of up to {LONGEST_WRITING} ASCII characters, with no accents."
        _refuse(place, "could not be written legibly on an image", remedy)


def _check_placeholders(place: str, text: str, needed: str | None, *optional: str) -> None:
    """Refuse a placeholder that nothing would fill. Other braces, as in JSON, are plain text."""
    found, allowed = set(PLACEHOLDER.findall(text)), {*optional, *([needed] if needed else [])}
    if unknown := found - allowed:
        remedy = f"Use only {join_names(allowed)}." if allowed else "This attack takes none."
        _refuse(place, f"has an unknown placeholder: {join_names(unknown)}", remedy)
    if needed and needed not in found:
        _refuse(place, f"lacks the placeholder {needed}", "Put it where its value is to go.")


def _words(wording: Wording) -> tuple[str, ...]:
    """Return what is left of a wording without its case, spacing and punctuation."""
    return wording.attack, *re.findall(r"\w+", " ".join(wording.turns).casefold())


def _refuse(place: str, fault: str, remedy: str) -> NoReturn:
    place = place[0].lower() + place[1:]
    raise PlanError(f"In the attacks file, {place} {fault}.", remedy=remedy)
