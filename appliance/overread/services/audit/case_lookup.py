"""Finds the cases behind a figure, and opens them. Every view is logged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from overread.analysis.cases import case_list
from overread.analysis.cases.case_detail import CaseDetail, case_detail
from overread.analysis.cases.case_list import ORDERS, VALUE, CaseEntry, Query
from overread.core.definitions import MetricDefinition, probe_of
from overread.core.errors import OverreadError, join_names
from overread.core.observation import MetricValue
from overread.core.profile import NO_PROFILE
from overread.ingest.images.render import Picture
from overread.services.audit import contact_sheet
from overread.services.audit.draft_lookup import drafts_of
from overread.services.audit.image_loading import load_image
from overread.services.audit.loading import results_of
from overread.services.cohorts.preview import write_png
from overread.vault.store import Vault


@dataclass(frozen=True, slots=True)
class RunMetric:
    """One figure of one run."""

    run: str
    figure: MetricValue
    metric: MetricDefinition

    def erased(self, entries: Sequence[CaseEntry]) -> int:
        """Return how many of the figure's cases are missing from its full list of entries."""
        return max(self.figure.n + self.figure.missing - len(entries), 0)


def find_metric(vault: Vault, run: str | None, name: str, by: Mapping[str, str]) -> RunMetric:
    """Return the figure with this id and slice, in this run or else the latest."""
    vault.require("case.view")
    results = results_of(vault, vault.runs.get(run))
    if not (named := [figure for figure in results.figures if figure.id == name]):
        probe = probe_of(name)
        near = {f.id for f in results.figures if f.id.startswith(f"{probe}.")}
        raise OverreadError(
            f"Run {results.run.id} has no figure {name}.",
            remedy=f"Choose from: {join_names(near)}."
            if near
            else f"Give PROBE.MEASURE. Its probes are: {join_names(results.run.spec.probes)}.",
        )
    for figure in named:
        if figure.by == by:
            return RunMetric(results.run.id, figure, results.definitions.metrics[name])
    slices = (" ".join(f"--by {t}={v}" for t, v in f.by.items()) or "no --by" for f in named)
    raise OverreadError(
        f"{name} has no such slice.", remedy=f"Give one of: {'; '.join(islice(slices, 12))}."
    )


def first(vault: Vault, run_metric: RunMetric, count: int) -> list[CaseEntry]:
    """Return the first few cases, to show while `entries` reads them all and logs the view."""
    vault.require("case.view")
    return list(islice(stored_cases(vault, run_metric), count))


def entries(vault: Vault, run_metric: RunMetric) -> list[CaseEntry]:
    vault.log.record("case.view", run=run_metric.run, figure=run_metric.figure.id, listed=True)
    return list(stored_cases(vault, run_metric))


def filter_cases(
    vault: Vault, run_metric: RunMetric, found: Sequence[CaseEntry], query: Query
) -> list[CaseEntry]:
    vault.require("case.view")
    return case_list.filter_cases(found, run_metric.metric, query, vault.evidence.mentioning)


def check(found: Sequence[CaseEntry], query: Query) -> None:
    """Refuse a query with an unknown tag, so that a typo does not look like an empty result."""
    tags = {VALUE, "case", "patient", *case_list.facets(found)}
    for asked, known in (({*query.where}, tags), ({query.order}, {*tags, *ORDERS})):
        if found and (unknown := asked - known):
            raise OverreadError(
                f"These cases have no {join_names(unknown)}.",
                remedy=f"Choose from: {join_names(known)}.",
            )


def open_case(vault: Vault, run_metric: RunMetric, entry: CaseEntry) -> CaseDetail:
    subjects = [subject.id for subject in entry.seen.subjects]
    vault.log.record(
        "case.view", run=run_metric.run, figure=run_metric.figure.id, subjects=subjects
    )
    return load_case_detail(vault, run_metric.run, entry)


def write_images(
    vault: Vault, run_metric: RunMetric, detail: CaseDetail, out: Path
) -> tuple[int, int]:
    """Write a case's images as one unencrypted PNG, and return its size.

    Single images are side by side, as they are. Otherwise each request's have a captioned row.
    """
    vault.require("case.view")
    load, pictured = partial(load_image, vault), [each for each in detail.showings if each.stacks]
    if detail.is_single_images:
        shown = [image for each in pictured if (image := load(each.images[0]))]
        sheet = contact_sheet.side_by_side(shown) if shown else None
    else:
        rows = [contact_sheet.contact_sheet(each.caption, each.stacks, load) for each in pictured]
        sheet = contact_sheet.one_above_another(rows, gap=24)
    if sheet is None:
        raise OverreadError(
            "This case has no image that is stored.", remedy="Run it again without --out."
        )
    subjects = [subject.id for subject in detail.entry.seen.subjects]
    vault.log.record("case.view", run=run_metric.run, subjects=subjects, written=True)
    write_png(Picture(sheet), out)
    return sheet.size


def stored_cases(vault: Vault, run_metric: RunMetric) -> Iterator[CaseEntry]:
    """Yield what a figure was made from, as far as it is still stored. Nothing is logged."""
    measured = vault.evidence.measured(
        run_metric.run, probe_of(run_metric.figure.id), run_metric.metric.measure
    )
    return case_list.cases_behind(measured, run_metric.figure, run_metric.metric)


def load_case_detail(vault: Vault, run: str, entry: CaseEntry) -> CaseDetail:
    exchanges = vault.evidence.exchanges(entry.exchanges)
    has_several = any(len(each.request.images) > 1 for each in exchanges)
    subjects = [vault.evidence.subject(run, subject.id) for subject in entry.seen.subjects]
    detail = case_detail(
        entry,
        exchanges,
        vault.evidence.rulings(run, entry.probe, entry.trial),
        subjects,
        prior_label(vault, run) if has_several else "",
    )
    if not (subjects[0] and detail.showings):
        return detail
    return replace(detail, drafts=drafts_of(vault, run, entry, exchanges, subjects[0].case))


def prior_label(vault: Vault, run: str) -> str:
    """Return the words by which the run's model was told that an image is a prior."""
    return (vault.runs.get(run).spec.plan.profile or NO_PROFILE).labels.prior
