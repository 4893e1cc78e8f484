"""Narrows a cohort to the studies that `overread cohort` listed, and to the labels that count."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from overread.core.cohort import Cohort, Item
from overread.core.enrichment import Enrichment, FindingDraw, LabelDraw
from overread.core.errors import PlanError
from overread.core.label_origin import LabelSource
from overread.core.plan import Plan
from overread.core.run import Run
from overread.stats.prevalence import TrueLabels, prevalence_of
from overread.vault.enrichments import Listed
from overread.vault.store import Vault

_BEYOND_CHANCE = 0.25
"""It is under a half, since each listed study may have brought a prior."""


def as_listed(vault: Vault, cohort: Cohort, plan: Plan) -> tuple[Cohort, Enrichment | None]:
    """Return the part of a cohort in which each label is a random sample, and how it was drawn."""
    design = vault.enrichments.get(cohort.name)
    if design is None or not cohort.cases:
        return cohort, None
    listed = vault.enrichments.cases(cohort.name)
    own = cohort.only(listed)
    if not own.cases:
        raise PlanError(
            f"Cohort {cohort.name} holds none of the studies that were listed for it.",
            remedy=f"Pull the list, or drop it with `overread cohort {cohort.name} --forget`.",
        )
    is_narrowed = bool(plan.select) and any(
        plan.select and plan.select.exclusion(case) for case in own.cases
    )
    findings = {}
    for name, drawn in design.findings.items():
        found = _as_found(name, drawn, [i for i in own.items if i.finding == name], listed)
        findings[name] = found.replace(prevalence=None) if is_narrowed else found
    counting = tuple(item for item in own.items if _counts(item, listed[item.case.id], design))
    return replace(own, items=counting), design.replace(findings=findings, is_narrowed=is_narrowed)


def _counts(item: Item, study: Listed, design: Enrichment) -> bool:
    """Say whether it was drawn for its label. A reviewer's correction stays, to be warned of."""
    is_corrected = item.origin.source is LabelSource.REVIEWER
    label = study.labels.get(item.finding, item.gold) if is_corrected else item.gold
    return not item.finding or study.place < design.reach(item.finding, label)


def with_corrections(
    design: Enrichment, corrected: Iterable[tuple[Item, str]], as_read: Mapping[str, str]
) -> Enrichment:
    """Return a run's design once these of its items have been given these labels.

    Each counts under the label that it was drawn for, which a person may have changed before.
    """
    findings = dict(design.findings)
    for item, label in corrected:
        read = as_read.get(item.id)
        if read and (drawn := findings.get(item.finding)):
            was = drawn.of(read)
            now = was.replace(
                by_people=was.by_people + item.origin.is_machine_read,
                turned=max(was.turned + (label != read) - (item.gold != read), 0),
            )
            found = drawn.replace(**{read: now})
            findings[item.finding] = _with_prevalence(found) if drawn.prevalence else found
    return design.replace(findings=findings)


def standing_for_many(vault: Vault, run: Run) -> dict[str, float]:
    """Return the weight of each item that a person moved to a label which was drawn further."""
    cohort = run.spec.cohort
    design = cohort.enrichment
    if not (design and any(e.yes.turned or e.no.turned for e in design.findings.values())):
        return {}
    as_read = vault.enrichments.labels_as_read(cohort.name, run.id)
    weights = {
        item.id: design.reach(item.finding, item.gold) / design.reach(item.finding, read)
        for item in vault.cohorts.load_part(cohort.name, vault.runs.subjects(run.id)).items
        if (read := as_read.get(item.id)) and not item.origin.is_machine_read
    }
    return {item: weight for item, weight in weights.items() if weight > 1}


def unheeded_list(vault: Vault, cohort: Cohort) -> str:
    """Name a cohort whose enriched list has far more of these cases than chance would give it."""
    for name, cases in vault.enrichments.overlaps(cohort.name).items():
        if (design := vault.enrichments.latest(name)) and design.is_enriched:
            chance = design.listed / design.reports
            if cases / max(len(cohort.cases), 1) - chance > _BEYOND_CHANCE * (1 - chance):
                return name
    return ""


def _as_found(
    finding: str, drawn: FindingDraw, items: Sequence[Item], listed: Mapping[str, Listed]
) -> FindingDraw:
    """Count what came of a finding's draw. Labels that people have given correct its prevalence."""

    def counted(label: str) -> LabelDraw:
        places = ((item, listed[item.case.id]) for item in items)
        reach = drawn.of(label).reach
        own = [i for i, e in places if e.labels.get(finding) == label and e.place < reach]
        return drawn.of(label).replace(
            found=len(own),
            by_people=sum(not item.origin.is_machine_read for item in own),
            turned=sum(item.gold != label for item in own),
        )

    return _with_prevalence(drawn.replace(yes=counted("yes"), no=counted("no")))


def _with_prevalence(found: FindingDraw) -> FindingDraw:
    yes, no = found.yes, found.no
    if not (yes.by_people or no.by_people or yes.turned or no.turned):
        return found
    checked = (
        TrueLabels(yes.found - yes.turned, yes.turned, yes.found),
        TrueLabels(no.turned, no.found - no.turned, no.found),
    )
    return found.replace(prevalence=prevalence_of(found, checked))
