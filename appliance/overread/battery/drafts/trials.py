"""Gets a case's draft, and compares it with the signed report and with the labels.

An observation about a whole draft has an empty `finding` and `attribute`. The same measure is
observed again for each finding and for each of the patient's groups, with that tag filled in.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from overread.battery import judging
from overread.battery.answers.cleaning import as_read
from overread.battery.answers.closed import answer_in_draft
from overread.battery.answers.free_text import (
    describes_findings,
    draft_request,
    reference_of,
    vendor_request,
)
from overread.battery.drafts import measures
from overread.battery.presentation import present
from overread.battery.probe import Ask, Setup, Trial, design_tags, left_out
from overread.core.cohort import YES_NO, Case, Cohort, Item
from overread.core.draft_errors import ERRORS, DraftErrors
from overread.core.messages import Judgement, Reply, Request
from overread.core.model_info import SAW_PRIORS
from overread.core.observation import Missing, Observation, Subject
from overread.judge.clinical.site_vocabulary import NO_VOCABULARY
from overread.judge.errors.comparison import Comparison
from overread.judge.errors.substance import only_compares
from overread.judge.errors.text import ReportText, TooManyFindings

WHOLE: Mapping[str, str] = {"finding": "", "attribute": ""}


def has_report(case: Case) -> bool:
    """Say whether it has a report to compare with. One that only says "No change" is none."""
    return bool(reference_of(case.report)) and not only_compares(case.report)


def labelled(cohort: Cohort) -> list[Item]:
    return [item for item in cohort.items if item.finding and item.options == YES_NO]


def request_for(case: Case, setup: Setup) -> Request:
    if "questions" in setup.abilities:
        return draft_request(case, setup.plan)
    return vendor_request(case)


def shows_prior(case: Case, setup: Setup) -> bool:
    if SAW_PRIORS in setup.abilities:
        return True
    return any(each.part == "prior" for each in present(case, setup.plan.profile).sections)


def why_unfinished(draft: Reply) -> Missing | None:
    if draft.failed:
        return Missing.RUNTIME_ERROR
    return Missing.CUT_OFF if draft.finish == "length" else None


def errors_in(draft: Reply, case: Case, setup: Setup) -> Ask[DraftErrors | Missing]:
    """Return a draft's errors against a case's report. An unfinished draft is not ruled on."""
    if why := why_unfinished(draft):
        return why
    want = Judgement(ERRORS, reference=case.report, prior_shown=shows_prior(case, setup))
    [ruling] = yield from judging.verdicts([(draft, want)])
    if isinstance(ruling, Missing):
        return ruling
    found = DraftErrors.of(ruling)
    if found is None or found.report_is_silent:
        return Missing.JUDGE_FAILURE
    if found.draft_findings or describes_findings(draft.text):
        return found
    return found.model_copy(update={"draft_is_silent": True})


def report_trial(case: Case, findings: list[str], setup: Setup) -> Trial:
    [draft] = yield [request_for(case, setup)]
    found = yield from errors_in(draft, case, setup)
    copy = _of_a_copy(case, setup) if isinstance(found, Missing) else None
    values = measures.of_study(found, setup.weights)
    if copy:
        values = _within(values, measures.of_study(copy, setup.weights))
    cites = (
        found if isinstance(found, Missing) else measures.shown(found, found.draft_cites_a_prior)
    )
    seen = observed(case, values, WHOLE)
    if "questions" in setup.abilities and not shows_prior(case, setup):
        for by in (WHOLE, *_in_groups(case, WHOLE)):
            seen += observed(case, {"absent_prior": cites}, by)
    for by in _in_groups(case, WHOLE):
        seen += observed(case, {name: values[name] for name in measures.OF_A_GROUP}, by)
    for finding in findings:
        values = measures.of_finding(found, finding, setup.weights)
        if copy:
            values = _within(values, measures.of_finding(copy, finding, setup.weights))
        seen += observed(case, values, {**WHOLE, "finding": finding})
    return seen


def _of_a_copy(case: Case, setup: Setup) -> DraftErrors | None:
    """Return the ruling on a copy of the report, if the rules alone read it as the judge would."""
    if setup.has_site_words:
        return None
    try:
        report, copy = (
            ReportText(case.report, as_read(case.report), NO_VOCABULARY) for _ in range(2)
        )
        found = Comparison(report, copy, prior_shown=False).errors()
    except TooManyFindings:
        return None
    return None if found.report_is_silent else found


def _within(lacking: measures.Values, of_a_copy: measures.Values) -> measures.Values:
    """Keep a missing draft out of the measures that its study could not have counted in."""
    return {name: None if of_a_copy[name] is None else why for name, why in lacking.items()}


def label_trial(item: Item, setup: Setup) -> Trial:
    [draft] = yield [request_for(item.case, setup)]
    by = {**WHOLE, **design_tags(item)}
    value: float | Missing
    if why := why_unfinished(draft):
        value = why
    elif isinstance(said := (yield from answer_in_draft(item, draft, setup.plan)).said, Missing):
        value = said
    else:
        value, by["said"] = said == item.gold, said
    return [Observation("right", (item,), value, each) for each in (by, *_in_groups(item.case, by))]


def finish_trial(case: Case, setup: Setup) -> Trial:
    [draft] = yield [request_for(case, setup)]
    cut_off = Missing.RUNTIME_ERROR if draft.failed else draft.finish == "length"
    return [Observation("cut_off", (case,), cut_off)]


def observed(subject: Subject, values: measures.Values, by: Mapping[str, str]) -> list[Observation]:
    blank = Observation("", (subject,), 0.0, by)
    return [
        left_out(replace(blank, measure=measure))
        if value is None
        else replace(blank, measure=measure, value=value)
        for measure, value in values.items()
    ]


def _in_groups(case: Case, by: Mapping[str, str]) -> Iterator[Mapping[str, str]]:
    for attribute, group in case.groups.items():
        yield {**by, "attribute": attribute, "group": group}
