"""Runs the benchmark: the same requests through overread and through each baseline."""

import gc
import os
import statistics
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from overread.core.choices import JudgeChoice, ModelChoice
from overread.core.errors import ModelError, join_names
from overread.core.files import scratch_folder
from overread.core.messages import CandidateHandle, Generate, ModelHandle
from overread.core.model_info import LocalModelInfo, ServerInfo
from overread.core.plan import Plan
from overread.core.profile import Profile
from overread.core.progress import Progress, unwatched
from overread.services.bench import baseline_runs
from overread.services.bench.baseline_runs import Baseline
from overread.services.bench.records import (
    BaselineResult,
    BenchmarkResult,
    Machine,
    Range,
    Roofline,
    TimedModel,
    WorkResult,
)
from overread.services.bench.scratch_site import ScratchSite, Timed
from overread.services.folders import Folders
from overread.services.models import model_store, workers
from overread.services.models.candidate import load_candidate
from overread.services.models.judges import choose_judge
from overread_models import artifact, loading, parity, resident
from overread_models.server import address
from overread_models.weights import Weights, require_torch

WORKS = {
    "closed": Plan(probes=("reliance",), limit=16),
    "battery": Plan(limit=4),
    "drafts": Plan(probes=("drafting",), limit=16, profile=Profile(draft_tokens=256)),
}
"""The plan of each kind of work, with its usual number of images."""

CACHED_PREFIX, ONE_BATCH = "cached prefix, one batch a film", "generate, one batch"
FAIR_PEERS = {"closed": CACHED_PREFIX, "drafts": ONE_BATCH}
"""The quickest way to do a kind of work with transformers, in a few lines."""


@dataclass(frozen=True, slots=True)
class BenchmarkSpec:
    """The benchmark's options. `sample` is how many requests `generate` is timed on in a round."""

    model: str
    weights: str | None = None
    adapter: str | None = None
    device: str | None = None
    work: Sequence[str] = tuple(WORKS)
    films: Path | None = None
    images: int | None = None
    rounds: int = 2
    sample: int = 6
    batch: int = 4
    seed: int = 0
    server: ModelChoice | None = None


def measure(
    folders: Folders, spec: BenchmarkSpec, progress: Progress = unwatched
) -> BenchmarkResult:
    """Run the benchmark, in a temporary vault that is deleted afterwards."""
    converted = model_store.list_converted(folders)
    if spec.model not in converted:
        raise ModelError(
            f"{spec.model} is not a converted model.",
            remedy=f"Run `overread convert` first. Models here: {join_names(converted)}.",
        )
    if spec.server and not address.is_url(spec.server.model or ""):
        raise ModelError("--server is not a URL.", remedy="Give its base URL, which ends in /v1.")
    require_torch("onnx")
    images = {work: spec.images or WORKS[work].limit or 1 for work in spec.work}
    with (
        scratch_folder("bench") as folder,
        closing(ScratchSite(folder, folders.models)) as site,
    ):
        ours = _local_model(converted[spec.model], spec.device, progress)
        server = load_candidate(folders, site.vault, spec.server) if spec.server else None
        bench = _Bench(spec, site, ours, _source_weights(folders, spec, ours), server, progress)
        progress("Preparing the films", 0, 1)
        site.fill(spec.films, max(images.values()))
        about = ours.info
        return BenchmarkResult(
            model=TimedModel(
                name=about.name,
                runtime=about.runtime,
                precision=about.precision,
                max_pixels=about.max_pixels,
            ),
            machine=Machine(threads=len(os.sched_getaffinity(0)), gpu=about.gpu),
            films="given" if spec.films else "drawn",
            seed=spec.seed,
            work=[bench.time_work(work, count) for work, count in images.items()],
        )


def _local_model(
    folder: Path, device: str | None, progress: Progress
) -> ModelHandle[LocalModelInfo]:
    """Return the model, to be run in this process on one GPU at most, as the baselines are.

    Each `load` gives a new copy, with an empty image cache.
    """
    found = artifact.open_artifact(folder)
    runnable = loading.from_artifact(found, device, progress)
    resident.release(passed := resident.require_parity(runnable, [found.parity], progress))
    together = workers.IMAGES_ON_A_GPU if passed.info.gpu else None
    return ModelHandle(passed.info.replace(images_per_call=together), runnable.load)


def _source_weights(
    folders: Folders, spec: BenchmarkSpec, ours: ModelHandle[LocalModelInfo]
) -> Weights:
    """Return the weights that the model was converted from, or raise if others were given."""
    about, source = ours.info, ours.info.source
    remedy = f"Give the weights of {source.name} by --weights, and any adapter by --adapter."
    if not spec.weights and not model_store.has_weights(folders, source.name):
        raise ModelError("`generate` needs the model's published weights.", remedy=remedy)
    named = spec.weights or source.name
    weights = model_store.find_weights(folders, named, spec.adapter, about.max_pixels)
    if weights.provenance().content != source.content:
        raise ModelError(f"{spec.model} was not converted from those weights.", remedy=remedy)
    return weights


@dataclass(slots=True)
class _Bench:
    spec: BenchmarkSpec
    site: ScratchSite
    ours: ModelHandle[LocalModelInfo]
    weights: Weights
    server: CandidateHandle | None
    progress: Progress

    def time_work(self, work: str, images: int) -> WorkResult:
        """Time one kind of work.

        Each round times overread and the baselines in turn, so that a change in the machine's load
        affects them all.
        """
        spec, load_before = self.spec, os.getloadavg()[0]
        plan = replace(WORKS[work], limit=images, seed=spec.seed)
        judged = work == "drafts"
        by_batch = {}
        if judged:
            plan = replace(plan, samples={"default": images})
        else:
            by_batch[1] = Baseline("generate")
            by_batch[spec.batch] = Baseline(f"generate, batches of {spec.batch}")
        fair = Baseline(FAIR_PEERS[work]) if work in FAIR_PEERS else None
        audits, processes, roofline = [], [], _RooflineInputs()
        for number in range(spec.rounds):
            self.progress(f"Round {number + 1} of {spec.rounds}: {work}", 0, 1)
            audits.append(timed := self.site.audit(self.ours, plan, self.progress))
            requests = sum(len(call.replies) for call in timed.calls)
            if plan.probes:  # the whole battery's process would be mostly its judge
                self.progress("Timing the audit command", 0, 1)
                processes.append(self.site.audit_process(self._flags(plan), requests))
            self._time_transformers(by_batch, fair, timed, roofline, spec.seed + number)
            gc.collect()  # a GPU may have memory for only one copy of the model
        baselines = list(by_batch.values())
        if self.server:  # once, for a second round would come from its cache
            with closing(self.server.load()) as server:
                baselines.append(Baseline("server"))
                scores = (
                    isinstance(self.server.info, ServerInfo)
                    and self.server.info.token_probabilities
                )
                baseline_runs.time_server(baselines[-1], server, timed.calls, scores=scores)
        baselines += [fair] if fair else []

        in_model = [each.in_model for each in audits]
        allowed = parity.limits(self.ours.info.precision, on_gpu=self._device != "cpu")
        least = sum(roofline.operations.values()) / max(roofline.rates.values())
        return WorkResult(
            name=work,
            images=images,
            requests=requests,
            probes_not_run=dict(timed.not_run),
            judge=choose_judge(self.site.folders, JudgeChoice()).info.name if judged else None,
            load=(load_before, os.getloadavg()[0]),
            counts=dict(timed.work),
            seconds=_spread(in_model),
            process_seconds=_spread(processes),
            outside_share=_spread([1 - each.in_model / each.in_all for each in audits]),
            floor=Roofline(
                **asdict(roofline),
                seconds=least,
                share=_spread([least / seconds for seconds in in_model]),
            ),
            peers=[
                BaselineResult(
                    **{name: v for name, v in asdict(baseline).items() if name != "seconds"},
                    seconds=_spread(baseline.seconds),
                    ratio=_ratios(baseline.seconds, in_model),
                    process_ratio=_ratios(baseline.seconds, processes),
                    agrees=baseline.agrees(allowed),
                    fair=baseline is fair,
                )
                for baseline in baselines
            ],
        )

    @property
    def _device(self) -> str:
        return "cuda" if self.ours.info.gpu else "cpu"

    def _flags(self, plan: Plan) -> list[str]:
        return [
            *("--model", self.spec.model, "--device", self._device),
            *("--probes", ",".join(plan.probes), "--limit", str(plan.limit)),
            *("--seed", str(plan.seed)),
            *(("--sample", str(plan.limit)) if plan.samples else ()),
            *(("--profile", str(self.site.profile_file(plan.profile))) if plan.profile else ()),
        ]

    def _time_transformers(
        self,
        baselines: Mapping[int, Baseline],
        fair: Baseline | None,
        timed: Timed,
        roofline: "_RooflineInputs",
        seed: int,
    ) -> None:
        """Time one round of the fair peer and of `generate`, and update the roofline's inputs."""
        from overread_models.export.baselines import CachedPrefixBaseline, GenerateBaseline
        from overread_models.export.checkpoint import load_checkpoint
        from overread_models.export.roofline import Arithmetic, rates

        precision = self.ours.info.precision
        checkpoint = load_checkpoint(self.weights, precision, self._device)
        roofline.operations = roofline.operations or Arithmetic(checkpoint).of(timed.calls)
        generator, (replies, images) = GenerateBaseline(checkpoint), timed.calls[0]
        warm_up = replace(next(iter(replies)), want=Generate(2))  # its first call is its slowest
        generator.answer([warm_up], images)
        if fair:
            self.progress(f"Timing {fair.name}", 0, 1)
            if fair.name == CACHED_PREFIX:
                baseline_runs.time_scores(fair, CachedPrefixBaseline(checkpoint), timed.calls)
            else:
                baseline_runs.time_one_batch(fair, generator.answer, timed.calls)
        for batch, baseline in baselines.items():
            self.progress(f"Timing {baseline.name}", 0, 1)
            baseline_runs.time_sample(
                baseline,
                generator.answer,
                timed.calls,
                sample=self.spec.sample,
                batch=batch,
                seed=seed,
            )
        for library, rate in rates(precision, self._device).items():
            roofline.rates[library] = max(rate, roofline.rates.get(library, 0))


@dataclass(slots=True)
class _RooflineInputs:
    operations: dict[str, float] = field(default_factory=dict)
    rates: dict[str, float] = field(default_factory=dict)


def _ratios(theirs: Sequence[float], ours: Sequence[float]) -> Range | None:
    return _spread([theirs[number % len(theirs)] / each for number, each in enumerate(ours)])


def _spread(values: Sequence[float]) -> Range | None:
    if not values:
        return None
    return Range(median=statistics.median(values), low=min(values), high=max(values))
