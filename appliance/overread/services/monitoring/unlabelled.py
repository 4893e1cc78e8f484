"""Gets a period's rate of positive answers about the findings that it has no labels for.

No probe asks without a label. So these questions are put after the run, and only counts are kept.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial

from overread.analysis.monitoring.drift.answers import comparable
from overread.analysis.monitoring.drift.summary import Answers, DriftSummary, FindingAnswers
from overread.battery.answers.at_threshold import deployed_answer
from overread.battery.answers.closed import Answer, answer_in_draft
from overread.battery.drafts.trials import request_for, why_unfinished
from overread.battery.driver import drive
from overread.battery.probe import Ask, Setup
from overread.core.cohort import YES_NO, Item
from overread.core.messages import (
    CandidateHandle,
    JudgeHandle,
    Model,
    Reply,
    Request,
    Role,
)
from overread.core.progress import Progress, unwatched
from overread.core.run import Run
from overread.core.threshold import usable
from overread.ingest.images.edits import render_image
from overread.services.monitoring.drift import one_of_each_patient
from overread.stats.subgroups import SMALLEST_GROUP
from overread.vault.store import Vault
from overread_models.resident import release

MOST_PATIENTS = 200

_STAGES: dict[Role, str] = {
    "candidate": "Asking about unlabelled studies",
    "judge": "Reading those replies",
}


def with_unlabelled_answers(
    vault: Vault,
    run: Run,
    baseline: DriftSummary,
    period: DriftSummary,
    candidate: CandidateHandle,
    judge: JudgeHandle,
    progress: Progress = unwatched,
) -> DriftSummary:
    """Return the period's summary with the answers that it lacks, got as the baseline's were."""
    in_drafts = not (baseline.answers and "questions" in run.spec.abilities)
    known = baseline.answers_in_drafts if in_drafts else baseline.answers
    findings = [
        name
        for name, own in known.items()
        if name and own.total.patients >= SMALLEST_GROUP and not comparable(baseline, period, name)
    ]
    if not findings or period.patients < SMALLEST_GROUP:
        return period
    first = vault.runs.get(baseline.run)
    cohort = vault.cohorts.load_part(run.spec.cohort.name, vault.runs.subjects(run.id))
    abilities, picked = frozenset(run.spec.abilities), usable(first.stats.thresholds)
    setup = Setup(cohort, first.spec.plan, abilities, picked=picked)
    studies = [
        [Item("", case, name, baseline.questions[name], (), YES_NO, "") for name in findings]
        for case in one_of_each_patient(cohort.cases)[:MOST_PATIENTS]
    ]
    ask = partial(_in_a_draft if in_drafts else deployed_answer, setup=setup)

    replies: dict[Request, Reply] = {}
    try:
        _sweep(vault, studies, ask, replies, "candidate", candidate.load, progress)
    finally:
        release(candidate)
    _sweep(vault, studies, ask, replies, "judge", judge.load, progress)

    found = dict(period.answers_in_drafts if in_drafts else period.answers)
    for items in zip(*studies, strict=True):
        answers = (drive(ask(item), lambda step: [replies[r] for r in step]) for item in items)
        said = [each.said for each in answers if each and isinstance(each.said, str)]
        counts = Answers(patients=len(said), positive=said.count("yes"))
        found[items[0].finding] = FindingAnswers(unlabelled=counts)
    return period.replace(**{"answers_in_drafts" if in_drafts else "answers": found})


def _in_a_draft(item: Item, setup: Setup) -> Ask[Answer]:
    [draft] = yield [request_for(item.case, setup)]
    if why := why_unfinished(draft):
        return Answer(why, draft)
    return (yield from answer_in_draft(item, draft, setup.plan))


def _sweep(
    vault: Vault,
    studies: Sequence[Sequence[Item]],
    ask: Callable[[Item], Ask[Answer]],
    replies: dict[Request, Reply],
    role: Role,
    load: Callable[[], Model],
    progress: Progress,
) -> None:
    """Add one model's replies, with a call for each study. It is loaded only if it is needed."""
    wanted: dict[Request, None] = {}

    def respond(step: Sequence[Request]) -> list[Reply] | None:
        lacking = [request for request in step if request not in replies]
        wanted.update(dict.fromkeys(request for request in lacking if request.role == role))
        return None if lacking else [replies[request] for request in step]

    with ExitStack() as stack:
        model = cache(lambda: stack.enter_context(closing(load())))
        for done, items in enumerate(studies):
            progress(_STAGES[role], done, len(studies))
            wanted.clear()
            for item in items:
                drive(ask(item), respond)
            if requests := list(wanted):
                refs = {ref for request in requests for ref in request.images}
                images = {ref: render_image(ref, vault.cohorts.image) for ref in refs}
                replies.update(zip(requests, model().answer(requests, images), strict=True))
