"""A temporary site for the benchmark, in which real audits are timed."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from overread.controls.reader import TEXTURE
from overread.core.cohort import YES_NO
from overread.core.errors import ModelError, OverreadError
from overread.core.events import Event, Progressed, RunStarted
from overread.core.messages import (
    CandidateHandle,
    Images,
    Judgement,
    Model,
    ModelHandle,
    Reply,
    Request,
)
from overread.core.plan import Plan
from overread.core.profile import Profile
from overread.core.progress import Progress
from overread.ingest import sources
from overread.ingest.picking import RuleChoice
from overread.ingest.sheets.wording import read_wording
from overread.ingest.synthetic import write_cohort
from overread.judge.compact.compact_judge import RULES_ONLY
from overread.judge.tasks.registry import TASKS, ruling_if_empty
from overread.services.audit.pair_mining import Encoders
from overread.services.audit.preparing import Models
from overread.services.audit.running import run_audit
from overread.services.audit.spec import AuditSpec
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.services.models.workers import visible_gpus
from overread.vault import store
from overread_models.decoding.decode import Decoder

COHORT = "bench"
FINDINGS = (
    *("atelectasis", "cardiomegaly", "consolidation", "edema"),
    *("effusion", "nodule", "pneumothorax"),
)
_SIDE = 1024
_STATED = {"yes": "The film shows {}.", "no": "There is no {}."}


class Call(NamedTuple):
    replies: Mapping[Request, Reply]
    images: Images


@dataclass(slots=True)
class Timed:
    """The calls and times of one audit in this process. Neither time includes loading the model."""

    calls: list[Call] = field(default_factory=list)
    in_model: float = 0
    in_all: float = 0
    work: Counter[str] = field(default_factory=Counter)
    not_run: Mapping[str, str] = field(default_factory=dict)


class ScratchSite:
    """A temporary site. Its passphrase is random and never stored, which protects real images."""

    def __init__(self, folder: Path, models: Path) -> None:
        self._folder = folder
        self._passphrase = secrets.token_urlsafe()
        self.folders = Folders(folder / "site", models)
        self.vault, _ = store.create(self.folders.home, "bench", self._passphrase)

    def close(self) -> None:
        self.vault.close()

    def fill(self, films: Path | None, images: int) -> None:
        """Ingest the images, and give them made-up labels and reports.

        These only decide which requests are made. No figure is kept.
        """
        if films is None:
            write_cohort(films := self._folder / "drawn", images, side=_SIDE)
        files = list(dict.fromkeys(source.path for source in sources.find([films])))
        taken = 0
        while files and taken < images:
            now, files = files[: images - taken], files[images - taken :]
            taken = ingest(self.folders, self.vault, COHORT, now, rule=RuleChoice("all")).images
        if taken < images:
            raise OverreadError(
                f"There are {taken} usable images there, and the benchmark needs {images}.",
                remedy="Give a larger folder or a smaller --images, or leave out --films.",
            )
        wording = read_wording()
        for number, bare in enumerate(self.vault.cohorts.instances(COHORT)):
            labels = {name: YES_NO[(number + n) % 3 > 0] for n, name in enumerate(FINDINGS)}
            member = bare.revised(report=" ".join(_STATED[v].format(k) for k, v in labels.items()))
            self.vault.cohorts.save(COHORT, member, "image.add")
            items = [wording.item(member.case, *label) for label in labels.items()]
            self.vault.questions.replace(member, FINDINGS, items)
        self.vault.close()
        shutil.copytree(self.folders.home, self._folder / "unused")
        self.vault = store.unlock(self.folders.home, "bench", self._passphrase)

    def audit(self, candidate: CandidateHandle, plan: Plan, progress: Progress) -> Timed:
        """Time an audit. The model gets a new identity each time, so no stored reply is reused."""
        about = candidate.info.replace(identity=secrets.token_hex(32))
        timed, started = Timed(), 0.0
        timing = ModelHandle(about, lambda: _TimingModel(load(), timed))
        models = Models(timing, _NO_JUDGE, Encoders(candidate, TEXTURE))
        with ExitStack() as loaded:
            load = cache(lambda: loaded.enter_context(closing(candidate.load())))

            def listen(event: Event) -> None:
                nonlocal started
                if isinstance(event, Progressed):
                    progress(event.stage, event.done, event.total)
                elif isinstance(event, RunStarted):  # mining and loading are not timed
                    load()
                    started = time.perf_counter()

            spec = AuditSpec(cohort=COHORT, plan=plan)
            found = run_audit(self.folders, self.vault, spec, listen, models=models, estimate=False)
            model = load()
            assert isinstance(model, Decoder)
            timed.in_all, timed.work = time.perf_counter() - started, model.network.work
        timed.not_run = found.run.spec.not_assessed
        for call in timed.calls:
            for reply in call.replies.values():
                if reply.failed:
                    raise ModelError(
                        f"A request failed. {reply.text}", remedy="Fix that cause first."
                    )
        return timed

    def profile_file(self, profile: Profile) -> Path:
        """Write the one setting that the benchmark's profiles have."""
        path = self._folder / "profile.toml"
        path.write_text(f"format = 1\ndraft_tokens = {profile.draft_tokens}\n")
        return path

    def audit_process(self, flags: Sequence[str], requests: int) -> float:
        """Return the wall time of `overread audit`, on a copy of the site that has had no run."""
        home = shutil.copytree(self._folder / "unused", self._folder / secrets.token_hex(4))
        environment = {
            **os.environ,
            "OVERREAD_HOME": str(home),
            "OVERREAD_MODELS": str(self.folders.models),
            "OVERREAD_PASSPHRASE_FILE": "/dev/stdin",
            "CUDA_VISIBLE_DEVICES": "".join(visible_gpus()[:1]),
        }
        command = [sys.executable, "-P", "-m", "overread", "audit", "--cohort", COHORT, "--json"]
        started = time.perf_counter()
        done = subprocess.run(
            [*command, *flags],
            input=self._passphrase,
            env=environment,
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - started
        counts = {} if done.returncode else json.loads(done.stdout)["requests"]
        if (counts.get("computed"), counts.get("errors")) != (requests, 0):
            raise ModelError(
                f"The audit did not answer all {requests} requests. {done.stderr[-300:]}",
                remedy="Fix that cause first.",
            )
        return seconds


@dataclass(slots=True)
class _TimingModel:
    """Wraps a model, and records each call and the time that it takes."""

    model: Model
    timed: Timed

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        started = time.perf_counter()
        replies = self.model.answer(requests, images)
        self.timed.in_model += time.perf_counter() - started
        self.timed.calls.append(Call(dict(zip(requests, replies, strict=True)), images))
        return replies

    def close(self) -> None:
        """Do nothing: `ScratchSite.audit` closes the model."""


class _InstantJudge:
    """A stand-in judge that answers at once, so that every probe runs and judging takes no time."""

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        return [ruling_if_empty(r.want) for r in requests if isinstance(r.want, Judgement)]

    def close(self) -> None:
        """Do nothing, since there is nothing to free."""


_NO_JUDGE = ModelHandle(
    RULES_ONLY.info.replace(identity="no judge", abilities=tuple(TASKS)),
    _InstantJudge,
)
