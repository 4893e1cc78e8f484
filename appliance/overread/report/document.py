"""Results as `report.json`, which is all that the PDF and the CSV are made from."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from overread.analysis.cohort_cautions import sample_of
from overread.analysis.comparison.paired import Comparison
from overread.analysis.formatting import slice_name
from overread.analysis.results import Results
from overread.battery.registry import probes
from overread.core.cohort import Cohort
from overread.core.observation import MOST_MISSING
from overread.core.plan import DECLARATIONS
from overread.core.run import METHOD, Run, RunSpec
from overread.report import cautions, prompt_examples, provenance, summary
from overread.report.provenance import without_places
from overread.report.suppression import CellSuppression, SuppressionLevel, is_small, public
from overread.stats.resampling import DRAWS, RANGES
from overread.stats.subgroups import PRECISE_FROM, SMALLEST_GROUP

NOTICE = (
    "This report is evidence about one model on one site's studies. "
    "It does not certify compliance, and it is not a diagnosis."
)


@dataclass(frozen=True, slots=True)
class Context:
    """What the vault knows beside a run's results.

    Attributes:
        cohort: The run's cases and items. Only the wording of the labels' questions is taken.
        other_runs: Those on the same cohort.
        pace: The requests that this model has answered, and the seconds that they took.
    """

    cohort: Cohort
    other_runs: Sequence[Run] = ()
    exclusions: Mapping[str, int] = field(default_factory=dict)
    pace: tuple[int, float] = (0, 0.0)
    comparison: Comparison | None = None


def document(results: Results, context: Context) -> dict[str, Any]:
    """Each key is chosen here, so that nothing new in a run's record gets out unasked."""
    shown, run_spec = results.as_json(), results.run.spec
    shield, figures = _shield(results), public_figures(results)
    criteria = public_criteria(results)
    model = provenance.public_model(run_spec.model)
    requests, seconds = context.pace
    left_the_host = "opened" in run_spec.environment  # whose address stays in the vault
    report = {
        "notice": NOTICE,
        **{key: shown[key] for key in ("run", "complete", "verdict", "started", "finished")},
        "model": model,
        "licence": provenance.licence(model, run_spec.plan),
        "declarations": [
            {"id": name, "label": label, "text": run_spec.plan.declared.get(name)}
            for name, label in DECLARATIONS.items()
        ],
        "judge": provenance.public_model(run_spec.judge),
        "overridden": "overrides" in run_spec.judge,
        "agreement": shown["agreement"],
        "cohort": {**_cohort(run_spec, shield), "excluded_files": dict(context.exclusions)},
        "plan": provenance.public_plan(run_spec.plan),
        "fixed_in_advance": _is_fixed_in_advance(run_spec, context.other_runs),
        "attempts": [
            {**attempt, "changes": list(map(without_places, attempt["changes"]))}
            for attempt in shown["attempts"]
        ],
        "changes": list(map(without_places, shown["changes"])),
        "other_runs_on_cohort": [_other(run, run_spec) for run in context.other_runs],
        "requests": shown["requests"],
        "pace": {"requests": requests, "seconds_each": seconds / requests if requests else None},
        "criteria": criteria,
        "clinical": list(_clinical(run_spec, figures)),
        "metrics": figures,
        "not_assessed": list(_not_assessed(run_spec)),
        "cautions": list(provenance.public_cautions(results)),
        "comparison": context.comparison and _comparison(context.comparison),
        "probes": [_statement(name, run_spec, shield) for name in run_spec.probes],
        "wording": _wording(context.cohort),
        "method": {
            "smallest_group": SMALLEST_GROUP,
            "precise_from": PRECISE_FROM,
            "draws": DRAWS,
            "most_missing": MOST_MISSING,
            "version": run_spec.method,
            "superseded": run_spec.method < METHOD,
        },
        "environment": {**run_spec.environment, **({"opened": "Ray"} if left_the_host else {})},
    }
    page_1 = {
        "headline": summary.headline(report),
        "failures": summary.concerns(criteria, figures, "fail"),
        "undecided": summary.concerns(criteria, figures, "inconclusive"),
        "cautions": list(cautions.on_page_1(report, results)),
    }
    return {"summary": page_1, **report}


def public_figures(results: Results) -> list[dict[str, Any]]:
    shield = _shield(results)
    return [
        {**public(figure, shield.care(figure)), "slice": slice_name(figure["by"])}
        for figure in results.as_json()["metrics"]
    ]


def public_criteria(results: Results) -> list[dict[str, Any]]:
    """They hold no figure. `by` is spelled as the figure's is, so that it finds it."""
    found, shield = [], _shield(results)
    for decision in results.decisions:
        criterion, reason, grades = decision.criterion, decision.reason, decision.grades_needed
        if reason and decision.figure and shield.care(asdict(decision.figure)):
            # The grades that it needs may be all its cases, and so count them.
            reason, grades = re.sub(r"about \d+ more grades?", "more grades", reason), None
        by, probe = (decision.figure or criterion).by, probes()[criterion.probe]
        found.append(
            {
                **{key: value for key, value in asdict(criterion).items() if value is not None},
                "by": by,
                "slice": slice_name(by),
                "probe": probe.title,
                "label": (metric := probe.metric_ids()[criterion.metric]).label,
                "unit": metric.unit,
                "result": decision.result,
                "reason": reason and without_places(reason),
                "unchecked": decision.unchecked,
                "grades_needed": grades,
            }
        )
    return found


def _shield(results: Results) -> CellSuppression:
    return CellSuppression(results.run.spec.cohort, list(map(asdict, results.figures)))


def _is_fixed_in_advance(run_spec: RunSpec, others: Sequence[Run]) -> bool:
    """Say whether the plan was locked before any of the replies were known."""
    amended = any(run.id == run_spec.rescores and run.spec.plan != run_spec.plan for run in others)
    return not (run_spec.amended_after or amended)


def _cohort(run_spec: RunSpec, shield: CellSuppression) -> dict[str, Any]:
    cohort = run_spec.cohort
    return {
        **{key: cohort[key] for key in ("name", "images", "patients", "out_of", "questions")},
        "findings": shield.findings(),
        "groups": shield.groups("groups"),
        "group_patients": shield.groups("group_patients"),
        "predictors": shield.predictors(),
        "sample": sample_of(cohort, run_spec.plan),
        # A shortcut's score is a count of labels.
        "shortcuts": [shortcut.partition(":")[0] for shortcut in cohort["shortcuts"]],
    }


def _other(run: Run, run_spec: RunSpec) -> dict[str, Any]:
    return {
        "run": run.id,
        "started": run.started,
        "complete": run.finished is not None,
        "model": provenance.short_name(run.spec.model["name"]),
        "same_model": run.spec.model["artifact"] == run_spec.model["artifact"],
    }


def _clinical(run_spec: RunSpec, figures: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each finding's 2x2 table, the primary ones first. A non-answer is on the false side.

    A rate that grades have corrected is no longer a count of images, so it has none.
    """
    known = {(f["id"], f["by"]["finding"]): f for f in figures if f["by"].keys() == {"finding"}}
    primary = run_spec.plan.primary_findings
    for finding in sorted(run_spec.cohort["findings"], key=lambda name: name not in primary):
        counts: dict[str, int | None] = {}
        for rate, right, wrong in (
            ("sensitivity", "true_positive", "false_negative"),
            ("specificity", "true_negative", "false_positive"),
        ):
            figure = known.get((f"factuality.{rate}", finding), {"k": None, "n": None})
            hits = 0 if figure["n"] == 0 else figure["k"]
            counts |= {right: hits, wrong: None if hits is None else figure["n"] - hits}
        prevalence = run_spec.plan.prevalence.get(finding)
        yield {
            "finding": finding,
            "primary": finding in primary,
            "prevalence": prevalence,
            **counts,
        }


def _not_assessed(run_spec: RunSpec) -> Iterator[dict[str, Any]]:
    """A probe that the plan left out is missing evidence too."""
    for name, probe in probes().items():
        if name not in run_spec.probes:
            why = run_spec.not_assessed.get(name)
            reason = without_places(why or "the plan left it out")
            yield {"probe": name, "title": probe.title, "reason": reason, "planned": bool(why)}


def _statement(name: str, run_spec: RunSpec, shield: CellSuppression) -> dict[str, Any]:
    probe = probes()[name]
    return {
        "id": name,
        "version": run_spec.probes[name],
        **{key: getattr(probe, key) for key in ("title", "asks", "matters", "source")},
        "remarks": [shield.remark(without_places(each)) for each in run_spec.remarks.get(name, ())],
        # This release can only show the prompts of the version that it has.
        "prompts": prompt_examples.prompts(probe, run_spec)
        if run_spec.probes[name] == probe.version
        else None,
        "metrics": {
            metric_id: {
                **{key: getattr(metric, key) for key in ("label", "meaning", "unit", "better")},
                "range": RANGES[metric.unit],
                "leads_with": metric.leads_with,
            }
            for metric_id, metric in probe.metric_ids().items()
        },
    }


def _wording(cohort: Cohort) -> dict[str, list[str]]:
    """A question set's own questions stay in the vault, since one could describe a patient."""
    return {i.finding: [i.question, *i.paraphrases] for i in cohort.items if i.finding}


def _comparison(comparison: Comparison) -> dict[str, Any]:
    """Under the stricter of the two runs' rules, and without the cases."""
    shown, runs = comparison.as_json(), (comparison.first, comparison.second)
    shields = list(map(_shield, runs))
    # A run's own figures, less these, would be about the patients whom only that run has.
    leftover = any(is_small(r.run.spec.cohort["patients"] - comparison.patients) for r in runs)
    least = SuppressionLevel.ROUND if leftover else SuppressionLevel.NONE
    if leftover:
        shown["callouts"] = [f"{text.partition('. ')[0]}." for text in shown["callouts"]]
    for side in ("first", "second"):
        shown[side]["model"]["name"] = provenance.short_name(shown[side]["model"]["name"])
    shown["differences"] = [
        {
            **public(each, max(least, *(s.care(each) for s in shields))),
            "slice": slice_name(each["by"]),
        }
        for each in shown["differences"]
    ]
    for each in shown["non_inferiority"]["criteria"]:
        each["slice"] = slice_name(each["by"])
    for each in shown["not_compared"]:
        each["title"] = probes()[each["probe"]].title
    del shown["changed_cases"]
    return shown
