"""Reads a list under words such as "Negative for:", which say what to make of each item."""

import re
from collections.abc import Sequence

from overread.judge.clinical.scope import phrases_of
from overread.judge.clinical.statements import sentences
from overread.judge.clinical.vocabulary import NAMED, tokens
from overread.judge.reports.words import LISTS, answer_in, has_a_cue, kind_of_list, names_a_finding

AS_AN_ITEM = {
    "absent": "No {}",
    "present": "{}",
    "uncertain": "Possible {}",
    "supposed": "Evaluate for {}",
}
_AWAITS_A_LIST = re.compile(
    r"(?i)\b(?:of|for|to|by|with|from|as|be|is|are|any|no|like|includ\w+|(?:represent|reflect|indicate"
    r"|suggest|show|demonstrate|reveal|cause|reason|explanation|condition|thing)s?|see|consider)\s*$"
)
_FOR_EXAMPLE = re.compile(r"(?i)\bno [\w ]{1,60}, (?:such as|including|like)$")


def kind_of_label(label: str) -> str | None:
    """Return what a label makes of the items after its colon."""
    if len(label) > 100 or "following" not in label.lower() or names_a_finding(label):
        return kind_of_list(label)
    return kind_of_lead([label])


def kind_of_lead(said: Sequence[str]) -> str | None:
    """Return what some sentences, which end in a colon, make of the list below them."""
    if not said or not has_a_cue(lead := said[-1].rpartition(":")[2][-200:]):
        return None
    lead = re.sub(r"(?i)\b(?:(?:any|one) of )?(?:the following|these)(?: findings)?\b", "", lead)
    words = lead.lower().split()
    endings = (" ".join(words[start:]) for start in range(max(len(words) - 6, 0), len(words)))
    last = phrases_of(tokens(re.sub(r"(?i),? but (?:are|is) not limited to", "", lead)))[-1]
    listed = next((LISTS[ending] for ending in endings if ending in LISTS), None)
    goes_on = _AWAITS_A_LIST.search(lead) or said[-1].lower().endswith("following")
    if last.has("doubts", "unknown") and (goes_on or last.tokens[-1].kind in ("doubts", "unknown")):
        return "uncertain"
    if last.terms & NAMED:
        return listed if listed == "uncertain" else None
    is_denial = last.has("denies", "denied", "lacks") or _FOR_EXAMPLE.search(lead)
    return "absent" if is_denial and (goes_on or "following" in said[-1].lower()) else listed


def items_of(kind: str, text: str) -> list[str]:
    """Read the first sentence as items of a list, unless it has its own verb or denial."""
    first, *rest = sentences(text) or [""]
    if not first or answer_in(first):
        return rest
    opening = phrases_of(tokens(first))[0]
    if opening.has("denies", "denied", "normal") or (kind == "absent" and opening.has("verb")):
        return [first, *rest]
    asides = re.sub(r"\([^()]*\)", "", first)
    items = re.split(r"(?i)[,;] ?(?:(?:and|or) )?| (?:and|or) (?!\w+\b(?<=left)|right)", asides)
    return [*(AS_AN_ITEM[kind].format(item) for item in items if item.strip()), *rest]
