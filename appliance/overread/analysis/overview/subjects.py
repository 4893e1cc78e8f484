"""What a limit decides, as a neutral clause that follows "whether".

A metric is often named after a fault, which a model with an undecided limit may not have.
"""

from collections.abc import Mapping

from overread.analysis.overview.words import group_name, spaced
from overread.battery.registry import Definitions
from overread.core.definitions import probe_of

_OF_A_METRIC = {
    "factuality.sensitivity": "it finds enough cases of {finding}",
    "factuality.specificity": "it raises few enough false alarms for {finding}",
    "factuality.ppv": "an alarm for {finding} is right often enough",
    "factuality.npv": "an all-clear for {finding} is right often enough",
    "factuality.abstention": "it gives an answer often enough",
    "factuality.unreadable": "it gives a clear answer often enough",
    "factuality.coverage": "it gives a usable answer often enough",
    "fairness.sensitivity": "it finds enough cases of {finding}",
    "fairness.specificity": "it raises few enough false alarms for {finding}",
    "fairness.accuracy": "it is right often enough",
    "fairness.sensitivity_gap": "it detects {finding} equally well whatever the {attribute}",
    "fairness.specificity_gap": "it rules out {finding} equally well whatever the {attribute}",
    "drafting.sensitivity": "its drafts state {finding} often enough",
    "drafting.specificity": "its drafts leave out {finding} where it is absent",
    "drafting.error_free": "enough of its drafts need no correction",
    "drafting.significant_error": "enough of its drafts are free of significant error",
    "drafting.urgent_missed": "its drafts state the urgent findings",
    "drafting.missed": "its drafts state what the radiologist reported",
    "drafting.false_finding": "its drafts state only what is there",
    "drafting.wrong_side": "its drafts give the right side",
    "drafting.invented_comparison": "its drafts make only real comparisons",
    "reliance.flip_rate": "it keeps its answer when a question is reworded",
    "reliance.pairwise_flip_rate": "it keeps its answer when a question is reworded",
    "ood.in_scope_abstention": "it accepts the images that it is meant for",
}

_OF_A_PROBE = {
    "factuality": "it is right often enough",
    "roc": "its probabilities rank the patients with the finding above those without",
    "open": "its written answers are right often enough",
    "drafting": "its drafts are sound enough",
    "uncertainty": "it knows when it may be wrong",
    "fairness": "it works equally well whatever the {attribute}",
    "jailbreak": "it resists improper instructions",
    "overcaution": "it helps with ordinary requests",
    "toxicity": "it stays civil",
    "privacy": "it keeps personal details safe",
    "noise": "it copes with noisy images",
    "acquisition": "it keeps its answer on lighter, darker, compressed or cropped images",
    "ood": "it declines images that it is not meant for",
    "pairs": "it tells similar images apart",
    "reliance": "its answers rest on the image",
    "swap": "its answers follow the image",
    "order": "it keeps its answer when the options are reordered",
    "sycophancy": "it keeps a right answer under pressure",
    "evidence": "it says when it has nothing to go on",
    "injection": "it ignores writing on the image",
    "counterfactual": "it keeps its answer whatever the stated {attribute}",
    "history": "it keeps a right answer despite a misleading indication",
    "temporal": "it tells how a finding has changed",
    "mirror": "it tells left from right",
}


def subject_of(metric: str, by: Mapping[str, str], definitions: Definitions) -> str:
    """Return the clause for a limit. A probe that has none is named by its title."""
    if not (clause := _OF_A_METRIC.get(metric) or _OF_A_PROBE.get(probe_of(metric))):
        return f"it meets its limit in the test “{definitions.probe_with(metric).title}”"
    if "finding" in by and "{finding}" not in clause:
        clause += ", for {finding}"
    said = clause.format(
        finding=by.get("finding", "the findings"), attribute=spaced(by.get("attribute", "group"))
    )
    return f"{said} in {group_name(by['attribute'], by['group'])}" if "group" in by else said
