"""Lists where a clinician and the judge differ, overrides the judge, and rescores the run."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial

from pydantic import Field

from overread.analysis.results import Results
from overread.analysis.review.strata import base_of
from overread.core.choices import JudgeChoice
from overread.core.errors import OverreadError, VaultError
from overread.core.events import Listener, Notice, ignore_events
from overread.core.hashing import digest
from overread.core.messages import (
    UNCLEAR,
    Images,
    JudgeHandle,
    Judgement,
    Model,
    ModelHandle,
    Reply,
    Request,
)
from overread.core.model_info import AppliedOverrides
from overread.core.progress import unwatched
from overread.core.records import Record
from overread.core.review import LABEL, Override
from overread.judge.tasks.registry import REVIEW_TASKS, as_answer
from overread.judge.tasks.task import cannot_tell
from overread.services.audit.locking import is_outdated
from overread.services.audit.preparing import Models, load_judge_of_run
from overread.services.audit.rescoring import absent_model, models_for
from overread.services.audit.running import run_audit
from overread.services.audit.spec import AuditSpec
from overread.services.folders import Folders
from overread.services.review.grading import checked_answer, checked_reason, item_of
from overread.services.review.sampling import reviewed_run
from overread.vault.store import Vault


class Disputed(Record):
    """A reply that the judge and a reviewer answered differently. `cases` counts its uses."""

    id: int
    task: str
    ask: str
    shown: tuple[tuple[str, str], ...] = Field(repr=False)
    judge: str
    reviewer: str
    cases: int


def disagreements(vault: Vault, run: str | None, reviewer: str | None = None) -> list[Disputed]:
    """Return the replies that a reviewer, by default the user, graded unlike the judge.

    That reveals the judge's verdict on all that they graded, so those grades become final.
    """
    vault.require("review.unblind")
    reviewer = reviewer or vault.user
    answers = vault.reviews.answers(reviewer)
    drawn = vault.reviews.drawn(run := reviewed_run(vault, run).id)
    graded = [
        each
        for each in drawn
        if (answer := answers.get(each.exchange))
        and answer != cannot_tell(vault.reviews.judged(each.exchange).want)
    ]
    if not graded:  # finding no disagreement would read as agreement
        raise VaultError(
            f"{reviewer} has given no answer to any reply of run {run}.",
            remedy="Grade some first. A clinician who graded offline has the name on their page.",
        )
    vault.reviews.unblind([reviewer, vault.user], [each.exchange for each in graded])
    lines = []
    for each in graded:
        judged, answer = vault.reviews.judged(each.exchange), answers[each.exchange] or ""
        said = as_answer(judged.want, judged.verdict)
        if said != UNCLEAR and not REVIEW_TASKS[each.task].scale.agree(answer, said):
            item = item_of(vault, each)
            lines.append(
                Disputed(
                    id=item.id,
                    task=item.task,
                    ask=item.ask,
                    shown=item.shown,
                    judge=said,
                    reviewer=answer,
                    cases=each.uses,
                )
            )
    return lines


def override(vault: Vault, run: str | None, item: int, answer: str, reason: str) -> None:
    """Override the verdict whose exchange id is `item`, for the runs that `apply` makes.

    The judge's own verdict stays stored, as do earlier overrides. To undo one, override it with the
    original.
    """
    vault.require("review.override")
    reason = checked_reason(reason, "An override")
    base, _ = base_of(found := vault.runs.get(run))
    if (judged := vault.reviews.judged(item)).want.task == LABEL:
        raise OverreadError(
            f"Item {item} is a label that was read from a report, so it takes no override.",
            remedy="Its grade already corrects the figures. `overread review correct` changes a "
            "case's label for good.",
        )
    if judged.judge != base:
        judged = vault.reviews.under(base, item)
    if judged.judge != base or judged.verdict.failed:
        raise VaultError(
            f"Reply {item} has no verdict from the judge of run {found.id}.",
            remedy="Name the run that it was judged in.",
        )
    answer = checked_answer(vault, judged.id, answer)
    vault.reviews.override(judged.id, as_answer(judged.want, judged.verdict), answer, reason)


def override_all(
    vault: Vault, run: str | None, items: Sequence[int], answer: str, reason: str
) -> list[Override]:
    """Override all the items or none, and return these overrides as `history` would."""
    with vault.database.transaction():
        for item in items:
            override(vault, run, item, answer, reason)
        made = vault.reviews.overrides(base_of(vault.runs.get(run))[0])
    return made[len(made) - len(items) :]


def history(vault: Vault, run: str | None) -> list[Override]:
    """Return every override of the run's judge. The view is logged."""
    found = vault.runs.get(run)
    made = vault.reviews.overrides(base_of(found)[0])
    vault.log.record("case.view", run=found.id, overrides=len(made))
    if vault.may("review.unblind"):
        vault.reviews.unblind([vault.user], [each.exchange for each in made])
    return made


def apply(
    folders: Folders, vault: Vault, run: str | None, listener: Listener = ignore_events
) -> Results:
    """Score a run's replies again as a new run, with the corrected labels and the overrides.

    With both, that makes two runs, since a run with overrides has the review of the one before.
    The judge is loaded only if there is a question that it has not been asked.
    """
    vault.require("run.start")
    found = reviewed_run(vault, run)
    vault.erasures.require_whole(found.id)
    base, used = found.spec.judge.identity, set(vault.reviews.in_run(found.id))
    made = vault.reviews.overrides(base)
    is_overridden = any(each.exchange in used for each in made)
    if vault.label_corrections.since(found.id):
        spec = AuditSpec(rescore=found.id, plan=found.spec.plan, relabel=True)
        models = models_for(folders, found, JudgeChoice(), unwatched)
        amended = run_audit(folders, vault, spec, listener, models=models)
        found, base = amended.run, amended.run.spec.judge.identity
        made, used = vault.reviews.overrides(base), set(vault.reviews.in_run(found.id))
        if not any(each.exchange in used for each in made):
            if is_overridden:
                lost = f"The judge has changed, so run {found.id} has none of the overrides."
                listener(Notice(text=lost, is_warning=True))
            return amended
    elif not is_overridden:
        raise VaultError(
            f"No verdict in run {found.id} has been overridden, and no label corrected since.",
            remedy="`overread review override` and `overread review correct` do that.",
        )
    latest_answers = {each.exchange: each.answer for each in made}
    model = absent_model(found)
    judge = cache(partial(load_judge_of_run, folders, found, JudgeChoice(), model, unwatched))
    # After an upgrade, the judge as it is now rules on all that is not overridden.
    ruling = judge().info if is_outdated(found) else found.spec.judge
    decisive = [base, [(each.id, each.exchange, each.answer) for each in made]]
    info = ruling.replace(
        identity=digest(decisive if ruling.identity == base else [*decisive, ruling.identity]),
        base=base,
        overrides=AppliedOverrides(
            run=found.id, through=made[-1].id, count=len(used & set(latest_answers))
        ),
    )
    load = partial(_Overridden, vault, base, latest_answers, ruling.identity, judge)
    overridden = ModelHandle(info, load)
    spec = AuditSpec(rescore=found.id, plan=found.spec.plan)
    return run_audit(folders, vault, spec, listener, models=Models(model, overridden))


class _Overridden:
    """A judge that answers from overrides and stored rulings before it asks the real judge."""

    def __init__(
        self,
        vault: Vault,
        base: str,
        answers: Mapping[int, str],
        identity: str,
        judge: Callable[[], JudgeHandle],
    ) -> None:
        """`answers` override rulings of the judge `base`. `identity` is that of the real judge."""
        self._vault, self._base, self._answers = vault, base, answers
        self._identity, self._find_judge = identity, judge

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        replies = {request: found for request in requests if (found := self._known(request))}
        if new := [request for request in requests if request not in replies]:
            replies |= zip(new, self._judge.answer(new, images), strict=True)
        return [replies[request] for request in requests]

    def close(self) -> None:
        if judge := self.__dict__.pop("_judge", None):
            judge.close()

    def _known(self, request: Request) -> Reply | None:
        first = self._vault.exchanges.find(self._base, request)
        if first and first.id in self._answers and isinstance(request.want, Judgement):
            scale = REVIEW_TASKS[request.want.task].scale
            return scale.amended(first.reply, self._answers[first.id], request.want.reference)
        stored = self._vault.exchanges.find(self._identity, request)
        return stored.reply if stored else None

    @cached_property
    def _judge(self) -> Model:
        if (judge := self._find_judge()).info.identity != self._identity:
            raise OverreadError(
                "An override raises a new question, and the judge has changed since that run.",
                remedy="Run the audit again, and review its judge.",
            )
        return judge.load()
