"""Reads which reply each of a trial's rulings is about."""

import json
from collections.abc import Sequence

from overread.core.trial import RulingLink
from overread.vault.database import Encrypted


def ruling_links(
    store: Encrypted, stored: str | None, exchanges: Sequence[int]
) -> list[RulingLink]:
    """Return a trial's links. The first release stored none, so for its runs they are inferred."""
    if stored is not None:
        return [(ruling, reply) for ruling, reply in json.loads(stored)]
    rows = list(
        store.rows(
            "SELECT exchanges.id, text, request ->> '$.role' = 'judge' AS is_ruling, "
            "request ->> '$.turns[#-1].text' AS judged, request ->> '$.turns[0].text' AS prompt, "
            "request ->> '$.want.question' AS question FROM json_each(?) AS asked "
            "JOIN exchanges ON exchanges.id = asked.value ORDER BY asked.key",
            json.dumps(exchanges),
        )
    )
    links: list[RulingLink] = []
    for ruling in (row for row in rows if row["is_ruling"]):
        same = [row for row in rows if not row["is_ruling"] and row["text"] == ruling["judged"]]
        fitting = [row for row in same if ruling["question"] in row["prompt"]] or same
        links += [(ruling["id"], row["id"]) for row in fitting] or [(ruling["id"], None)]
    return links
