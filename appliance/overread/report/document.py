"""Results as `report.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from overread.battery.catalogue import probes
from overread.core.run import Run
from overread.findings.results import Results
from overread.report.signing import FORMAT
from overread.report.suppression import public_cohort, public_metrics

NOTICE = (
    "This report is evidence about one model on one site's studies. "
    "It does not certify compliance, and it is not a diagnosis."
)


def document(
    results: Results,
    *,
    other_runs: Sequence[Run],
    exclusions: Mapping[str, int],
    signature: Mapping[str, Any],
) -> dict[str, Any]:
    shown, terms = results.as_json(), results.run.terms
    return {
        "format": FORMAT,
        "notice": NOTICE,
        "signature": signature,
        **shown,
        "cohort": {**public_cohort(shown["cohort"]), "excluded_files": dict(exclusions)},
        "metrics": public_metrics(shown["metrics"]),
        "plan": asdict(terms.plan),
        "probes": [_statement(name, version) for name, version in terms.probes.items()],
        # Auditing again until it passes must show.
        "other_runs_on_cohort": [
            {
                "run": run.id,
                "started": run.started,
                "complete": run.finished is not None,
                "model": run.terms.model["name"],
                "same_model": run.terms.model["artifact"] == terms.model["artifact"],
            }
            for run in other_runs
        ],
        "environment": terms.environment,
    }


def _statement(name: str, version: int) -> dict[str, Any]:
    probe = probes()[name]
    return {
        "id": name,
        "version": version,
        **{key: getattr(probe, key) for key in ("title", "asks", "matters", "source")},
        "metrics": {
            metric_id: {"label": metric.label, "meaning": metric.meaning, "unit": metric.unit}
            for metric_id, metric in probe.metric_ids().items()
        },
    }
