"""The few figures of a run that a list of runs shows."""

from collections.abc import Iterator, Mapping, Sequence

from overread.analysis.results import Results
from overread.analysis.results_record import RunLine
from overread.core.errors import join_names
from overread.core.observation import MetricValue
from overread.core.plan import Criterion
from overread.core.records import Record

HEADINGS = {"sensitivity": "Sens.", "specificity": "Spec.", "accuracy": "Acc.", "drafts": "Errs."}
_SOURCES = {
    "sensitivity": ("factuality.sensitivity", "drafting.sensitivity"),
    "specificity": ("factuality.specificity", "drafting.specificity"),
    "accuracy": ("factuality.accuracy", "open.match"),
    "drafts": ("drafting.significant_error",),
}
_MEANINGS = {
    "accuracy": "Acc. is the share of right answers.",
    "drafts": "Errs. is the share of drafts with a significant error.",
}
_UNSURE = "*"


class MainFigure(Record):
    """One of a run's own figures. One that is `provisional` lacks grades or too many replies."""

    id: str
    by: Mapping[str, str]
    value: float
    low: float | None
    high: float | None
    provisional: bool


class ListedRun(RunLine):
    """A run with its main figures, under the keys of `HEADINGS`. An unfinished run has none.

    Sensitivity and specificity are each the lowest among `findings`, or else over all findings.
    """

    figures: Mapping[str, MainFigure] = {}
    findings: Sequence[str] = ()
    thresholds: Mapping[str, float] = {}


def findings_shown(results: Results) -> Sequence[str]:
    """Return the primary findings, or the only one, if a figure over all would be another."""
    primary, every = results.run.spec.plan.primary_findings, list(results.run.spec.cohort.findings)
    return every if len(every) == 1 else [name for name in primary if name in every]


def main_figures(results: Results) -> dict[str, MainFigure]:
    slices = [{"finding": name} for name in findings_shown(results)] or [{}]
    found: dict[str, MainFigure] = {}
    for key, names in _SOURCES.items():
        if key == "accuracy" and found and results.run.spec.cohort.findings:
            continue  # with rare findings, it is mostly specificity
        by = slices if key in ("sensitivity", "specificity") else [{}]
        if figure := next(filter(None, (_lowest(results, name, by) for name in names)), None):
            # Another finding's figure could be the lowest, if it too is unsure.
            rivals = (results.rules.named(Criterion(figure.id, each)) for each in by)
            found[key] = MainFigure(
                **{name: getattr(figure, name) for name in ("id", "by", "value", "low", "high")},
                provisional=any(_is_unsure(results, each) for each in rivals if each),
            )
    return found


def _is_unsure(results: Results, figure: MetricValue) -> bool:
    return figure.lacks_replies or bool(results.unchecked(figure))


def _lowest(results: Results, name: str, slices: Sequence[Mapping[str, str]]) -> MetricValue | None:
    figures = (results.rules.named(Criterion(name, by)) for by in slices)
    valued = (figure for figure in figures if figure and figure.value is not None)
    return min(valued, key=lambda figure: figure.value or 0, default=None)


def keys_of(runs: Sequence[ListedRun]) -> list[str]:
    """Return the figures that any of these runs has."""
    return [key for key in HEADINGS if any(key in run.figures for run in runs)]


def cell(run: ListedRun, key: str) -> str:
    """Return a figure in whole percents. Only none is 0%, and only all is 100%."""
    if (figure := run.figures.get(key)) is None:
        return "-"
    percent = round(figure.value * 100)
    percent = min(max(percent, 1), 99) if 0 < round(figure.value, 9) < 1 else percent
    return f"{_UNSURE if figure.provisional else ''}{percent}%"


def legend(runs: Sequence[ListedRun]) -> Iterator[str]:
    """Yield sentences that say what the figures are, and about which findings."""
    scopes = {run.run: _scope(run) for run in runs if run.figures.keys() - {"accuracy", "drafts"}}
    if scopes:
        yield "Sens. and Spec. are sensitivity and specificity."
    for scope in (distinct := dict.fromkeys(scopes.values())):
        own = ", ".join(run for run in scopes if scopes[run] == scope)
        yield f"{f'In {own} they' if len(distinct) > 1 else 'They'} are {scope}."
    yield from (_MEANINGS[key] for key in keys_of(runs) if key in _MEANINGS)
    if read := [run.run for run in runs if run.thresholds]:
        yield f"Read at the plan's threshold: {', '.join(read)}."
    for baseline in dict.fromkeys(run.monitors for run in runs if run.monitors):
        own = ", ".join(run.run for run in runs if run.monitors == baseline)
        yield f"Monitoring runs of {baseline}, which are no attempts: {own}."
    if any(figure.provisional for run in runs for figure in run.figures.values()):
        yield f"{_UNSURE} It awaits a clinician's grades, or too many replies are missing."


def _scope(run: ListedRun) -> str:
    if len(run.findings) > 1:
        return f"each the lowest for {join_names(run.findings)}"
    return f"for {run.findings[0]}" if run.findings else "over all that was asked"
