"""Exchanges JSON with a site's own grading tool: blinded items go out, and grades come back."""

from collections.abc import Collection, Sequence
from pathlib import Path

from overread.analysis.cases.transcript import transcript
from overread.core.documents import parse_json
from overread.core.errors import OverreadError, VaultError
from overread.core.names import checked_name
from overread.core.records import Record
from overread.core.review import ItemToGrade
from overread.judge.tasks.registry import REVIEW_TASKS, answers_to
from overread.judge.tasks.task import cannot_tell
from overread.services.review import grading, sampling
from overread.services.review.marking import sides_of
from overread.vault.reviews import Drawn
from overread.vault.store import Vault

_LARGEST = 8 * 2**20
_SHAPE = 'Give one JSON object of ids and answers, such as {"412": "yes", "97": "no"}.'


class Submitted(Record):
    """The grades in one file, of which `new` were not stored already."""

    run: str
    reviewer: str
    graded: int
    new: int


def items(
    vault: Vault, run: str | None, reviewer: str | None = None, tasks: Collection[str] = ()
) -> list[ItemToGrade]:
    """Return the replies of the sample that nobody, or else that reviewer, has yet graded."""
    vault.require("review.view")
    found = sampling.reviewed_run(vault, run)
    if tasks or not found.finished or sampling.tasks_of(found) or vault.reviews.uses(found.id):
        sampling.ensure_drawn(vault, found.id, tasks)
    left = sampling.without(vault, found.id, vault.reviews.graded(reviewer), tasks)
    vault.log.record("review.view", run=found.id, replies=len(left))
    return [_item(vault, each) for each in left]


def submit(
    vault: Vault, path: Path, run: str | None = None, reviewer: str | None = None
) -> Submitted:
    """Store a file's grades, all or none. An answer of null leaves its reply ungraded."""
    vault.require("review.grade")
    reviewer, given = checked_name(reviewer or vault.user, "reviewer"), _read(path)
    named = sampling.reviewed_run(vault, run).id if run else vault.reviews.last_drawn_in(given)
    sample = {each.exchange for each in vault.reviews.drawn(named or "")}
    new = 0
    with vault.database.transaction():
        known = vault.reviews.answers(reviewer)
        for item, typed in given.items():
            if item not in sample and (run or not vault.reviews.last_drawn_in([item])):
                where = f"the sample of run {named}" if run else "any sample"
                raise VaultError(
                    f"Reply {item} is not in {where}. Nothing was stored.",
                    remedy="Use the ids that `overread review items` gives for the run.",
                )
            text = str(typed) if type(typed) in (str, int) else ""
            answer = grading.checked_answer(
                vault, item, text, or_cannot_tell=True, outcome=" Nothing was stored."
            )
            if known.get(item) == answer:
                continue
            if not vault.reviews.grade(reviewer, item, answer):
                raise VaultError(
                    f"{reviewer} has seen the judge's verdict on reply {item}. Nothing was stored.",
                    remedy="Only blind grades count. Leave it out, or have someone else grade it.",
                )
            new += 1
    return Submitted(
        run=named or vault.runs.get(run).id, reviewer=reviewer, graded=len(given), new=new
    )


def _item(vault: Vault, drawn: Drawn) -> ItemToGrade:
    judged = vault.reviews.judged(drawn.exchange)
    want = judged.want
    turns = transcript(vault.reviews.asked(drawn.shown).turns) if drawn.shown else []
    return ItemToGrade(
        id=drawn.exchange,
        task=want.task,
        question=want.question or (turns[-1].text if turns else ""),
        reply=judged.reply,
        reference=want.reference,
        answers=list(answers_to(want)),
        ask=REVIEW_TASKS[want.task].question,
        meanings=answers_to(want),
        cannot_tell=cannot_tell(want),
        marks=vault.reviews.marks(drawn.exchange),
        sides=sides_of(vault, judged),
    )


def _read(path: Path) -> dict[int, object]:
    with path.open("rb") as stream:
        content = stream.read(_LARGEST + 1)
    if len(content) > _LARGEST:
        raise OverreadError(f"{path} is over 8 MB.", remedy="Check that it is the right file.")
    try:
        pairs = parse_json(content, str(path), object_pairs_hook=tuple)
    except ValueError:
        raise OverreadError(f"{path} is not JSON. Nothing was stored.", remedy=_SHAPE) from None
    if not isinstance(pairs, tuple):
        raise OverreadError(f"{path} is not a JSON object. Nothing was stored.", remedy=_SHAPE)
    return _by_id(pairs)


def _by_id(pairs: Sequence[tuple[str, object]]) -> dict[int, object]:
    given: dict[int, object] = {}
    for place, (name, answer) in enumerate(pairs, 1):
        if not (name.strip().isdecimal() and len(name) < 19):
            raise OverreadError(f"Key {place} is not an id. Nothing was stored.", remedy=_SHAPE)
        if answer is not None and given.setdefault(int(name), answer) != answer:
            raise OverreadError(
                f"Reply {int(name)} has two different answers. Nothing was stored.",
                remedy="Keep the one that is meant.",
            )
    return given
