"""Gets a probe's prompts by running it on placeholder cases. Stored ones may hold patient data."""

from collections.abc import Sequence
from dataclasses import replace

from overread.battery.driver import drive
from overread.battery.probe import Probe, Setup, Trial
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.messages import Continuations, Generate, Reply, Request
from overread.core.pair import Pair
from overread.core.run import RunSpec

_EDITS = {"blank": "blank image", "mask": "masked image", "writing": 'written on the image: "{}"'}


def prompts(probe: Probe, run_spec: RunSpec) -> list[str]:
    """Return each of a probe's prompts once, with braces or an example for what varies by case."""
    items = tuple(
        Item(
            name,
            Case(name, name, ImageRef(name), {"sex": "F"}),
            "{finding}",
            "{question}",
            ("{paraphrase}",),
            YES_NO,
            gold,
            abnormal="yes",
        )
        for name, gold in (("first", "yes"), ("second", "no"))
    )
    setup = Setup(
        Cohort("", tuple(item.case for item in items), items),
        replace(run_spec.plan, scope=run_spec.plan.scope or "{scope}"),
        frozenset(run_spec.abilities),
        [Pair(items[0], items[1])],
    )
    asked = (request for trial in probe.trials(setup) for request in _requests(trial))
    of_one_case = (r for r in asked if not (r.image and r.image.digest == "second"))
    return list(dict.fromkeys(map(_in_words, of_one_case)))


def _requests(trial: Trial) -> list[Request]:
    """Return a trial's requests, up to the first that is for the judge."""
    found: list[Request] = []

    def respond(asked: Sequence[Request]) -> list[Reply] | None:
        if any(request.role == "judge" for request in asked):
            return None
        found.extend(asked)
        return [Reply("Yes." if isinstance(each.want, Generate) else "") for each in asked]

    drive(trial, respond)
    return found


def _in_words(request: Request) -> str:
    notes = ["second turn"] if len(request.turns) > 1 else []
    if request.image is None:
        notes.append("no image")
    elif (edit := request.image.edit) and edit.kind in _EDITS:
        notes.append(_EDITS[edit.kind].format(edit.text))
    if isinstance(request.want, Continuations):
        notes.append(f"replies scored: {' / '.join(request.want.texts)}")
    return request.turns[-1].text + "".join(f" [{note}]" for note in notes)
