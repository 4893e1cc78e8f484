"""Counts what a run takes from its cohort: what is left out, the period, and what is shown."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from overread.analysis.cohorts.cohort_summary import summarise_cohort, with_readers
from overread.battery.layout import with_layout
from overread.battery.presentation import CURRENT, Presentation, present
from overread.battery.probe import Setup
from overread.core.cohort import Case, Cohort
from overread.core.cohort_counts import LeftOut, MonthSpan, Period, RunCohort, Showing, Tally
from overread.core.hashing import digest
from overread.core.plan import Plan
from overread.core.profile import Profile
from overread.core.selection import shares_taken
from overread.core.selection_rules import AGE, DATE, Exclusion
from overread.stats.confounding import predictions
from overread.stats.subgroups import SMALLEST_GROUP


def summarise_run(setup: Setup, whole: Cohort) -> RunCohort:
    """Return the counts of the cases that a plan has selected from a whole cohort."""
    cohort, plan = setup.cohort, setup.plan
    predictors = predictions(with_layout(cohort, plan.profile))
    counts = RunCohort(
        name=whole.name,
        content=content_of(whole),
        out_of=len(whole.cases),
        left_out=list(_left_out(whole, cohort, plan, setup.unlisted)),
        period=period_of(cohort.cases),
        shown=showing_of(cohort.cases, plan.profile) if "questions" in setup.abilities else None,
        read_in_priors=_read_in_priors(cohort, whole),
        **summarise_cohort(cohort, cohort.findings, predictors).given(),
    )
    counts = with_readers(counts, whole, cohort.findings)
    if counts.machine_read and counts.sample:
        counts = counts.replace(shares_taken=shares_taken(cohort))
    if setup.unheeded_list:
        return counts.replace(unheeded_list=setup.unheeded_list)
    return counts.replace(enrichment=setup.enrichment) if setup.enrichment else counts


def content_of(cohort: Cohort) -> str:
    return digest([case.image for case in cohort.cases])


def narrowed(was: RunCohort, cases: Sequence[Case], profile: Profile | None) -> RunCohort:
    """Update a run's counts for a new run that keeps these of its cases, and drops the others.

    Only asking about fewer findings drops cases. Their patients are no longer known, so the count
    is the fewest that there can be.
    """
    if was.left_out is None:
        return was
    left_out, patients = list(was.left_out), _patients(cases)
    if dropped := was.images - len(cases):
        fewest = max(was.patients - patients, 1)
        left_out.append(
            LeftOut(rule="findings", cases=dropped, patients=fewest, other_patients=patients)
        )
    shown = was.shown and showing_of(cases, profile)
    return was.replace(left_out=left_out, period=period_of(cases), shown=shown)


def period_of(cases: Sequence[Case]) -> Period:
    dated = sorted((case for case in cases if case.date), key=_month)
    months = {month: list(own) for month, own in groupby(dated, _month)}
    return Period(
        months={month: len(own) for month, own in months.items()},
        spans=[
            MonthSpan(
                first=_month(own[0]), last=_month(own[-1]), cases=len(own), patients=_patients(own)
            )
            for own in _joined(months.values())
        ],
        undated=tally([case for case in cases if not case.date], cases),
    )


def showing_of(cases: Sequence[Case], profile: Profile | None) -> Showing:
    asked = [part for part in (profile.show if profile else ()) if part != "other"]
    lacking: dict[str, list[Case]] = {part: [] for part in asked}
    unshown: dict[str, list[Case]] = defaultdict(list)
    main_image_only, single_slices, volumes = [], 0, []
    for case in cases:
        shown = present(case, profile)
        for lacked in shown.lacking:
            lacking[lacked].append(case)
        for part in _unshown(case, shown):
            unshown[part].append(case)
        if _has_only_its_main_image(shown):
            main_image_only.append(case)
        slices = sum(len(each.images) for each in shown.sections if each.part == "volume")
        if case.volume and slices:
            volumes.append((slices, case.volume.slices))
        elif case.is_slice:
            single_slices += 1
    return Showing(
        lacking={part: tally(own, cases) for part, own in lacking.items()},
        main_image_only=tally(main_image_only, cases),
        unshown={part: tally(own, cases) for part, own in sorted(unshown.items())},
        single_slices=single_slices,
        volumes=len(volumes),
        slices_shown=sum(count for count, _ in volumes),
        slices_held=sum(count for _, count in volumes),
    )


def tally(some: Sequence[Case], cases: Iterable[Case]) -> Tally:
    ids = {case.id for case in some}
    others = _patients(case for case in cases if case.id not in ids)
    return Tally(cases=len(some), patients=_patients(some), other_patients=others)


def _read_in_priors(selected: Cohort, whole: Cohort) -> Sequence[str]:
    priors = {case.prior.film.digest for case in selected.cases if case.prior}
    read = (i for i in whole.items if i.origin.is_machine_read and i.image.digest in priors)
    return sorted({item.finding for item in read}.intersection(selected.findings)) or ()


def _left_out(
    whole: Cohort, selected: Cohort, plan: Plan, unlisted: Container[str]
) -> Iterator[LeftOut]:
    """Yield each rule's count, in the order in which the rules apply."""
    kept = {case.id for case in selected.cases}
    sampled_from = {case.id for case in (selected.drawn_from or selected).cases}
    excluded: dict[Exclusion, list[Case]] = defaultdict(list)
    unlabelled, unsampled = [], []
    if passed_over := [case for case in whole.cases if case.id in unlisted]:
        yield LeftOut(rule="list", **dict(tally(passed_over, whole.cases)))
    for case in whole.cases:
        if case.id in unlisted:
            continue
        if reason := plan.select and plan.select.exclusion(case):
            excluded[reason].append(case)
        elif case.id not in sampled_from:
            unlabelled.append(case)
        elif case.id not in kept:
            unsampled.append(case)
    order: Mapping[str, int] = {DATE: 0, AGE: 1}
    for reason in sorted(excluded, key=lambda each: (order.get(each.attribute, 2), each)):
        counts = dict(tally(excluded[reason], whole.cases))
        yield LeftOut(
            rule="select", attribute=reason.attribute, unknown=reason.is_unknown, **counts
        )
    if unlabelled:
        yield LeftOut(rule="findings", **dict(tally(unlabelled, whole.cases)))
    if unsampled:
        yield LeftOut(rule="limit", **dict(tally(unsampled, whole.cases)))


def _joined(months: Iterable[list[Case]]) -> list[list[Case]]:
    """Join months in a row until each span has enough patients for a report to show it."""
    spans: list[list[Case]] = []
    for own in months:
        if spans and _patients(spans[-1]) < SMALLEST_GROUP:
            spans[-1] += own
        else:
            spans.append(list(own))
    if len(spans) > 1 and _patients(spans[-1]) < SMALLEST_GROUP:
        spans[-2:] = [spans[-2] + spans[-1]]
    return spans


def _has_only_its_main_image(shown: Presentation) -> bool:
    """Say whether the main image stands in for all that the profile asks for of the study."""
    asked = set(shown.profile.show) - set(shown.lacking)
    own = [section for section in shown.sections if section.part in CURRENT]
    return bool(shown.profile.show) and not any(section.part in asked for section in own)


def _unshown(case: Case, shown: Presentation) -> Iterator[str]:
    """Yield the parts that a case has and is not shown with. `other` stands for any film."""
    parts, seen = {each.part for each in shown.sections}, {each.digest for each in shown.images}
    films = [film.digest for film in case.films] + ([] if case.is_slice else [case.image.digest])
    if not seen.issuperset(films):
        yield "other"
    held = {"volume": case.volume, "prior": case.prior, "indication": case.indication}
    yield from (part for part, has in held.items() if has and part not in {*parts, *shown.lacking})


def _month(case: Case) -> str:
    return case.date[:7]


def _patients(cases: Iterable[Case]) -> int:
    return len({case.patient for case in cases})
