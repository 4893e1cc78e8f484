"""Measures how far the errors that a judge finds in drafts follow people's counts of them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from overread.core.draft_errors import ERRORS, DraftErrors
from overread.core.messages import Judgement, Model, Request, Turn
from overread.core.progress import Progress
from overread.judge.validation.labelled_rows import parsed_rows, text_in
from overread.judge.validation.tallies import DRAWS, percentile_interval

_FORM = (
    "Each line is a JSON object with the signed report as `reference`, the draft as `reply`, and "
    "`errors` as a number from 0 up. `prior_shown` may be true or false."
)


@dataclass(frozen=True, slots=True)
class CountedDraft:
    """A draft beside its report, with the number of errors that people found in it."""

    id: str
    request: Request = field(repr=False)
    errors: float
    group: str


def read_drafts(path: Path) -> list[CountedDraft]:
    """Return the rows that name the task `errors`, or name none."""
    return parsed_rows(path, ERRORS, _row, _FORM)


def _row(record: Mapping[str, Any], number: int) -> CountedDraft:
    count, prior_shown = record["errors"], record.get("prior_shown") or False
    if type(count) not in (int, float) or not 0 <= count < 10**6:
        raise KeyError("errors")
    if not isinstance(prior_shown, bool):
        raise KeyError("prior_shown")
    want = Judgement(ERRORS, reference=text_in(record, "reference"), prior_shown=prior_shown)
    group = record.get("group")
    return CountedDraft(
        str(record.get("id", f"line {number}")),
        Request((Turn("assistant", text_in(record, "reply")),), want, "judge"),
        float(count),
        f"line {number}" if group in (None, "") else str(group),
    )


def rulings(
    rows: Sequence[CountedDraft], judge: Model, progress: Progress
) -> list[DraftErrors | None]:
    """Return each draft's errors. None is a failure of the judge."""
    found = []
    for done, row in enumerate(rows):
        progress("Judging", done, len(rows))
        [ruling] = judge.answer([row.request], {})
        found.append(DraftErrors.of(ruling))
    progress("Judging", len(rows), len(rows))
    return found


def tau_of(labels: Sequence[float], counts: Sequence[float]) -> float | None:
    """Return Kendall's tau-b, or None if either side has only one value."""
    if len(set(labels)) < 2 or len(set(counts)) < 2:
        return None
    from scipy.stats import kendalltau  # slow to import, and only this task needs it

    return float(kendalltau(labels, counts).statistic)


def tau_interval(
    labels: Sequence[float], counts: Sequence[float], groups: Sequence[str]
) -> list[float] | None:
    """Return the central 95% of tau over resamples of whole groups."""
    members: dict[str, list[int]] = defaultdict(list)
    for place, group in enumerate(groups):
        members[group].append(place)
    if len(members) < 2:
        return None
    places, random, values = list(members.values()), np.random.default_rng(0), []
    for _ in range(DRAWS):
        drawn = [n for each in random.integers(len(places), size=len(places)) for n in places[each]]
        tau = tau_of([labels[n] for n in drawn], [counts[n] for n in drawn])
        values.append(math.nan if tau is None else tau)
    return percentile_interval(np.array(values))
