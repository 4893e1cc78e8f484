"""This module counts the findings in a cohort's reports, and lists the studies to pull."""

import csv
import hashlib
import io
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from overread.analysis.cohorts.enriched_sample import Label, ReportedStudy, draw
from overread.analysis.plan_check.sample_sizes import Need, needs_of
from overread.battery.uses.criteria import Offered, with_use_criteria
from overread.core.cohort import YES_NO, finding_key
from overread.core.enrichment import Enrichment
from overread.core.errors import OverreadError, PlanError, join_names
from overread.core.files import atomic_file
from overread.core.plan import Plan
from overread.core.study_report import ReportSettings
from overread.services.cohorts.choice_summary import Choice, FindingRow, LabelRow
from overread.services.cohorts.report_frame import Frame, FrameRules, frame_of
from overread.stats.subgroups import SMALLEST_GROUP
from overread.vault.enrichments import Listed
from overread.vault.store import Vault

SPARE = 40
"""The percentage that is added for studies that never arrive, and for labels that are wrong."""


@dataclass(frozen=True, slots=True)
class ChoiceOptions:
    """What to choose for. `patients` replaces the number that the plan takes of each label."""

    plan: Plan = field(default_factory=Plan)
    findings: Sequence[str] = ()
    modalities: Sequence[str] = ()
    procedures: Sequence[str] = ()
    seed: int | None = None
    patients: int | None = None
    spare: int = SPARE


def choose(
    vault: Vault,
    cohort: str,
    options: ChoiceOptions,
    out: Path | None = None,
    *,
    keep: bool = False,
) -> Choice:
    """Count the findings and size a list. `keep` records it, and `out` writes it as well."""
    keep = keep or bool(out)
    vault.require("cohort.draw" if keep else "cohort.count")
    settings, plan = _settings(vault, cohort), options.plan
    read = sorted(settings.findings)
    named = [finding_key(name) for name in options.findings]
    if plan.uses and not (plan.primary_findings or plan.findings):
        plan = replace(plan, primary_findings=tuple(name for name in named if name in read))
    plan = with_use_criteria(plan, Offered(read))
    options = replace(options, plan=plan)
    wanted = _findings(cohort, read, options)
    rules = FrameRules.of(plan, options.modalities, options.procedures)
    frame = frame_of(vault, cohort, rules)
    needs = needs_of(plan, wanted, _shares(frame.studies, read) | dict(plan.prevalence))
    labels = dict(needs.labels)
    if options.patients:
        labels = dict.fromkeys(labels, Need(options.patients, "the number that was given"))
    spare = 0 if options.patients else options.spare
    sizes = {label: math.ceil(n.patients * (100 + spare) / 100) for label, n in labels.items()}
    seed = plan.seed if options.seed is None else options.seed
    design, listed = draw(frame.studies, read, sizes, seed)
    design = design.replace(limited_to=str(rules))
    if keep:
        design = _record(vault, cohort, design, listed, out)
    else:
        vault.log.record("cohort.count", cohort=cohort)
    rows = {name: _row(name, design, labels) for name in read}
    warnings = [
        *_of_the_frame(frame, plan),
        *_of_the_sizes(rows, design, needs.labels),
        *needs.warnings,
    ]
    if plan.limit and plan.limit < design.listed:
        warnings.append(f"The plan's limit would audit only {plan.limit:,} of the listed studies.")
    return Choice(
        cohort=cohort,
        reports=design.reports,
        patients=len({each.patient for each in frame.studies}),
        period=frame.period,
        limited_to=design.limited_to,
        left_out=frame.left_out,
        examinations=frame.examinations,
        unmentioned=settings.unmentioned,
        findings=rows,
        seed=seed,
        spare=spare,
        accessions=design.listed,
        is_kept=keep,
        out=str(out) if out else None,
        recorded=vault.enrichments.get(cohort),
        warnings=warnings,
    )


def forget(vault: Vault, cohort: str) -> None:
    """Drop a cohort's list, so that audits take all its studies. Earlier runs keep theirs."""
    vault.cohorts.require(cohort)
    if vault.enrichments.get(cohort) is None:
        raise OverreadError(f"Cohort {cohort} has no list.", remedy="Leave out --forget.")
    vault.enrichments.forget(cohort)


def _settings(vault: Vault, cohort: str) -> ReportSettings:
    vault.cohorts.require(cohort)
    settings = vault.study_reports.settings(cohort)
    if not (settings and settings.findings):
        raise OverreadError(
            f"No finding has been read from reports in cohort {cohort}.",
            remedy=f"Run `overread ingest --cohort {cohort} --reports PATH --findings A,B`.",
        )
    return settings


def _findings(cohort: str, read: Sequence[str], options: ChoiceOptions) -> Sequence[str]:
    """Return the findings to enrich for, besides those that a criterion names."""
    plan, given = options.plan, [finding_key(name) for name in options.findings]
    limited = [each.by["finding"] for each in plan.criteria if "finding" in each.by]
    if unknown := {*given, *plan.primary_findings, *plan.findings, *limited} - set(read):
        raise PlanError(
            f"These were not read from the reports of cohort {cohort}: {join_names(unknown)}.",
            remedy=f"Choose from: {join_names(read)}. Or read them with `overread ingest "
            "--findings`.",
        )
    return sorted({*given, *plan.primary_findings} or {*limited} or plan.findings or read)


def _shares(studies: Iterable[ReportedStudy], findings: Sequence[str]) -> dict[str, float]:
    counts = Counter(label for each in studies for label in each.labels.items())
    return {f: counts[f, "yes"] / max(counts[f, "yes"] + counts[f, "no"], 1) for f in findings}


def _record(
    vault: Vault,
    cohort: str,
    design: Enrichment,
    listed: dict[int, ReportedStudy],
    out: Path | None,
) -> Enrichment:
    """Record the list. Its file is in random order, with no label, since it leaves the vault."""
    if earlier := vault.enrichments.latest(cohort):
        is_same = earlier.replace(number=design.number, is_dropped=False) == design
        design = design.replace(number=earlier.number + (not is_same))
    stream = io.StringIO()
    csv.writer(stream, quoting=csv.QUOTE_ALL).writerows(
        [["AccessionNumber"], *([each.number] for each in listed.values())]
    )
    content = stream.getvalue().encode()
    studies = {each.key: Listed(place, each.labels) for place, each in listed.items()}
    with atomic_file(out) if out else nullcontext() as draft:
        if draft:
            draft.write_bytes(content)
        vault.enrichments.put(cohort, design, studies, hashlib.sha256(content).hexdigest())
    return design


def _row(finding: str, design: Enrichment, needs: Mapping[Label, Need]) -> FindingRow:
    drawn = design.findings[finding]

    def row(label: str) -> LabelRow:
        own, need = drawn.of(label), needs.get((finding, label))
        return LabelRow(
            reports=own.reports,
            patients=own.patients,
            needed=need and need.patients,
            needed_for=need and need.criterion,
            listed=own.drawn,
        )

    return FindingRow(
        positive=row("yes"),
        negative=row("no"),
        unlabelled=design.reports - drawn.yes.reports - drawn.no.reports,
        prevalence=drawn.share_read,
    )


def _of_the_frame(frame: Frame, plan: Plan) -> Iterator[str]:
    if frame.is_mixed:
        yield (
            "The reports are of several kinds of examination, and one of another body part counts "
            "as a negative. Keep to those that the model is for, with --modality or --procedure."
        )
    if frame.without_a_patient:
        yield (
            f"Reports that name no patient, and were each taken for a different one: "
            f"{frame.without_a_patient:,}. Run `overread plan check` after the pull."
        )
    if plan.select and str(replace(plan.select, first_date=None, last_date=None)):
        yield (
            "Reports give no age or group, so of the plan's [select] only the dates apply here. "
            "If the rest leaves studies out, the list may be too short, and the plan must state "
            "the prevalence."
        )


def _of_the_sizes(
    rows: dict[str, FindingRow], design: Enrichment, needs: Mapping[Label, Need]
) -> Iterator[str]:
    for name, drawn in design.findings.items():
        for label, word, row in zip(
            YES_NO,
            ("positive", "negative"),
            (rows[name].positive, rows[name].negative),
            strict=True,
        ):
            if not (need := needs.get((name, label))):
                continue
            worth = math.floor(drawn.of(label).effective)
            if row.listed == row.reports and worth < need.patients:
                counted = "" if worth == row.patients else f", who count as {worth:,}"
                yield (
                    f"Probably too few {word} patients for {name}: the reports have "
                    f"{row.patients:,}{counted}, and {need.criterion} takes about "
                    f"{need.patients:,}. All are listed. To decide it, add the reports of a longer "
                    "period. A month of monitoring needs no more."
                )
            elif row.needed and row.needed < need.patients:
                yield (
                    f"Probably too few {word} patients for {name}: {row.needed:,} were asked for, "
                    f"and {need.criterion} takes about {need.patients:,}."
                )
        if not drawn.prevalence:
            yield (
                f"A label of {name} has under {SMALLEST_GROUP} patients, so its prevalence is not "
                "used. It gets predictive values only if the plan states one."
            )
