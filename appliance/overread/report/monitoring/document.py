"""Builds a monitoring report's `report.json`, which is all that its PDF is made from."""

from collections.abc import Mapping
from typing import Any

from overread.analysis.monitoring import display, sentences
from overread.analysis.monitoring.record import MonitoredRun, Monitoring
from overread.analysis.results import Results
from overread.report.monitoring.public_trends import PublicTrends
from overread.report.provenance import short_name, without_places
from overread.report.suppression import is_small
from overread.stats.subgroups import PRECISE_FROM, SMALLEST_GROUP

NOTICE = (
    "This report is evidence about one model in use at one site. "
    "It is no approval, it does not certify compliance, and it is not a diagnosis."
)
_METHOD = (
    "At each period, every figure is tested against its limit, alone and pooled with the periods "
    "before it where it can be, and an alarm is raised only if it is shown to be beyond the limit. "
    "For a model that keeps to its limits, the chance of any false alarm is at most {0.bound:.0%} "
    "in {0.horizon} periods, over all limits together, if no period is left out or run again."
)


def document(monitoring: Monitoring, runs: Mapping[str, Results]) -> dict[str, Any]:
    """Return the report as JSON. `runs` has the results of each finished run, by its id."""
    baseline, trends = monitoring.baseline, PublicTrends(runs)
    ordered, everyone = display.worst_first(monitoring), (baseline, *monitoring.periods)
    ends = [results.run.finished or "" for results in runs.values()]
    declared = runs[baseline.run].run.spec.plan.declared if baseline.run in runs else {}
    report = {
        "notice": NOTICE,
        "run": baseline.run,
        "started": max(each.started for each in everyone),
        "finished": max(ends, default=None),
        "status": monitoring.status.value,
        "status_in_words": sentences.STATUS_WORDS[monitoring.status],
        "headline": sentences.headline(monitoring),
        "reasons": monitoring.reasons,
        "baseline": {**_run(baseline), "approval": sentences.approval(baseline)},
        "periods": list(map(_run, monitoring.periods)),
        "criteria": list(map(trends.of, ordered)),
        "not_assessed": [n for n, trend in enumerate(ordered) if display.lacks_a_figure(trend)],
        "drift_warnings": monitoring.drift_warnings,
        "cautions": display.cautions(monitoring),
        "next_steps": display.next_steps(monitoring),
        "stop_rules": declared.get("stop_rules") or None,
        "error_bound": monitoring.error_bound.as_json(),
        "method": {
            "text": _METHOD.format(monitoring.error_bound),
            "smallest_group": SMALLEST_GROUP,
            "precise_from": PRECISE_FROM,
        },
    }
    return {key: _without_places(value) for key, value in report.items()}


def _run(run: MonitoredRun) -> dict[str, Any]:
    withheld = {"cases": None, "patients": None} if is_small(run.patients) else {}
    return {**run.as_json(), "model": short_name(run.model), **withheld}


def _without_places(value: Any) -> Any:
    """Take folders and servers' addresses out of every text, since any reason could quote one."""
    if isinstance(value, Mapping):
        return {key: _without_places(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_places, value))
    return without_places(value) if isinstance(value, str) else value
