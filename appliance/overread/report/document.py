"""Builds `report.json`, which is all that the PDF is made from."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_core import to_jsonable_python

from overread.analysis.cautions.cohort_cautions import sample_of
from overread.analysis.comparison.paired import Comparison
from overread.analysis.formatting import slice_name
from overread.analysis.overview.answering import overview_of
from overread.analysis.overview.evidence import Evidence
from overread.analysis.profile_summary import summarise_profile
from overread.analysis.results import Results
from overread.analysis.results_record import SkippedProbe
from overread.analysis.techniques import worst_techniques
from overread.battery.registry import Definitions, definitions_of, probes
from overread.core.cohort import Cohort
from overread.core.definitions import ProbeDefinition
from overread.core.hashing import digest
from overread.core.observation import MOST_MISSING
from overread.core.plan import DECLARATIONS
from overread.core.records import Record
from overread.core.run import METHOD, Run, RunSpec
from overread.report import prompt_examples, provenance, summary
from overread.report.provenance import without_places
from overread.report.public_cohort import public_counts
from overread.report.public_regressions import public_regressions
from overread.report.public_results import (
    PublicFigure,
    public_criteria,
    public_figures,
    suppression_of,
)
from overread.report.suppression import CellSuppression, SuppressionLevel, is_small, public
from overread.report.thresholds import public_curves, public_thresholds
from overread.stats.resampling import DRAWS, RANGES
from overread.stats.subgroups import PRECISE_FROM, SMALLEST_GROUP

_SHOWN_OF_A_METRIC = ("label", "meaning", "unit", "better", "leads_with", "is_key_figure")

_SIZES = re.compile(r"^(Run \S+ has) \d+ images\. Only the \d+")

NOTICE = (
    "This report is evidence about one model on one site's studies. "
    "It does not certify compliance, and it is not a diagnosis."
)


@dataclass(frozen=True, slots=True)
class Context:
    """What a report needs from the vault besides the run's results.

    Attributes:
        cohort: The run's cases and items. Only the wording of the labels' questions is taken.
        other_runs: The other runs on the same cohort.
        pace: The requests that this model has answered, and the seconds that they took.
    """

    cohort: Cohort
    other_runs: Sequence[Run] = ()
    exclusions: Mapping[str, int] = field(default_factory=dict)
    pace: tuple[int, float] = (0, 0.0)
    comparison: Comparison | None = None


class _OtherRun(Record):
    run: str
    started: str
    complete: bool
    model: str
    same_model: bool


class _TwoByTwo(Record):
    """One finding's 2x2 table. A reply that gave no answer counts as a wrong one."""

    finding: str
    primary: bool
    prevalence: float | None
    true_positive: int | None
    false_negative: int | None
    true_negative: int | None
    false_positive: int | None


class _NotAssessed(SkippedProbe):
    title: str
    planned: bool


def document(results: Results, context: Context) -> dict[str, Any]:
    """Return the report as JSON. Each key is listed here, so that nothing leaves by accident."""
    run, run_spec, definitions = results.run, results.run.spec, results.definitions
    suppression, figures = suppression_of(results), public_figures(results)
    criteria, (requests, seconds) = public_criteria(results), context.pace
    fixed_in_advance = results.amended_after is None
    evidence = Evidence(results, figures)
    overview = overview_of(evidence)
    shown = (f for f, public in zip(results.figures, figures, strict=True) if not public.suppressed)
    techniques = worst_techniques(shown, definitions)
    environment = dict(run_spec.environment)
    if "opened" in environment:
        environment["opened"] = "Ray"  # its address stays in the vault
    report = {
        "overview": overview,
        "summary": summary.first_page(evidence, overview, criteria, fixed_in_advance),
        "notice": NOTICE,
        "run": run.id,
        "monitors": run_spec.monitors,
        "complete": results.complete,
        "verdict": results.verdict,
        "started": run.started,
        "finished": run.finished,
        "model": provenance.public_model(run_spec.model),
        "profile": summarise_profile(run_spec.plan.profile),
        "attacks": (own := run_spec.plan.attacks) and {"label": own.label, "hash": digest(own)},
        "techniques": techniques,
        "licence": provenance.licence(run_spec.model, run_spec.plan),
        "declarations": [
            {"id": name, "label": label, "text": run_spec.plan.declared.get(name)}
            for name, label in DECLARATIONS.items()
        ],
        "judge": provenance.public_model(run_spec.judge),
        "overridden": run_spec.judge.overrides is not None,
        "agreement": results.agreement,
        "cohort": _cohort(run_spec, suppression, context.exclusions),
        "plan": provenance.public_plan(run_spec.plan),
        "fixed_in_advance": fixed_in_advance,
        "attempts": [
            replace(attempt, changes=list(map(without_places, attempt.changes)))
            for attempt in results.attempts
        ],
        "changes": list(map(without_places, results.changes)),
        "other_runs_on_cohort": [_other(other, run_spec) for other in context.other_runs],
        "requests": results.requests,
        "halved_batches": run.stats.halved_batches,
        "flip_floor": _flip_floor(results),
        "pace": {"requests": requests, "seconds_each": seconds / requests if requests else None},
        "criteria": criteria,
        "clinical": list(_clinical(results, figures)),
        "prevalence": results.prevalence,
        "thresholds": list(public_thresholds(results)),
        "roc": list(public_curves(results, figures)),
        "metrics": figures,
        "not_assessed": list(_not_assessed(run_spec, definitions)),
        "cautions": list(provenance.public_cautions(results)),
        "comparison": context.comparison and _comparison(context.comparison),
        "probes": [
            _statement(definitions.probes[n], run_spec, suppression) for n in run_spec.probes
        ],
        "wording": _wording(context.cohort),
        "method": {
            "smallest_group": SMALLEST_GROUP,
            "precise_from": PRECISE_FROM,
            "draws": DRAWS,
            "most_missing": MOST_MISSING,
            "version": run_spec.method,
            "superseded": run_spec.method < METHOD,
        },
        "environment": environment,
    }
    return dict(to_jsonable_python(report))


def _cohort(
    run_spec: RunSpec, suppression: CellSuppression, excluded: Mapping[str, int]
) -> dict[str, Any]:
    cohort = run_spec.cohort
    return {
        **cohort.model_dump(include={"name", "images", "patients", "questions"}),
        **public_counts(cohort),
        "limited_to": run_spec.plan.select and str(run_spec.plan.select),
        "findings": suppression.findings(),
        "groups": suppression.groups(cohort.groups),
        "group_patients": suppression.groups(cohort.group_patients),
        "predictors": suppression.predictors(),
        "sample": sample_of(cohort, run_spec.plan),
        # A shortcut's score is a count of labels.
        "shortcuts": [shortcut.partition(":")[0] for shortcut in cohort.shortcuts],
        "excluded_files": dict(excluded),
    }


def _flip_floor(results: Results) -> dict[str, Any]:
    floor = results.flip_floor.rounded_up()
    return {**floor.as_json(), "brief": floor.in_brief(digits=0), "text": floor.in_words(digits=0)}


def _other(run: Run, run_spec: RunSpec) -> _OtherRun:
    return _OtherRun(
        run=run.id,
        started=run.started,
        complete=run.finished is not None,
        model=provenance.short_name(run.spec.model.name),
        same_model=run.spec.model.artifact == run_spec.model.artifact,
    )


def _clinical(results: Results, figures: Sequence[PublicFigure]) -> Iterator[_TwoByTwo]:
    """Yield each finding's table, the primary ones first."""
    run_spec, definitions, shares = results.run.spec, results.definitions, results.prevalence
    known = {(f.id, f.by["finding"]): f for f in figures if f.by.keys() == {"finding"}}
    primary = run_spec.plan.primary_findings
    for finding in sorted(run_spec.cohort.findings, key=lambda name: name not in primary):
        found, missed = _right_and_wrong(known.get((definitions.clinical("sensitivity"), finding)))
        cleared, alarms = _right_and_wrong(
            known.get((definitions.clinical("specificity"), finding))
        )
        yield _TwoByTwo(
            finding=finding,
            primary=finding in primary,
            prevalence=shares[finding].value if finding in shares else None,
            true_positive=found,
            false_negative=missed,
            true_negative=cleared,
            false_positive=alarms,
        )


def _right_and_wrong(rate: PublicFigure | None) -> tuple[int | None, int | None]:
    """Return a rate's counts. One that is hidden, or that grades have corrected, has none."""
    if rate and rate.n == 0:
        return 0, 0
    if rate is None or rate.k is None or rate.n is None:
        return None, None
    return rate.k, rate.n - rate.k


def _not_assessed(run_spec: RunSpec, definitions: Definitions) -> Iterator[_NotAssessed]:
    """Yield each probe that did not run. One that the plan left out is missing evidence too."""
    for name, probe in definitions.probes.items():
        if name not in run_spec.probes:
            why = run_spec.not_assessed.get(name)
            reason = without_places(why or "the plan left it out")
            yield _NotAssessed(probe=name, title=probe.title, reason=reason, planned=bool(why))


def _statement(
    probe: ProbeDefinition, run_spec: RunSpec, suppression: CellSuppression
) -> dict[str, Any]:
    version, current = run_spec.probes[probe.id], probes().get(probe.id)
    # This release can only show the prompts of the version that it has.
    current = current if current and current.version == version else None
    remarks = run_spec.remarks.get(probe.id, ())
    return {
        "id": probe.id,
        "version": version,
        **{key: getattr(probe, key) for key in ("title", "asks", "matters", "alters", "source")},
        "remarks": [suppression.remark(without_places(each)) for each in remarks],
        "prompts": current and prompt_examples.prompts(current, run_spec),
        "metrics": {
            metric_id: {
                **{key: getattr(metric, key) for key in _SHOWN_OF_A_METRIC},
                "range": RANGES[metric.unit],
            }
            for metric_id, metric in probe.metric_ids().items()
        },
    }


def _wording(cohort: Cohort) -> dict[str, list[str]]:
    """Return the questions asked about each finding.

    A question set's own questions stay in the vault, since one could describe a patient.
    """
    return {i.finding: [i.question, *i.paraphrases] for i in cohort.items if i.finding}


def _comparison(comparison: Comparison) -> dict[str, Any]:
    """Return the comparison without its cases, under the stricter of the runs' suppressions."""
    shown, runs = comparison.as_json(), (comparison.first, comparison.second)
    suppressions = list(map(suppression_of, runs))
    # A run's own figures, minus these, would be about the patients whom only that run has.
    leftover = any(is_small(r.run.spec.cohort.patients - comparison.patients) for r in runs)
    least = SuppressionLevel.ROUND if leftover else SuppressionLevel.NONE
    if leftover:
        shown["callouts"] = [f"{text.partition('. ')[0]}." for text in shown["callouts"]]
    if runs[0].run.spec.plan.select != runs[1].run.spec.plan.select:
        # The difference between the runs' sizes would count the cases of one rule.
        shown["warnings"] = [
            _SIZES.sub(r"\1 other images too. Only those", w) for w in shown["warnings"]
        ]
    for side, results in zip(("first", "second"), runs, strict=True):
        shown[side]["flip_floor"] = _flip_floor(results)
        shown[side]["model"]["name"] = provenance.short_name(shown[side]["model"]["name"])
    shown["differences"] = [
        {
            **public(
                each,
                max(least, *(s.level_of(difference) for s in suppressions)),
                comparison.second.definitions.metrics[difference.id].unit,
            ),
            "slice": slice_name(each["by"]),
        }
        for each, difference in zip(shown["differences"], comparison.differences, strict=True)
    ]
    for each in shown["non_inferiority"]["criteria"]:
        each["slice"] = slice_name(each["by"])
    titles = definitions_of(*(each.run for each in runs)).probes
    for each in shown["not_compared"]:
        each["title"] = titles[each["probe"]].title
    del shown["changed_cases"], shown["drafts"], shown["draft_changes"]
    return {**public_regressions(comparison), **shown}
