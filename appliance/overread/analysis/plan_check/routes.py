"""What a model's route, or the judge, keeps from being decided."""

from overread.analysis.plan_check.record import Cause, Hindrance, Route
from overread.battery.probes.pairs import MODES
from overread.battery.registry import metrics, probes
from overread.core.errors import join_names
from overread.core.observation import MOST_MISSING
from overread.core.plan import Criterion, Plan, same_level

FROM_PROBABILITIES = {
    "fairness": ("p_yes",),
    "uncertainty": ("probability", "observed", "brier", "error"),
    "reliance": ("entropy", "option_mass"),
    "pairs": ("option_mass",),
    "roc": ("score",),
}
"""For each probe, the measures that are made from the options' probabilities."""

_ABILITIES = {
    "open.grade": "grade",
    "open.normalised_grade": "grade",
    "open.cares_grade": "grade",
    "fairness.match": "match",
    "fairness.match_gap": "match",
    "fairness.overall_match": "match",
    "fairness.auroc": "questions",
    "fairness.auroc_gap": "questions",
    "drafting.absent_prior": "questions",
    "drafting.unchanged_on_swap": "questions",
}
"""The ability that a metric needs, besides those of its probe."""

_ON_THIS_MACHINE = "audit its weights or a conversion of them"


def hindrance_of(route: Route, criterion: Criterion, plan: Plan) -> tuple[Cause, Hindrance] | None:
    probe, metric = probes()[criterion.probe], metrics()[criterion.metric]
    mode = next((each for each in MODES if same_level(each, criterion.by.get("mode", ""))), "")
    needs = {*probe.needs, _ABILITIES.get(criterion.metric), MODES.get(mode)}
    lacking = set(filter(None, needs)) - route.abilities
    if route.hindrance:
        return "route", route.hindrance
    if "questions" in lacking:
        return "route", Hindrance(
            "a vendor's drafts take no questions", "Audit the model itself, or drop the limit."
        )
    if "continuations" in lacking:
        return "route", Hindrance(
            "a server cannot score given replies", f"Drop the limit, or {_ON_THIS_MACHINE}."
        )
    from_probabilities = mode == "GD" or metric.measure in FROM_PROBABILITIES.get(probe.id, ())
    if from_probabilities and not route.probabilities:
        return "route", Hindrance(
            "it is made from the options' probabilities, and this model gives none",
            f"Have a server return logprobs, or {_ON_THIS_MACHINE}.",
        )
    if plan.threshold is not None and not route.probabilities:
        return "route", Hindrance(
            "the plan's threshold needs the options' probabilities, and this model gives none",
            f"Leave out the threshold, have a server return logprobs, or {_ON_THIS_MACHINE}.",
        )
    if route.without_draft > MOST_MISSING:
        return "route", Hindrance(
            f"{route.without_draft:.0%} of the cases have no draft, and over {MOST_MISSING:.0%} "
            "missing rules out a pass",
            "Get the other drafts, or ingest a cohort of the studies that have one.",
        )
    if metric.name == "not_mentioned" and route.kind not in ("drafts", "any"):
        return "route", Hindrance("only a vendor's drafts have that figure", "Drop the limit.")
    if "grade" in lacking:
        return "judge", Hindrance("the compact judge gives no grades", "Choose an instruct judge.")
    if lacking:
        return "judge", Hindrance(
            f"the judge cannot decide {join_names(lacking)}",
            "Bring its encoders with `overread fetch`, or choose an instruct judge.",
        )
    return None
