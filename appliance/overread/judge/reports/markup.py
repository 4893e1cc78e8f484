"""Turns a report as a system or a model wrote it into plain lines."""

import html
import re
import unicodedata

from overread.judge.reports.json_fields import json_lines

_TYPOGRAPHY = str.maketrans(
    "\u2018\u2019\u02bc\u201c\u201d\u2013\u2014\u2212", "'''\"\"---", "\u200b\ufeff\u00ad"
)
_HL7_CHARACTERS = {"F": "|", "S": "^", "T": "&", "R": "~", "E": "\\", "H": "", "N": ""}
_BLOCK_TAGS = "p|div|tr|h[1-6]|ul|ol|dl|dt|dd|table|section|pre|blockquote|paragraph|item|caption"
_INLINE_TAGS = (
    "b|i|u|a|em|strong|span|font|sub|sup|code|mark|small|center|label|html|body|head|title|meta"
    "|thead|tbody|td|th|li|content|answer|report|o:p"
)
_BREAKS = tuple(
    (re.compile(pattern, re.IGNORECASE), plain)
    for pattern, plain in (
        # A spreadsheet writes a carriage return as _x000D_, and keeps the line feed after it.
        (r"_x000D_(?:_x000A_|\r?\n)?|_x000A_|\r\n?|[\f\v\x1c\x85\u2028\u2029]", "\n"),
        # The text of an HL7 observation is its fifth field.
        (r"(?m)^OBX(?:\|[^|\n]{0,200}){4}\|([^|\n]*).*", r"\1"),
        (r"(?m)^(?:MSH|PID|PV1|ORC|OBR|NTE)\|.*", ""),
        (r"_x0009_|\\X09\\", "\t"),
        (r"\\X0D\\\\X0A\\|\\X(?:0D|0A|0D0A)\\|\\\.(?:br|ce)\\\n?", "\n"),
        (r"\\\.sp ?\d{0,2}\\", "\n\n"),
        (r"\\\.(?:in|ti|sk|fi|nf) ?[+-]?\d{0,3}\\", " "),
        (r"(?-i:(?:\\r)?\\n|\\(?:par|line)\b ?)", "\n"),
        # HL7 repeats a field with a tilde, which before a measure means "about".
        (r"(?<!~)~~([^~\n]{1,200})~~(?= )", ""),
        (r"~(?! ?\d[\d.]{0,6}(?: ?[x-] ?[\d.]{1,6}){0,2} ?(?:[cm]m|%|ml|cc|hu|deg))", "\n"),
        (r"<!--.{0,2000}?-->|<(style|script)\b[^>]{0,200}>[^<]{0,5000}</\1>", ""),
        (r"<input\b[^>]{0,200}\bchecked\b[^>]{0,200}>", "[x] "),
        (r"<input\b[^>]{0,200}checkbox[^>]{0,200}>", "[ ] "),
        (r"</t[dh]>\s{0,40}<t[dh]\b[^>]{0,200}>", " | "),
        (r"<li\b[^>]{0,200}>", "\n- "),
        (r"<(findings?|impression|history|indication|comparison|technique)>", r"\n\1:\n"),
        (r"</(?:findings?|impression|history|indication|comparison|technique)>", "\n"),
        (r"(?-i:\[(FINDINGS|IMPRESSION|HISTORY|INDICATION|COMPARISON|TECHNIQUE)\]):?", r"\n\1:"),
        (r"</?br ?/?>\n?", "\n"),
        (rf"\s{{0,40}}(?:</?(?:{_BLOCK_TAGS})\b[^>]{{0,200}}>\s{{0,40}}){{1,6}}", "\n"),
        (rf"</?(?:{_INLINE_TAGS})(?: [^>]{{0,200}})?>", ""),
        (r"<(\w{3,40})>([^<>]{1,2000})</\1>", r"\n\1: \2\n"),
    )
)
_MARKDOWN = tuple(
    (re.compile(pattern, re.MULTILINE), plain)
    for pattern, plain in (
        (r"<\|[^<>|]{0,40}\|>|</?s>|<(?:eos|pad|end_of_turn)>|^```\w{0,12}$", ""),
        (r"(?<=\S) {1,3}(?=[\u2022\u25cf\u25aa])|(?<=[a-zA-Z]\.) ?(?=\d\d?[.)] ?[A-Za-z])", "\n"),
        (r"(?<=[A-Za-z]{2})[,;]? (?=\(?[2-9]\) [A-Za-z])", "\n"),
        (r"^ {0,4}(?:Q|A(?=:)|Question|Answer) ?\d{0,2}: ", ""),
        (r"^[ >]{0,12}(?:[*+\u2022\u00b7\u25cf\u25e6\u25aa\u2023o](?= +\S)|\u2022)", "-"),
        (r"^ {0,12}#{1,6} *([^\n#]{1,80}?)[ :#*]{0,9}$", r"\1:"),
        (r"[*`\"]|(?<![^\W_])_{1,3}(?=[^\W_])|(?<=[^\W_]|[.:])_{1,3}(?![\w])|^[ >#]+", ""),
        (r"\b((?i:[lr]t|bilat|prev))\.(?= [a-z])", r"\1"),
        (r"(?<=[A-Za-z]{3}\.)>? ?(?=[A-Za-z]{2})", " "),
        (r"\t+| {3,}", "\t"),
        (r"^[-=_\t ]{3,}$", ""),
    )
)


_RADIO_BUTTONS = re.compile(r"(?m)^(?:[^\n\u25cb\u25cf\u25c9]*+[\u25cb\u25cf\u25c9]){2}.*")
"""One circle on a line is a bullet, and several are a choice."""

REMOVED = "[removed]"
"""What ingest leaves where it cut a patient's identifier."""
_AS_BOXES = str.maketrans("\u25cb\u25cf\u25c9", "\u2610\u2612\u2612")


def without_the_word_removed(text: str) -> str:
    """Respell `REMOVED` at the same length, or "Mr [removed] has a mass" would deny the mass."""
    return text.replace(REMOVED, "[blanked]")


def plain_lines(text: str) -> list[str]:
    """Return the lines without escapes, tags or emphasis. A wide gap in one becomes a tab."""
    text = without_the_word_removed("\n".join(json_lines(text)) or text)
    text = _RADIO_BUTTONS.sub(lambda line: line[0].translate(_AS_BOXES), text)
    if "&lt;" in text:
        text = html.unescape(text)
    for pattern, plain in _BREAKS:
        text = pattern.sub(plain, text)
    text = re.sub(r"\\([FSTREHN])\\", lambda escape: _HL7_CHARACTERS[escape[1]], text)
    text = unicodedata.normalize("NFKC", html.unescape(text)).translate(_TYPOGRAPHY)
    for pattern, plain in _MARKDOWN:
        text = pattern.sub(plain, text)
    return [line.replace("  ", " ").strip() for line in text.split("\n")]
