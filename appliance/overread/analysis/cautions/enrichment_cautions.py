"""What a reader must know of a cohort whose studies were chosen by what their reports said."""

from collections.abc import Iterator

from overread.analysis.cautions.caution import Caution
from overread.core.cohort import YES_NO
from overread.core.enrichment import Enrichment
from overread.core.errors import join_names
from overread.core.observation import MOST_MISSING
from overread.core.plan import Plan


def of_the_list(design: Enrichment, plan: Plan) -> Iterator[Caution]:
    if design.is_enriched:
        yield Caution(
            "The studies are an enriched sample, drawn by what their reports said.",
            "Accuracy and pooled figures are not at this site's prevalence, and sensitivity says "
            "little about findings that the machine overlooked in a report.",
            "That includes precision, F1, and any figure that pools labels or findings. Each "
            "finding's own sensitivity and specificity use only the studies that were drawn at "
            "random within its label, so enriching for one finding does not bias another's. A "
            "case that a grade moves to the other label counts there only with the chance that it "
            "would have been drawn there. A finding that was read as absent had less chance to be "
            "drawn, so each that a person finds counts for many cases. The list may hold none of "
            "them. If the model misses those more often, sensitivity and the predictive values "
            "are then too high.",
        )
    if lost := [name for name in design.findings if _has_lost_many(design, name, plan)]:
        yield Caution(
            f"Over {MOST_MISSING:.0%} of the studies that were listed for a label are missing.",
            "If they differ from those that arrived, the figures are biased.",
            f"The findings are: {join_names(lost)}. The studies were not pulled, had no usable "
            "image, are held or erased, or have lost their label.",
        )
    if design.is_narrowed and design.findings.keys() - plan.prevalence.keys():
        yield Caution(
            "The plan selects some of the listed studies, so the prevalence in the reports is not "
            "theirs.",
            "",
            "A finding has predictive values only if the plan states its prevalence.",
        )
    if design.number > 1:
        yield Caution(
            f"The studies are those of list {design.number} that was drawn for this cohort.",
            "",
            "The audit log has each list. Drawing again until a model passes would flatter it.",
        )


def of_an_unheeded_list(cohort: str) -> Caution:
    return Caution(
        "The studies seem to be an enriched sample, and this run does not allow for that.",
        "Every figure may be biased, even one finding's sensitivity and specificity.",
        f"Many are on the list that was drawn for cohort {cohort}. Pull them into that cohort, and "
        "audit it while its list is in force.",
    )


def _has_lost_many(design: Enrichment, finding: str, plan: Plan) -> bool:
    labels = map(design.findings[finding].of, YES_NO)
    is_asked = finding in (plan.findings or [finding])
    return is_asked and any(each.drawn - each.found > MOST_MISSING * each.drawn for each in labels)
