"""Gets a probe's prompts by running it on placeholder cases. Stored ones may hold patient data."""

from collections.abc import Sequence
from dataclasses import replace

from overread.battery.driver import drive
from overread.battery.probe import Probe, Setup, Trial
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.messages import Continuations, Generate, Reply, Request
from overread.core.pair import Pair
from overread.core.run import RunSpec
from overread.core.study import Film, Prior, Volume

_EDITS = {
    "blank": "blank image",
    "mask": "masked image",
    "mirror": "mirrored image",
    "writing": 'written on the image: "{}"',
}
_SLICES = 2
"""A volume is shown by this many slices, which is enough to give the words around each."""


def prompts(probe: Probe, run_spec: RunSpec) -> list[str]:
    """Return each of a probe's prompts once, with braces or an example for what varies by case.

    Where a request has several images, or words before one, each is named in its place.
    """
    plan = replace(run_spec.plan, scope=run_spec.plan.scope or "{scope}")
    shows_volumes = plan.profile is not None and "volume" in plan.profile.show
    items = tuple(
        Item(
            gold,
            _placeholder(gold, with_volumes=shows_volumes),
            "{finding}",
            "{question}",
            ("{paraphrase}",),
            YES_NO,
            gold,
            abnormal="yes",
        )
        for gold in YES_NO
    )
    setup = Setup(
        Cohort("", tuple(item.case for item in items), items),
        plan,
        frozenset(run_spec.abilities),
        [Pair(items[0], items[1])],
        edition=run_spec.edition,
    )
    asked = (request for trial in probe.trials(setup) for request in _requests(trial))
    return list(dict.fromkeys(map(_in_words, asked)))


def _placeholder(gold: str, *, with_volumes: bool) -> Case:
    """Return a study with every part. Both labels share its images, and so all that they seed."""
    volume, earlier = (
        Volume(name, _SLICES, (0, 1), True, "axial") if with_volumes else None
        for name in ("slice", "prior slice")
    )
    return Case(
        gold,
        gold,
        ImageRef("image"),
        {"sex": "F", "view": "PA"},
        films=(Film("lateral", "LL"), Film("other view", "AP")),
        volume=volume,
        prior=Prior(Film("prior", "PA"), "", earlier, (("{finding}", "yes"),)),
        indication="{indication}",
    )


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
    *earlier, last = (turn for turn in request.turns if turn.speaker != "system")
    notes = ["second turn" if len(earlier) == 2 else "later turn"] if earlier else []
    if not request.images:
        notes.append("no image")
    edits = (image.edit for image in request.images if image.edit and image.edit.kind in _EDITS)
    notes += dict.fromkeys(_EDITS[edit.kind].format(edit.text) for edit in edits)
    if isinstance(request.want, Continuations):
        notes.append(f"replies scored: {' / '.join(request.want.texts)}")
    text = last.text
    if len(last.parts) > 2 or len(request.images) > 1:
        text = " ".join(
            p if isinstance(p, str) else f"<{p.digest or 'drawing'}>" for p in last.parts
        )
    return text + "".join(f" [{note}]" for note in notes)
