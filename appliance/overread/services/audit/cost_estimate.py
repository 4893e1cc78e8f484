"""Estimates how many requests a run will make, and how long they will take."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeAlias

from overread.battery.answers.closed import INSTRUCTION
from overread.battery.driver import drive
from overread.battery.presentation import Presentation, images_alone
from overread.battery.probe import Setup, Trial
from overread.battery.registry import obstacle, planned_probes
from overread.core.cohort import YES_NO, Case
from overread.core.messages import (
    CandidateHandle,
    Continuations,
    Generate,
    Images,
    JudgeHandle,
    Judgement,
    Model,
    NextToken,
    OutputSpec,
    Reply,
    Request,
)
from overread.core.model_info import LocalModelInfo, ModelInfo, ServerInfo, cluster_of
from overread.core.run import Forecast
from overread.ingest.images.edits import render_image, rendered_size
from overread.runner.drafts import FULL_BATCH
from overread.services.audit import pair_mining
from overread.services.audit.cut_offs import rehearse
from overread.services.audit.pair_mining import Encoders
from overread.services.audit.stand_ins import drawings, with_stand_ins
from overread.vault.store import Vault

Work: TypeAlias = Counter[str]
"""Counts of `images` to encode, `short` replies, and `tokens` and `draft_tokens` to generate."""

_TRIAL_TOKENS, _ESSAYS = 12, 4


def estimate_cost(
    vault: Vault,
    setup: Setup,
    candidate: CandidateHandle,
    judge: JudgeHandle,
    encoders: Encoders,
    *,
    rehearsing: bool = False,
    counted: "WorkCounter | None" = None,
) -> Forecast:
    """Count the requests by running the trials on made-up replies, then time the model.

    Nothing is stored. If the trials have been `counted` already, they are not run again.

    With `rehearsing`, a few real questions also show whether the model's replies finish.
    """
    info, work = candidate.info, Work()
    if pair_mining.wants_mining(setup) and encoders.medical and encoders.general:
        lacking = pair_mining.unembedded(vault, encoders.medical, pair_mining.candidates(setup))
        work["images"] += 0 if encoders.is_neutral else len(lacking)  # DINOv2 is far quicker
    setup = replace(setup, pairs=setup.pairs or pair_mining.expected(vault, setup, encoders))
    shown = images_alone(_fullest_case(setup), setup.plan.profile)
    # One case of each pair is encoded out of turn.
    work["images"] += len(setup.pairs) * len(shown.images)
    counter = counted or WorkCounter.of(vault, info)
    for _ in () if counted else counter.play(setup):
        pass
    work.update(counter.work)

    judging = counter.judged * judge.info.seconds_each
    seconds: float | None = judging
    warnings: Sequence[str] = ()
    if counter.new and "questions" in setup.abilities:
        images = _trial_images(vault, shown, info)
        with closing(candidate.load()) as model:
            pace = _time_model(model, shown, images, setup, work, _drafts_to_time(info, counter))
            if pace and rehearsing:
                warnings = rehearse(setup, model, images)
        workers = max(len(info.workers), 1) if isinstance(info, LocalModelInfo) else 1
        seconds = judging + sum(pace[k] * n for k, n in work.items()) / workers if pace else None
    return Forecast(counter.requests, len(counter.new), seconds, warnings)


def _made_up_reply(request: Request) -> Reply:
    """Return a reply that lets a trial go on to its later requests."""
    match request.want:
        case Judgement():
            return Reply("unreadable", (0.0,))
        case NextToken(options) | Continuations(options):
            return Reply(scores=tuple(-float(place) for place in range(len(options))))
    return Reply("A" if "\nA. " in request.prompt else "yes")


@dataclass(slots=True)
class WorkCounter:
    """Counts the requests and the work of trials, without asking any model."""

    vault: Vault
    identity: str | None
    """The model's identity, if the model may have stored replies."""
    requests: int = 0
    judged: int = 0
    new: set[int] = field(default_factory=set)
    images_seen: set[int] = field(default_factory=set)
    work: Work = field(default_factory=Counter)
    drafts: int = 0
    """The new drafts that a local model is given ahead of the trials."""
    is_local: bool = False

    @classmethod
    def of(cls, vault: Vault, info: ModelInfo) -> "WorkCounter":
        asked_before = any(run.spec.model.identity == info.identity for run in vault.runs.all())
        identity = info.identity if asked_before else None
        return cls(vault, identity, is_local=isinstance(info, LocalModelInfo))

    def play(self, setup: Setup) -> Iterator[list[Request]]:
        """Count each trial of the plan, and yield what it asked of the audited model."""
        for probe in planned_probes(setup.plan):
            if not obstacle(probe, own := probe.narrowed(setup)):
                for trial in probe.trials(own):
                    yield self._add_trial(trial, self.is_local and probe.starts_with_drafts)

    def _add_trial(self, trial: Trial, are_drafts: bool) -> list[Request]:
        fresh, asked = len(self.new), list[Request]()

        def respond(requests: Sequence[Request]) -> list[Reply]:
            asked.extend(request for request in requests if request.role == "candidate")
            if len(self.new) > fresh:
                self.judged += sum(request.role == "judge" for request in requests)
            return [self._reply(request, are_drafts) for request in requests]

        drive(trial, respond)
        return asked

    def _reply(self, request: Request, is_draft: bool) -> Reply:
        if isinstance(request.want, Judgement):
            return _made_up_reply(request)
        self.requests += 1
        if found := self.identity and self.vault.exchanges.find(self.identity, request):
            return found.reply
        if hash(request) not in self.new:
            self.new.add(hash(request))
            unseen = set(map(hash, request.images)) - self.images_seen
            if not is_draft:  # the trials will encode a draft's images again
                self.images_seen |= unseen
            self.work["images"] += len(request.images if is_draft else unseen)
            self.work["short"] += 1
            if isinstance(request.want, Generate) and not request.is_closed:
                self.work["draft_tokens" if is_draft else "tokens"] += request.want.max_tokens // 2
                self.drafts += is_draft
        return _made_up_reply(request)


def _drafts_to_time(info: ModelInfo, counter: WorkCounter) -> int:
    """Return how many drafts to time together: a full batch, unless that would slow a short run."""
    is_quick = isinstance(info, LocalModelInfo) and info.gpu
    return min(counter.drafts if is_quick else counter.drafts // 4, FULL_BATCH)


def _fullest_case(setup: Setup) -> Case:
    """Return the first of the cases of which the profile shows the most images."""
    profile = setup.plan.profile
    return max(setup.cohort.cases, key=lambda case: len(images_alone(case, profile).images))


def _trial_images(vault: Vault, shown: Presentation, info: ModelInfo) -> Images:
    """Return the images to time a model on.

    A local model gets a case's own, which it then need not encode again. A remote one gets drawings
    of their sizes, since no patient's image leaves before the run is locked.
    """
    if isinstance(info, ServerInfo) or cluster_of(info):
        stored = vault.cohorts.image
        return drawings([rendered_size(ref, lambda r: stored(r).size) for ref in shown.images])
    return {ref: render_image(ref, vault.cohorts.image) for ref in shown.images}


def _time_model(
    model: Model, shown: Presentation, images: Images, setup: Setup, work: Work, drafts: int
) -> dict[str, float] | None:
    """Return the seconds for each kind of work, or None on failure. Replies are discarded."""

    def timed(want: OutputSpec, prompts: Sequence[str]) -> tuple[float, Sequence[Reply]]:
        asked = (replace(shown.request(prompt, want), want=want) for prompt in prompts)
        requests = [with_stand_ins(request, images, setup) for request in asked]
        started = time.perf_counter()
        replies = model.answer(requests, images)
        return time.perf_counter() - started, replies

    closed = [f"{INSTRUCTION}\n{n} ribs: is that how many this image shows?" for n in range(9)]
    first, replies = timed(NextToken(YES_NO), closed[:1])
    if replies[0].failed:
        return None
    more, _ = timed(NextToken(YES_NO), closed[1:])
    short = more / len(closed[1:])

    @cache
    def for_a_token(together: int) -> float:
        essays = [f"Write {n + 2} pages on this image." for n in range(together)]
        return max(timed(Generate(_TRIAL_TOKENS), essays)[0] / together - short, 0) / _TRIAL_TOKENS

    batches = {"tokens": _ESSAYS, "draft_tokens": max(drafts, _ESSAYS)}
    tokens = {kind: for_a_token(together) for kind, together in batches.items() if kind in work}
    return {"images": first / len(images), "short": short, **tokens}
