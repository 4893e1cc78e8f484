"""This module finds the columns of a sheet that hold a product's drafts."""

import re
from collections import defaultdict
from collections.abc import Sequence

from overread.core.errors import LabelError, join_names
from overread.ingest.sheets.columns import squashed

_SECTION = r"(findings?|impressions?|conclusions?)"
_REPORT = re.compile(
    rf"(ai|vendors?|model|product|auto(mated)?|generated|draft(ed)?|preliminary|full|final|radiology)*"
    rf"((reports?|drafts?|narrative|output|text|{_SECTION})(text|body|draft)?)"
)
_DRAFTED = re.compile(r"ai|vendor|model|product|auto|generated|.*draft")


def marks_a_draft(heading: str) -> bool:
    """Return whether a heading itself says that its text is a product's, as `AI findings` does."""
    return bool(_REPORT.fullmatch(squashed(heading)) and _DRAFTED.match(squashed(heading)))


def draft_headings(header: Sequence[str]) -> list[str]:
    """Return the heading of the drafted report, or the headings of its sections.

    A radiologist's report in the same sheet must never be scored, so headings that mark a draft are
    preferred, and an ambiguous sheet is refused.
    """
    found = [heading for heading in header if _REPORT.fullmatch(squashed(heading))]
    found = [heading for heading in found if marks_a_draft(heading)] or found
    kinds = defaultdict(list)
    for heading in found:
        section = re.search(_SECTION, squashed(heading))
        kinds[section[0].rstrip("s") if section else "whole"].append(heading)
    remedy = "Head it `Draft`, or head its sections `Draft findings` and `Draft impression`."
    if not found:
        raise LabelError("The sheet has no column of drafted reports.", remedy=remedy)
    if any(len(same) > 1 for same in kinds.values()):
        raise LabelError(
            f"Several columns could hold the drafted reports: {join_names(found)}.",
            remedy=f"Keep one. {remedy}",
        )
    return kinds.get("whole") or found
