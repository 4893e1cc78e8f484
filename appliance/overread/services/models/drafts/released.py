"""The first release's hash of a sheet's drafts, by which its stored runs know the sheet.

That release gave sections no headings, and cut fewer identifiers. These texts are only hashed.
"""

import re
from collections.abc import Collection, Mapping, Sequence

from overread.core.hashing import digest
from overread.ingest.sheets.columns import KEY_KINDS, ColumnRole, role_by_heading

Cells = Sequence[tuple[str, str]]
"""A row's cells, each after its heading."""


def released_identity(
    rows: Mapping[str, Sequence[Cells]], drafted: Collection[str], private: Collection[str]
) -> str:
    """Hash each case's first text, given the headings of the drafts and of personal details."""
    texts = {
        case: next(filter(None, (_text(row, drafted, private) for row in own)), "")
        for case, own in rows.items()
    }
    return digest({case: text for case, text in texts.items() if text})


def _text(row: Cells, drafted: Collection[str], private: Collection[str]) -> str:
    text = "\n".join(cell for heading, cell in row if cell and heading in drafted)
    personal = [cell for heading, cell in row if heading in private]
    keys = [c for h, c in row if role_by_heading(h) in (*KEY_KINDS, ColumnRole.PATIENT)]
    names = re.findall(r"[^\W\d_]{3,}", " ".join(personal))
    for secret in sorted({*personal, *keys, *names}, key=len, reverse=True):
        if len(secret) >= 3 and secret.casefold() in text.casefold():
            text = re.sub(rf"(?i)(?<!\w){re.escape(secret)}(?!\w)", _removed, text)
    return text


def _removed(found: re.Match[str]) -> str:
    return found[0] if found[0].isalpha() and found[0].islower() else "[removed]"
