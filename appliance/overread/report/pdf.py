"""JSON to PDF/A, by Typst. Text reaches it as data, so markup in it stays text."""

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
_PLAIN = re.compile("[^\n -~\xa1-\xac\xae-\xff]")
_LEFT_TO_RIGHT = "\u200e"


def typeset(template: str, content: Mapping[str, Any], time: str, attached: str = "") -> bytes:
    """The same content and time give the same bytes. `attached` is embedded as it is."""

    def compiled(shown: Mapping[str, Any]) -> bytes:
        boxes = {"width": BOX_WIDTH, "height": BOX_HEIGHT, "corners": BOXES}
        inputs = {"content": json.dumps(shown), "boxes": json.dumps(boxes), "attached": attached}
        return _compile(_TEMPLATES / f"{template}.typ", inputs, datetime.fromisoformat(time))

    composed = _respelled(content, _tidy)
    lacking = _lacking(set(_PLAIN.findall(json.dumps(composed, ensure_ascii=False))))
    try:
        return compiled(_respelled(composed, lambda text: text.translate(lacking)))
    except typst.TypstError as error:
        if "PDF/A" not in error.message:
            raise
        # Characters that the fonts have one by one can still fail together, as a cluster.
        return compiled(_respelled(composed, lambda text: _PLAIN.sub(_if_simple(lacking), text)))


def _compile(source: Path | bytes, inputs: dict[str, str], time: datetime | int = 0) -> bytes:
    pdf: bytes = typst.compile(  # type: ignore[type-var]
        source,
        root=_TEMPLATES,
        font_paths=_fonts(),
        sys_inputs=inputs,
        pdf_standards=["a-3b"],
        timestamp=time,
        pdf_tags=False,
    )
    return pdf


@cache
def _fonts() -> typst.Fonts:
    """Typst's own, so that a report looks the same wherever it is made."""
    return typst.Fonts(include_system_fonts=False)


def _tidy(text: str) -> str:
    """Control, private and invisible characters become the mark, and nothing reorders a line."""
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\t", " "))
    text = _PLAIN.sub(lambda c: _MARK if unicodedata.category(c[0])[0] == "C" else c[0], text)
    mirrored = not text.isascii() and {"R", "AL"} & set(map(unicodedata.bidirectional, text))
    return f"{_LEFT_TO_RIGHT}{text}{_LEFT_TO_RIGHT}" if mirrored else text


def _lacking(characters: set[str]) -> dict[int, str]:
    """PDF/A refuses a character that no font has. Typst names the line of each."""
    points = sorted(map(ord, characters))
    source = "".join(f'#"\\u{{{point:x}}}" \\\n' for point in points)
    try:
        _compile(source.encode(), {})
    except typst.TypstError as error:
        lines = re.findall(r"\.typ:(\d+):\d+", error.diagnostic)
        return {points[int(line) - 1]: _MARK for line in lines}
    return {}


def _if_simple(lacking: Mapping[int, str]) -> Callable[[re.Match[str]], str]:
    def keep(found: re.Match[str]) -> str:
        point = ord(found[0])
        simple = point < 0x300 or 0x370 <= point < 0x483 or 0x2010 <= point < 0x2027
        return found[0] if point == 0x2212 or (simple and point not in lacking) else _MARK

    return keep


def _respelled(content: Any, change: Callable[[str], str]) -> Any:
    """Every text changed. Two that differed still differ, or two groups would become one."""
    shown: dict[str, str] = {}
    namesakes: Counter[str] = Counter()

    def walk(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {walk(key): walk(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return list(map(walk, value))
        if not isinstance(value, str):
            return value
        if value not in shown:
            namesakes[new := change(value)] += 1
            shown[value] = new if namesakes[new] == 1 else f"{new} ({namesakes[new]})"
        return shown[value]

    return walk(content)
