"""This module typesets JSON as PDF/A with Typst. Text is passed as data, never as markup."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import typst

from overread.report.pades import BOX_HEIGHT, BOX_WIDTH, BOXES

_TEMPLATES = Path(__file__).with_name("templates")
_MARK = "\ufffd"
_UNUSUAL = re.compile("[^\n -~\xa1-\xac\xae-\xff]")
_ACCENTS = "".join(c for c in map(chr, range(0x300, 0x3100)) if unicodedata.category(c)[0] == "M")
_CLUSTER = re.compile(f"[^\n][{_ACCENTS}]+|{_UNUSUAL.pattern}")
"""This matches what must come from one font: a character beyond Latin-1, or one with accents."""
_LEFT_TO_RIGHT = "\u200e"


def typeset(
    template: str,
    content: Mapping[str, Any],
    time: str,
    attached: str = "",
    *,
    archival: bool = True,
) -> bytes:
    """Return a PDF, whose bytes depend only on the arguments. `attached` is embedded as it is.

    PDF/A forbids encryption, so what is to be encrypted must not be `archival`.
    """

    def compile_with(shown: object) -> bytes:
        boxes = {"width": BOX_WIDTH, "height": BOX_HEIGHT, "corners": BOXES}
        inputs = {"content": json.dumps(shown), "boxes": json.dumps(boxes), "attached": attached}
        return _compile(
            _TEMPLATES / f"{template}.typ", inputs, datetime.fromisoformat(time), archival
        )

    tidy = _map_texts(content, _tidy)
    lacking = _missing_from_fonts(set(_CLUSTER.findall(json.dumps(tidy, ensure_ascii=False))))
    try:
        return compile_with(_replace_missing(tidy, lambda cluster: cluster in lacking))
    except typst.TypstError as error:
        if "PDF/A" not in error.message:
            raise
        # What the fonts have letter by letter can still fail in a row, or in bold.
        return compile_with(
            _replace_missing(tidy, lambda cluster: cluster in lacking or max(cluster) > "\u017f")
        )


def _compile(
    source: Path | bytes, inputs: dict[str, str], time: datetime | int = 0, archival: bool = True
) -> bytes:
    pdf: bytes = typst.compile(  # type: ignore[type-var]
        source,
        root=_TEMPLATES,
        font_paths=_fonts(),
        sys_inputs=inputs,
        pdf_standards=["a-3b"] if archival else [],
        timestamp=time,
        pdf_tags=False,
    )
    return pdf


@cache
def _fonts() -> typst.Fonts:
    """Return only Typst's own fonts, so that a report looks the same wherever it is made."""
    return typst.Fonts(include_system_fonts=False)


def _tidy(text: str) -> str:
    """Replace control, private and invisible characters by U+FFFD."""
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\t", " "))
    return _UNUSUAL.sub(lambda c: _MARK if unicodedata.category(c[0])[0] == "C" else c[0], text)


def _missing_from_fonts(clusters: set[str]) -> set[str]:
    """Return the clusters that no font has, which PDF/A refuses.

    Each is typeset on a line of its own, and Typst's errors name the lines that fail.
    """
    tried = sorted(clusters)
    escaped = ("".join(f"\\u{{{ord(character):x}}}" for character in each) for each in tried)
    try:
        _compile("".join(f'#"{each}" \\\n' for each in escaped).encode(), {})
    except typst.TypstError as error:
        return {tried[int(line) - 1] for line in re.findall(r"\.typ:(\d+):\d+", error.diagnostic)}
    return set()


def _replace_missing(content: object, is_lacking: Callable[[str], bool]) -> object:
    """Replace each cluster that no font has by U+FFFD.

    Right-to-left text is also isolated, or it would reorder the numbers beside it.
    """

    def change(text: str) -> str:
        text = _CLUSTER.sub(lambda found: _MARK if is_lacking(found[0]) else found[0], text)
        mirrored = not text.isascii() and {"R", "AL"} & set(map(unicodedata.bidirectional, text))
        return f"{_LEFT_TO_RIGHT}{text}{_LEFT_TO_RIGHT}" if mirrored else text

    return _map_texts(content, change)


def _map_texts(content: object, change: Callable[[str], str]) -> object:
    """Apply `change` to every text.

    Texts that differed are kept different, or two groups would become one.
    """
    shown: dict[str, str] = {}
    uses: Counter[str] = Counter()

    def walk(value: object) -> object:
        if isinstance(value, Mapping):
            return {walk(key): walk(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return list(map(walk, value))
        if not isinstance(value, str):
            return value
        if value not in shown:
            uses[new := change(value)] += 1
            shown[value] = new if uses[new] == 1 else f"{new} ({uses[new]})"
        return shown[value]

    return walk(content)
