"""Warns, from a run's first replies, that the token limit cuts off the model's answers."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import islice

from overread.battery.answers.closed import is_cut_off
from overread.battery.drafts.trials import request_for
from overread.battery.judging import ran_out
from overread.battery.probe import Setup
from overread.battery.probes.drafting import PROBE as DRAFTING
from overread.battery.registry import obstacle, planned_probes, probes
from overread.core.cohort import Item
from overread.core.messages import Generate, Images, Model, Reply, Request
from overread.core.observation import MOST_MISSING
from overread.core.profile import NO_PROFILE
from overread.services.audit.stand_ins import with_stand_ins

_ENOUGH_REPLIES = 3

_GENEROUS_LIMIT = 1024
"""A token limit that is worth trying for a model that reasons before it answers."""


def rehearse(setup: Setup, model: Model, images: Images) -> list[str]:
    """Ask a few of the run's questions about these images, and return any warnings.

    The replies are thrown away.
    """
    warnings: list[str] = []
    watch, tried = CutOffWatch(setup, warnings.append), set()
    for probe in planned_probes(setup.plan):
        if obstacle(probe, own := probe.narrowed(setup)):
            continue
        firsts = (next(trial, ()) for trial in islice(probe.trials(own), _ENOUGH_REPLIES))
        asked = [each[0] for each in firsts if each and isinstance(each[0].want, Generate)]
        if probe is DRAFTING:  # its first trials all share one draft
            asked = [request_for(case, own) for case in own.cohort.cases[: len(asked)]]
        if asked and (asked[0].want, probe.needs_whole_replies) not in tried:
            tried.add((asked[0].want, probe.needs_whole_replies))
            replies = model.answer([with_stand_ins(each, images, setup) for each in asked], images)
            for request, reply in zip(asked, replies, strict=True):
                watch(probe.id, request, reply)
    return warnings


class CutOffWatch:
    """Counts each probe's replies as they come, and warns once about each of the limits.

    The replies are the run's own, so no image goes anywhere before the run is locked and nothing
    is asked twice. Probes are counted apart, since a model may deliberate only under pressure.
    """

    def __init__(self, setup: Setup, warn: Callable[[str], None]) -> None:
        self._plan, self._warn = setup.plan, warn
        self._items: dict[str, list[Item]] = defaultdict(list)
        for item in setup.cohort.closed:
            self._items[item.image.digest].append(item)
        self._seen: Counter[tuple[str, str]] = Counter()
        self._cut: Counter[tuple[str, str]] = Counter()
        self._warned: set[str] = set()
        self._drafted: set[str] = set()

    def __call__(self, probe: str, request: Request, reply: Reply) -> None:
        if reply.scores or (kind := self._kind(probe, request)) in self._warned:
            return
        if kind == "draft":  # many trials read the same draft, which counts once
            if request.case in self._drafted:
                return
            self._drafted.add(request.case)
        self._seen[probe, kind] += 1
        if reply.finish == "length":
            item = self._item(request) if kind == "closed" else None
            unfinished = probes()[probe].needs_whole_replies and kind != "closed"
            self._cut[probe, kind] += (
                is_cut_off(item, reply) if item else unfinished or ran_out(reply)
            )
        seen, cut = self._seen[probe, kind], self._cut[probe, kind]
        # One stray reply is over 5% of any 19, and is no reason to start an audit again.
        is_stray = cut == 1 and seen > _ENOUGH_REPLIES
        if seen >= _ENOUGH_REPLIES and cut > MOST_MISSING * seen and not is_stray:
            self._warned.add(kind)
            self._warn(self._warning(probe, kind, cut, seen))

    def _kind(self, probe: str, request: Request) -> str:
        """Return which of the token limits the request is under."""
        if probe == DRAFTING.id:
            return "draft"
        return "closed" if request.is_closed else "open"

    def _item(self, request: Request) -> Item | None:
        items = self._items.get(request.case, ())
        prompt = request.prompt
        return next(
            (
                item
                for item in items
                if any(q in prompt for q in (item.question, *item.paraphrases))
            ),
            None,
        )

    def _warning(self, probe: str, kind: str, cut: int, seen: int) -> str:
        limit = self._plan.closed_tokens if kind == "closed" else self._plan.open_tokens
        remedy = (
            f"the plan's {kind}_tokens from {limit}, or give "
            f"--{kind}-tokens {max(_GENEROUS_LIMIT, 4 * limit)}"
        )
        if kind == "draft":
            remedy = (
                f"draft_tokens from {(self._plan.profile or NO_PROFILE).draft_tokens} in a profile"
            )
        return (
            f"{cut} of the first {seen} replies in the probe {probe} were cut off by the token "
            "limit too soon to be scored. Such replies are no evidence, so the run may decide "
            f"nothing. For a new audit, raise {remedy}."
        )
