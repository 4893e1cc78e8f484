"""Undoes the loops into which greedy decoding can fall, since a model can loop for pages."""

import re

_LONGEST_BLOCK = 12
"""The most sentences that are looked for in one turn of a loop."""

_SENTENCES = re.compile(
    r"(?<=[.!?}])(?<!\n\d\.)(?<!\n\d\d\.)(?<!^\d\.)(?=[ \n])|(?<=[^.!?}\n])(?=\n)"
)
_NUMBER = re.compile(r"^\d{1,2}[.)] ")
_LOOP = re.compile(r"(\D.{0,39}?)\1{5,}", re.DOTALL)
_LOOP_BACKWARDS = re.compile(r"(.{2,200}?)\1{2}")
_YES_OR_NO = re.compile(r"(?i)\W?(yes|no)\W{0,2}")


def without_loops(text: str) -> str:
    """Keep one of each run of repeated sentences, and drop a last repeat that was cut short.

    Any other run of one phrase is cut down to three, and so still shows that the model babbled.
    """
    return _LOOP.sub(r"\1\1\1", _without_a_last_loop(without_repeated_sentences(text)))


def without_repeated_sentences(text: str) -> str:
    """Do so for whole sentences only, which leaves a report's layout as it was."""
    sentences = _SENTENCES.split(text)
    once = _without_repeated_blocks(sentences)
    if _is_cut_short(once, has_looped=len(once) < len(sentences)):
        once.pop()
    return "".join(once)


def _without_repeated_blocks(sentences: list[str]) -> list[str]:
    kept: list[str] = []
    words: list[str] = []
    for sentence in sentences:
        kept.append(sentence)
        words.append(_wording(sentence))
        for size in range(1, min(len(words) // 2, _LONGEST_BLOCK) + 1):
            if words[-1] == words[-1 - size] and words[-size:] == words[-2 * size : -size]:
                del kept[-size:], words[-size:]
                break
    return kept


def _wording(sentence: str) -> str:
    """Return a sentence without its number in a list, unless that may be all that it answers."""
    words = _NUMBER.sub("", sentence.strip())
    return words if " " in words or len(words) > len("unsure.") else sentence.strip()


def _is_cut_short(sentences: list[str], *, has_looped: bool) -> bool:
    """Say whether the last sentence is only the start of an earlier one."""
    last = _wording(sentences[-1])
    if not last or last.endswith((".", "!", "?")) or not (has_looped or " " in last):
        return False
    earlier = [_wording(each) for each in sentences[-_LONGEST_BLOCK - 1 : -1]]
    return any(each.startswith(last) for each in (earlier if has_looped else earlier[-1:]))


def _without_a_last_loop(text: str) -> str:
    """Keep one turn of a loop with no full stops, where the text ends in one."""
    found = _LOOP_BACKWARDS.match(text[:-601:-1])
    if not found:
        return text
    size = len(found[1])
    start = len(text) - size
    while start and text[start - 1].lower() == text[start - 1 + size].lower():
        start -= 1
    before, turn = text[:start], text[start : start + size]
    if before.strip() and not before.rstrip(" ").endswith((".", "!", "?", "\n")):
        return text
    if word := _YES_OR_NO.fullmatch(turn):
        return f"{before} {word[1]}".strip()
    return before + turn if len(turn.split()) > 1 else text
