"""The benchmark: the same requests through overread and through each peer, in one run."""

import gc
import os
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from overread.core.choices import ModelChoice
from overread.core.errors import ModelError, join_names
from overread.core.messages import CandidateHandle, ModelHandle
from overread.core.model_info import LocalModelInfo, ServerInfo
from overread.core.plan import Plan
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
from overread.services.models.model_store import find_weights
from overread_models import artifact, loading, parity, resident
from overread_models.server import address
from overread_models.weights import Weights, require_torch

WORKS = {"closed": (("reliance",), 16), "battery": ((), 4)}
"""The probes of each kind of work, and its usual number of images."""


@dataclass(frozen=True, slots=True)
class BenchmarkSpec:
    """`sample` requests are timed through each `generate` in a round."""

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
    folders: Folders, order: BenchmarkSpec, progress: Progress = unwatched
) -> BenchmarkResult:
    """It works in a vault of its own, which is thrown away."""
    converted = model_store.list_converted(folders)
    if order.model not in converted:
        raise ModelError(
            f"{order.model} is not a converted model.",
            remedy=f"Run `overread convert` first. Models here: {join_names(converted)}.",
        )
    if order.server and not address.is_url(order.server.model or ""):
        raise ModelError("--server is not a URL.", remedy="Give its base URL, which ends in /v1.")
    require_torch("onnx")
    images = {work: order.images or WORKS[work][1] for work in order.work}
    with (
        tempfile.TemporaryDirectory(prefix="overread-bench-") as folder,
        closing(ScratchSite(Path(folder), folders.models)) as site,
    ):
        ours = _in_this_process(folders, order, progress)
        server = load_candidate(folders, site.vault, order.server) if order.server else None
        bench = _Bench(order, site, ours, _source(folders, order, ours), server, progress)
        progress("Preparing the films", 0, 1)
        site.fill(order.films, max(images.values()))
        about = ours.info
        return BenchmarkResult(
            model=TimedModel(
                name=about.name,
                runtime=about.runtime,
                precision=about.precision,
                max_pixels=about.max_pixels,
            ),
            machine=Machine(threads=len(os.sched_getaffinity(0)), gpu=about.gpu),
            films="given" if order.films else "drawn",
            seed=order.seed,
            work=[bench.of(work, count) for work, count in images.items()],
        )


def _in_this_process(
    folders: Folders, order: BenchmarkSpec, progress: Progress
) -> ModelHandle[LocalModelInfo]:
    """On one GPU at most, as the peers are. Each load is afresh, and remembers no image."""
    found = artifact.open_artifact(model_store.list_converted(folders)[order.model])
    runnable = loading.from_artifact(found, order.device, progress)
    resident.release(passed := resident.require_parity(runnable, [found.parity], progress))
    together = workers.IMAGES_ON_A_GPU if passed.info.gpu else None
    return ModelHandle(passed.info.replace(images_per_call=together), runnable.load)


def _source(folders: Folders, order: BenchmarkSpec, ours: ModelHandle[LocalModelInfo]) -> Weights:
    """The weights that the model was converted from, and no others."""
    about, source = ours.info, ours.info.source
    remedy = f"Give the weights of {source.name} by --weights, and any adapter by --adapter."
    if not order.weights and not model_store.has_weights(folders, source.name):
        raise ModelError("`generate` needs the model's published weights.", remedy=remedy)
    named = order.weights or source.name
    weights = find_weights(folders, named, order.adapter, about.max_pixels)

    if weights.provenance().content != source.content:
        raise ModelError(f"{order.model} was not converted from those weights.", remedy=remedy)
    return weights


@dataclass(slots=True)
class _Bench:
    order: BenchmarkSpec
    site: ScratchSite
    ours: ModelHandle[LocalModelInfo]
    weights: Weights
    server: CandidateHandle | None
    progress: Progress

    def of(self, work: str, images: int) -> WorkResult:
        """Each round times all sides in turn, so that a change of load falls on them all."""
        order, load_before = self.order, os.getloadavg()[0]
        plan = Plan(probes=WORKS[work][0], limit=images, seed=order.seed)
        by_batch = {
            1: Baseline("generate"),
            order.batch: Baseline(f"generate, batches of {order.batch}"),
        }
        audits, processes, floor = [], [], _Floor()
        for number in range(order.rounds):
            self.progress(f"Round {number + 1} of {order.rounds}: {work}", 0, 1)
            audits.append(timed := self.site.audit(self.ours, plan, self.progress))
            requests = sum(len(call.replies) for call in timed.calls)
            if plan.probes:  # the whole battery's process would include a judge
                self.progress("Timing the audit command", 0, 1)
                processes.append(self.site.audit_process(self._flags(plan), requests))
            self._stock_round(by_batch, timed, floor, order.seed + number)
            gc.collect()  # a GPU may have room for only one copy of the model
        peers = list(by_batch.values())
        if self.server:  # once, for a second round would come from its cache
            with closing(self.server.load()) as server:
                peers.append(Baseline("server"))
                scores = (
                    isinstance(self.server.info, ServerInfo)
                    and self.server.info.token_probabilities
                )
                baseline_runs.served(peers[-1], server, timed.calls, scores=scores)

        in_model = [each.in_model for each in audits]
        allowed = parity.limits(self.ours.info.precision, on_gpu=self._device != "cpu")
        least = sum(floor.operations.values()) / max(floor.rates.values())
        return WorkResult(
            name=work,
            images=images,
            requests=requests,
            probes_not_run=dict(timed.not_run),
            load=(load_before, os.getloadavg()[0]),
            counts=dict(timed.work),
            seconds=_spread(in_model),
            process_seconds=_spread(processes),
            outside_share=_spread([1 - each.in_model / each.in_all for each in audits]),
            floor=Roofline(
                **asdict(floor),
                seconds=least,
                share=_spread([least / seconds for seconds in in_model]),
            ),
            peers=[
                BaselineResult(
                    **{name: v for name, v in asdict(peer).items() if name != "seconds"},
                    seconds=_spread(peer.seconds),
                    ratio=_ratios(peer.seconds, in_model),
                    process_ratio=_ratios(peer.seconds, processes),
                    agrees=peer.agrees(allowed),
                )
                for peer in peers
            ],
        )

    @property
    def _device(self) -> str:
        return "cuda" if self.ours.info.gpu else "cpu"

    def _flags(self, plan: Plan) -> list[str]:
        return [
            *("--model", self.order.model, "--device", self._device),
            *("--probes", ",".join(plan.probes), "--limit", str(plan.limit)),
            *("--seed", str(plan.seed)),
        ]

    def _stock_round(
        self, peers: Mapping[int, Baseline], timed: Timed, floor: "_Floor", seed: int
    ) -> None:
        from overread_models.export.baselines import StockGenerate
        from overread_models.export.checkpoint import load_checkpoint
        from overread_models.export.roofline import Arithmetic, rates

        precision = self.ours.info.precision
        checkpoint = load_checkpoint(self.weights, precision, self._device)
        floor.operations = floor.operations or Arithmetic(checkpoint).of(timed.calls)
        stock, (replies, images) = StockGenerate(checkpoint), timed.calls[0]
        stock.answer([next(iter(replies))], images)  # its first call is its slowest
        for batch, peer in peers.items():
            self.progress(f"Timing {peer.name}", 0, 1)
            baseline_runs.sampled(
                peer, stock.answer, timed.calls, sample=self.order.sample, batch=batch, seed=seed
            )
        for library, rate in rates(precision, self._device).items():
            floor.rates[library] = max(rate, floor.rates.get(library, 0))


@dataclass(slots=True)
class _Floor:
    operations: dict[str, float] = field(default_factory=dict)
    rates: dict[str, float] = field(default_factory=dict)


def _ratios(theirs: Sequence[float], ours: Sequence[float]) -> Range | None:
    return _spread([theirs[number % len(theirs)] / each for number, each in enumerate(ours)])


def _spread(values: Sequence[float]) -> Range | None:
    if not values:
        return None
    return Range(median=statistics.median(values), low=min(values), high=max(values))
