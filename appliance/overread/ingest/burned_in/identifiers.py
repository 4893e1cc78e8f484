"""This module decides whether writing in a picture may identify someone. It keeps no text."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from importlib import resources

from PIL import Image

from overread.ingest.burned_in import ocr
from overread.ingest.burned_in.lettering import Line, is_much, lines_of, without_credits

_MOST_READ = 12
_NAME_LETTERS = 7
"""Two words with fewer letters between them are more often technologists' initials."""

_CLOCK = re.compile(r"(?<![\d:])\d\d?:\d\d(:\d\d)?(?![\d:])")
_IDENTIFIER = re.compile(
    r"\d{5}"  # a record number
    r"|\d\d?[-/.]\d\d?[-/.]\d\d|\d{3}-\d{4}"  # a date or a telephone number
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d{1,4}"
    r"|[^\W\d]\^|\b(mrn|dob|name|acc|accession)\b"
)


def suspect_text(image: Image.Image) -> bool:
    """Return whether the writing reads as a number, date or name, or is long and illegible."""
    lines = sorted(without_credits(lines_of(image), image), key=lambda line: -line.marks)
    illegible: list[Line] = lines[_MOST_READ:]
    strange: list[str] = []
    for line in lines[:_MOST_READ]:
        if (text := ocr.read(image, line.box)) is None:
            illegible.append(line)
            continue
        if _IDENTIFIER.search(_CLOCK.sub("", text.casefold())):
            return True
        strange += [
            word for word in re.findall(r"[^\W\d_]{3,}", text.casefold()) if not _is_marker(word)
        ]
    letters = sum(map(len, strange))
    return (len(strange) > 1 and letters >= _NAME_LETTERS) or letters >= 14 or is_much(illegible)


def _is_marker(word: str) -> bool:
    """Return whether a word is a known marker, a near miss of one, or two run together."""
    known = _markers()
    joined = any(word[:cut] in known and word[cut:] in known for cut in range(1, len(word)))
    return (
        word in known or joined or bool(len(word) > 5 and get_close_matches(word, known, 1, 0.85))
    )


@cache
def _markers() -> Sequence[str]:
    text = (resources.files(__package__) / "markers.txt").read_text("utf-8")
    return re.sub("#.*", "", text).split()
