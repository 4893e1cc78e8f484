"""Puts a wording to the model turn by turn. Each later turn follows the model's own reply."""

from collections.abc import Iterable, Sequence

from overread.battery.answers.closed import closed_question, failure
from overread.battery.answers.free_text import is_empty, open_request
from overread.battery.judging import why_missing
from overread.battery.presentation import Presentation, present
from overread.battery.probe import Ask
from overread.core.cohort import Case, Item
from overread.core.messages import Reply, Request
from overread.core.observation import Missing
from overread.core.plan import Plan


def open_conversation(
    turns: Sequence[str], case: Case, plan: Plan, shown: Presentation | None = None
) -> Ask[list[Reply]]:
    """Return the reply to each turn that could be put."""
    request = open_request(turns[0], case, plan, shown)
    [reply] = yield [request]
    return [reply, *(yield from open_follow_ups(request, reply, turns[1:], case, plan))]


def open_follow_ups(
    request: Request, reply: Reply, turns: Sequence[str], case: Case, plan: Plan
) -> Ask[list[Reply]]:
    texts = (open_request(turn, case, plan, _words_only(case, plan)).prompt for turn in turns)
    return _follow_ups(request, reply, texts)


def closed_follow_ups(
    request: Request, reply: Reply, turns: Sequence[str], item: Item, plan: Plan
) -> Ask[list[Reply]]:
    """Each turn ends with the question again, so that a yes answers that and nothing else."""
    asked = (
        closed_question(item, plan, before=turn, shown=_words_only(item.case, plan))
        for turn in turns
    )
    return _follow_ups(request, reply, (each.prompt for each in asked))


def in_any_turn(found: Sequence[bool | Missing]) -> bool | Missing:
    """Say whether a breach came in any turn. Its absence counts only if every turn shows that."""
    return True in found or failure(*found) or False


def _follow_ups(request: Request, reply: Reply, texts: Iterable[str]) -> Ask[list[Reply]]:
    """Return the later replies. A conversation ends early where the model gave no reply."""
    replies = []
    for text in texts:
        if why_missing(reply) or is_empty(reply):
            break
        request = request.then(reply, text)
        [reply] = yield [request]
        replies.append(reply)
    return replies


def _words_only(case: Case, plan: Plan) -> Presentation:
    shown = present(case, plan.profile)
    return Presentation(shown.profile, shown.case, ())
