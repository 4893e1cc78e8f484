"""What a run says on a model card. It uses only the public figures, as a report does."""

import json
from collections.abc import Iterable, Iterator, Sequence

from overread.analysis import formatting, profile_summary
from overread.analysis.label_sources import sources_in_words
from overread.analysis.results import Results
from overread.analysis.thresholds import in_brief
from overread.core.definitions import MetricDefinition, probe_of
from overread.core.plan import Result
from overread.report import provenance
from overread.report.chai.card import (
    FAIRNESS,
    KEY_METRICS,
    SAFETY,
    USEFULNESS,
    Card,
    MetricResult,
    path_of,
)
from overread.report.public_results import (
    PublicCriterion,
    PublicFigure,
    public_criteria,
    public_figures,
)
from overread.stats.subgroups import SMALLEST_GROUP

WRITTEN_BY = "This card was written by overread"

_SECTIONS = {
    **dict.fromkeys(("factuality", "roc", "open", "drafting"), USEFULNESS),
    **dict.fromkeys(("fairness", "counterfactual"), FAIRNESS),
}
"""Every other probe is about safety and reliability."""
_RESULTS = {
    Result.PASS: "met",
    Result.FAIL: "not met",
    Result.INCONCLUSIVE: "undecided",
    Result.NOT_ASSESSED: "not assessed",
}
_UNITS = {
    "rate": "%",
    "difference": "percentage points",
    "count": "errors per draft",
    "per_100": "errors per 100 drafts",
}
_IN_PERCENT = ("rate", "difference")
_SITES = {
    "RegulatoryApproval": ("regulatory_status",),
    "DevelopmentDataCharacterization": ("training_overlap",),
    "OngoingMaintenance": ("monitoring", "stop_rules"),
    "ThirdPartyInformation": ("licence",),
}
_DECLARED = {
    "regulatory_status": "its regulatory status",
    "training_overlap": "any overlap of the audited cases with its training data",
    "monitoring": "how it will be monitored",
    "stop_rules": "what would stop its use",
    "licence": "its licence",
    "labelled_by": "who labelled the cases",
}


def local_card(results: Results) -> Card:
    """Return all that the run and its plan can state. The rest is for the vendor."""
    plan, criteria = results.run.spec.plan, public_criteria(results)
    figures = [f for f in public_figures(results) if _is_listed(f, results, criteria)]
    failed = [each for each in criteria if each.result is Result.FAIL]
    use = plan.intended_use or ", ".join(each.phrase for each in plan.uses)
    texts = {
        "Summary": _summary(results),
        "IntendedUseAndWorkflow": use and f"The site's plan states the use: {use}",
        "TargetedPatientPopulation": _sentences(
            plan.scope and f"The site's plan states the images that it is meant for: {plan.scope}",
            plan.select and f"The audit was limited to: {plan.select}",
        ),
        "KnownRisksAndLimitations": _sentences(
            *(_limit(each) for each in failed if _section(each.metric, each.by) != FAIRNESS),
            *provenance.licence(results.run.spec.model, plan).restrictions,
            *provenance.public_cautions(results),
        ),
        "KnownBiasesOrEthicalConsiderations": _sentences(
            *(_limit(each) for each in failed if _section(each.metric, each.by) == FAIRNESS)
        ),
        **{name: _declared(results, *keys) for name, keys in _SITES.items()},
    }
    found = {path_of(name): text for name, text in texts.items() if text}
    measured = {}
    for section in KEY_METRICS:
        own = [each for each in figures if _section(each.id, each.by) == section]
        limits = [each for each in criteria if _section(each.metric, each.by) == section]
        measured[section] = [_result(each, results) for each in own if each.value is not None]
        about = _about(section, own, limits, results)
        found |= {f"{section}/{name}": text for name, text in about}
    return Card(found, results=measured)


def model_name(results: Results) -> str:
    return provenance.short_name(results.run.spec.model.name)


def _section(metric: str, by: Iterable[str]) -> str:
    return FAIRNESS if "attribute" in by else _SECTIONS.get(probe_of(metric), SAFETY)


def _is_listed(figure: PublicFigure, results: Results, criteria: Sequence[PublicCriterion]) -> bool:
    """Say whether a figure has a limit, or is one of its probe's main ones."""
    metric = results.definitions.metrics[figure.id]
    if any(each.is_on(figure) for each in criteria):
        return True
    if figure.id in ("fairness.sensitivity", "fairness.specificity"):
        return "finding" not in figure.by
    return bool(metric.better) and set(figure.by) in (set(), set(metric.leads_with))


def _sentences(*parts: object) -> str:
    texts = (str(part).strip() for part in parts if part)
    return " ".join(text if text.endswith((".", "?", "!")) else f"{text}." for text in texts)


def _declared(results: Results, *keys: str) -> str:
    stated = results.run.spec.plan.declared
    return _sentences(
        *(f"The site states {_DECLARED[key]}: {stated[key]}" for key in keys if stated.get(key))
    )


def _summary(results: Results) -> str:
    run, profile = results.run, results.run.spec.plan.profile
    deployed = f", deployed as {profile_summary.short_name(profile)}" if profile else ""
    why = "" if results.decisions else ", as its plan set no limits"
    points = [each for each in run.stats.thresholds if not each.why_not]
    uses = (f"For {e.use.phrase}: {formatting.result(e.result)}" for e in results.uses if e.asked)
    return _sentences(
        f"{WRITTEN_BY} from run {run.id} of {run.started[:10]}, in which one site audited the "
        f"model {model_name(results)}{deployed} on its own patients",
        not results.complete and "The run is INCOMPLETE",
        f"Its verdict is {formatting.result(results.verdict)}{why}",
        *uses,
        points and f"It was read at a threshold of {in_brief(points)}, and holds only there",
        "The card is evidence about that site alone. It is not signed, certifies nothing, and is "
        "no diagnosis",
    )


def _name(title: str, label: str, slice_name: str) -> str:
    return f"{title}: {label}" + (f" ({slice_name})" if slice_name else "")


def _limit(criterion: PublicCriterion) -> str:
    side, limit = ("most", criterion.max) if criterion.min is None else ("least", criterion.min)
    stated = f"{(limit or 0) * 100:g}%" if criterion.unit in _IN_PERCENT else f"{limit:g}"
    kind = "example limit" if criterion.example else "limit"
    reason = f" ({criterion.reason})" if criterion.reason else ""
    name = _name(criterion.probe, criterion.label, criterion.slice)
    return f"{name}: the {kind} of at {side} {stated} is {_RESULTS[criterion.result]}{reason}."


def _result(figure: PublicFigure, results: Results) -> MetricResult:
    metric: MetricDefinition = results.definitions.metrics[figure.id]
    scale, digits = (100, 1) if metric.unit in _IN_PERCENT else (1, 3)
    estimate, lower, upper = (
        None if each is None else round(each * scale, digits) + 0.0
        for each in (figure.value, figure.low, figure.high)
    )
    bounded = {"estimate": estimate, "lower": lower, "upper": upper, "level": 95}
    value = {"kind": "estimate_ci", **bounded}
    if lower is None or upper is None:
        value = {"kind": "single", "value": estimate}
    remarks = {
        "unchecked by a clinician": figure.unchecked,
        "corrected by grades": figure.uncorrected is not None,
        "too many replies missing": figure.incomplete or figure.unread,
        "few patients": figure.imprecise,
        "rounded": figure.rounded,
    }
    said = ", ".join(remark for remark, applies in remarks.items() if applies)
    name = _name(results.definitions.probe_with(figure.id).title, metric.label, figure.slice)
    return MetricResult(
        name + (f" [{said}]" if said else ""),
        json.dumps({**value, "unit": _UNITS.get(metric.unit, metric.unit)}, separators=(",", ":")),
    )


def _about(
    section: str,
    figures: Sequence[PublicFigure],
    criteria: Sequence[PublicCriterion],
    results: Results,
) -> Iterator[tuple[str, str]]:
    run_spec, known = results.run.spec, results.definitions.probes
    ran = [known[name] for name in dict.fromkeys(probe_of(each.id) for each in figures)]
    absent = [p.title for n, p in known.items() if _section(n, ()) == section and p not in ran]
    unassessed = absent and f"Not assessed: {', '.join(absent)}"
    if not ran:
        yield "Interpretation", _sentences(*map(_limit, criteria), unassessed)
        return
    yield "MetricGoal", _sentences(*(f"{probe.title}: {probe.asks}" for probe in ran))
    yield (
        "Interpretation",
        _sentences(
            *map(_limit, criteria),
            "A figure with no limit is descriptive, and neither passes nor fails",
            any(each.suppressed or each.too_few for each in figures)
            and f"Figures that could point to fewer than {SMALLEST_GROUP} patients are withheld",
            unassessed,
        ),
    )
    yield "TestType", "Retrospective, at one site, on stored studies."
    cohort = run_spec.cohort
    yield (
        "TestingDataDescription",
        _sentences(
            f"{cohort.images:,} {formatting.case_noun(run_spec.plan)}s of {cohort.patients:,} "
            "patients, of which some probes take a sample",
            not results.complete and "The run is INCOMPLETE, so its figures are from fewer",
            any(each.target for each in results.run.stats.thresholds)
            and "A threshold was to be picked on about half of the patients, and the figures at "
            "that threshold are from the others",
            run_spec.plan.select and f"They are limited to: {run_spec.plan.select}",
            (labels := sources_in_words(results.labels, SMALLEST_GROUP)) and f"Labels: {labels}",
            _declared(results, "labelled_by"),
        ),
    )
    amended = "The plan was amended after the model's replies were known"
    yield (
        "ValidationProcessAndJustification",
        _sentences(
            results.decisions
            and (amended if results.amended_after else "The limits were fixed before the run"),
            results.attempts and f"Earlier attempts with this model: {len(results.attempts)}",
            "Intervals are at 95%, with the patient as the sampling unit. A limit is met only if "
            "the whole interval meets it",
            f"The report of run {results.run.id} gives the methods in full",
        ),
    )
