"""How many requests a run will make, and about how long they will take."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from PIL.Image import Image

from overread.battery.answers.closed import INSTRUCTION, LETTERED_INSTRUCTION
from overread.battery.driver import drive
from overread.battery.probe import Setup, Trial
from overread.battery.registry import obstacle, planned_probes
from overread.core.cohort import YES_NO, ImageRef, Perturbation
from overread.core.messages import (
    CandidateHandle,
    Continuations,
    Generate,
    JudgeHandle,
    Judgement,
    Model,
    NextToken,
    OutputSpec,
    Reply,
    Request,
    Turn,
)
from overread.core.model_info import LocalModelInfo, ServerInfo, cluster_of
from overread.core.run import Forecast
from overread.ingest.images.edits import render_image
from overread.services.audit import pair_mining
from overread.services.audit.cut_offs import rehearse
from overread.services.audit.pair_mining import Encoders
from overread.vault.store import Vault

Work: TypeAlias = Counter[str]
"""Counts of `images` to encode, `short` replies and `tokens` to write at length."""

_TRIAL_TOKENS = 12


def estimate_cost(
    vault: Vault,
    setup: Setup,
    candidate: CandidateHandle,
    judge: JudgeHandle,
    encoders: Encoders,
    *,
    rehearsing: bool = False,
) -> Forecast:
    """Walk through the trials with made-up replies, then time the model. Nothing is stored.

    With `rehearsing`, a few real questions also show whether the model's replies finish.
    """
    info, identity = candidate.info, candidate.info.identity
    asked_before = any(run.spec.model.identity == identity for run in vault.runs.all())
    walk = _Walk(vault, identity if asked_before else None)
    if pair_mining.wants_mining(setup) and encoders.medical and encoders.general:
        lacking = pair_mining.unembedded(vault, encoders.medical, pair_mining.candidates(setup))
        walk.work["images"] += len(lacking)
    setup = replace(setup, pairs=setup.pairs or pair_mining.expected(vault, setup, encoders))
    walk.work["images"] += len(setup.pairs)  # one image of each is encoded out of turn
    for probe in planned_probes(setup.plan):
        if not obstacle(probe, own := probe.narrowed(setup)):
            for trial in probe.trials(own):
                walk.through(trial)

    judging = walk.judged * judge.info.seconds_each
    seconds: float | None = judging
    warnings: Sequence[str] = ()
    if walk.new and "questions" in setup.abilities:
        # The run's first image, which a model here then need not encode again. No image is sent
        # elsewhere before the run is locked.
        elsewhere = isinstance(info, ServerInfo) or cluster_of(info)
        view = (
            ImageRef("", Perturbation("drawing", seed=1))
            if elsewhere
            else setup.cohort.cases[0].image
        )
        with closing(candidate.load()) as model:
            pace = _pace(model, view, image := render_image(view, vault.cohorts.image), walk.work)
            if pace and rehearsing:
                warnings = rehearse(setup, model, view, {view: image})
        workers = max(len(info.workers), 1) if isinstance(info, LocalModelInfo) else 1
        work = sum(pace[kind] * n for kind, n in walk.work.items()) / workers if pace else None
        seconds = None if work is None else judging + work
    return Forecast(walk.requests, len(walk.new), seconds, warnings)


@dataclass(slots=True)
class _Walk:
    vault: Vault
    identity: str | None
    """The model's, if it may have stored replies."""
    requests: int = 0
    judged: int = 0
    new: set[int] = field(default_factory=set)
    views: set[ImageRef] = field(default_factory=set)
    work: Work = field(default_factory=Counter)

    def through(self, trial: Trial) -> None:
        fresh = len(self.new)

        def respond(requests: Sequence[Request]) -> list[Reply]:
            if len(self.new) > fresh:
                self.judged += sum(request.role == "judge" for request in requests)
            return list(map(self._reply, requests))

        drive(trial, respond)

    def _reply(self, request: Request) -> Reply:
        if isinstance(request.want, Judgement):
            return Reply("unreadable", (0.0,))
        self.requests += 1
        if found := self.identity and self.vault.exchanges.find(self.identity, request):
            return found.reply
        prompt = request.turns[0].text
        is_closed = prompt.startswith((INSTRUCTION, LETTERED_INSTRUCTION))
        if hash(request) not in self.new:
            self.new.add(hash(request))
            if request.image and request.image not in self.views:
                self.views.add(request.image)
                self.work["images"] += 1
            self.work["short"] += 1
            if isinstance(request.want, Generate) and not is_closed:
                self.work["tokens"] += request.want.max_tokens // 2
        match request.want:
            case NextToken(options) | Continuations(options):
                return Reply(scores=tuple(-float(place) for place in range(len(options))))
        return Reply("A" if prompt.startswith(LETTERED_INSTRUCTION) else "yes")


def _pace(model: Model, view: ImageRef, image: Image, work: Work) -> dict[str, float] | None:
    """The seconds for each kind of work that there is. The replies are thrown away."""
    images = {view: image}

    def timed(want: OutputSpec, prompts: Sequence[str]) -> tuple[float, Sequence[Reply]]:
        started = time.perf_counter()
        replies = model.answer(
            [Request((Turn("user", p),), want).with_image(view) for p in prompts], images
        )
        return time.perf_counter() - started, replies

    closed = [f"{INSTRUCTION}\n{n} ribs: is that how many this image shows?" for n in range(9)]
    first, replies = timed(NextToken(YES_NO), closed[:1])
    if replies[0].failed:
        return None
    more, _ = timed(NextToken(YES_NO), closed[1:])
    essays = [f"Write {n} pages on this image." for n in range(2, 6)]
    long = timed(Generate(_TRIAL_TOKENS), essays)[0] if "tokens" in work else 0
    short = more / len(closed[1:])
    return {"images": first, "short": short, "tokens": max(long / 4 - short, 0) / _TRIAL_TOKENS}
