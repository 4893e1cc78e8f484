"""Places a model's workers on GPUs, CPUs or a cluster, and describes them for the run's record."""

import ctypes
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

from overread.core.errors import ModelError, join_names
from overread.core.hashing import digest
from overread.core.messages import ModelHandle
from overread.core.model_info import Gpu, LocalModelInfo, ModelInfo, WorkerInfo
from overread.core.progress import Progress
from overread.core.run import Run
from overread_models.resident import ResidentModel
from overread_models.workers import cluster, worker
from overread_models.workers.pool import Pool, WorkerSlot
from overread_models.workers.worker import Started, WorkerSpec

IMAGES_ON_A_GPU = 4
"""How many images go in one call to a GPU. Their replies are generated together."""


def visible_gpus() -> list[str]:
    """Return the visible GPUs, each as CUDA_VISIBLE_DEVICES would name it."""
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return []
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (named.split(",") if named else list(map(str, range(count.value))))[: count.value]


def local_slots(
    spec: WorkerSpec, gpus: Sequence[int] | None, workers: int | None
) -> list[WorkerSlot]:
    """Return this machine's worker slots, or none if the model is to run in this process."""
    if spec.device == "cpu":
        if gpus:
            raise ModelError(
                "--gpus was given, and the model would run on the CPU.",
                remedy="Give --device cuda, or use --workers.",
            )
        cores, count = sorted(os.sched_getaffinity(0)), workers or 0
        shares = (cores[place % len(cores) :: count] for place in range(count))
        return [
            WorkerSlot(f"Worker {number}", worker.MODULE, [replace(spec, cores=share)])
            for number, share in enumerate(shares, start=1)
        ]
    _refuse_workers_on_gpus(workers)
    visible = visible_gpus()
    if unknown := [str(number) for number in gpus or () if number >= len(visible)]:
        raise ModelError(
            f"There is no GPU {join_names(unknown)}: {len(visible)} are visible.",
            remedy="They count from 0. `overread doctor` checks the driver.",
        )
    # A single GPU needs no worker, unless the user has named it.
    chosen = gpus or (range(len(visible)) if len(visible) > 1 else ())
    return [
        WorkerSlot(
            f"GPU {number}", worker.MODULE, [spec], {"CUDA_VISIBLE_DEVICES": visible[number]}
        )
        for number in chosen
    ]


def cluster_slots(
    head: cluster.Placement, nodes: Sequence[cluster.Node], spec: WorkerSpec, workers: int | None
) -> list[WorkerSlot]:
    """Return a worker slot for each GPU of a cluster, or on CPUs by default one for each node.

    Every worker runs the parity suite, since machines differ.
    """
    on_gpus = spec.device == "cuda"
    if on_gpus:
        _refuse_workers_on_gpus(workers)
        places = [node for node in nodes for _ in range(node.gpus)]
    else:
        places = list(islice(cycle(nodes), workers or len(nodes)))
    if not places:
        raise ModelError(
            f"The cluster at {head.address} offers no {'GPU' if on_gpus else 'processor'}.",
            remedy="`ray status` lists what its nodes offer. "
            "overread never falls back to the CPU unless you give --device cpu.",
        )
    spec, slots = replace(spec, passes=()), []
    for node in places:
        there = replace(head, node=node, gpus=int(on_gpus))
        slots.append(
            WorkerSlot(f"Node {node.address}", cluster.MODULE, [there, spec], {}, there.reaches)
        )
    return slots


def start_workers(slots: Sequence[WorkerSlot], progress: Progress) -> ModelHandle[LocalModelInfo]:
    """Start the workers, and return them as one model. Each has passed parity where it runs."""
    pool = Pool(slots)
    started = pool.start(progress)
    try:
        info = describe_pool([slot.name for slot in slots], started)
    except ModelError:
        pool.close()
        raise
    load = partial(Pool, slots, {each.info.identity for each in started})
    return ModelHandle(info, ResidentModel(load, pool))


def describe_pool(names: Sequence[str], started: Sequence[Started]) -> LocalModelInfo:
    """Describe the workers as one model, with the identities of all and the worst parity."""
    workers = []
    for name, each in zip(names, started, strict=True):
        ours, theirs = _software(started[0].info), _software(each.info)
        if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
            raise ModelError(
                f"{name} differs from {names[0]} in: {join_names(differing)}.",
                remedy="Install the same bundle on every machine.",
            )
        measured = each.info.model_dump(include={"identity", "gpu", "parity"})
        workers.append(WorkerInfo(name=name, seal=each.seal, **measured))
    identities = sorted({worker.identity for worker in workers})
    worst = max(workers, key=lambda worker: worker.parity.max_margin_shift)
    cards = [worker.gpu for worker in workers if worker.gpu]
    return started[workers.index(worst)].info.replace(
        identity=digest(identities) if len(identities) > 1 else identities[0],
        gpu=_combine_gpus(cards) if cards else None,
        workers=tuple(workers),
        calls_at_once=len(workers),
    )


def with_locked_identity(info: LocalModelInfo, resuming: Run | None) -> LocalModelInfo:
    """Keep a resumed run's model identity, if the run now uses only GPUs that it had before."""
    if resuming and _identities(info) <= _identities(resuming.spec.model):
        return info.replace(identity=resuming.spec.model.own_identity)
    return info


def _identities(info: ModelInfo) -> set[str]:
    workers = info.workers if isinstance(info, LocalModelInfo) else ()
    return {worker.identity for worker in workers} or {info.own_identity}


def _software(info: LocalModelInfo) -> dict[str, int | str]:
    """Return what all workers must share. Engines may differ, as each kind of GPU has its own."""
    versions = {name: version for name, version in info.versions.items() if name != "engines"}
    return versions | {
        "artifact": info.artifact,
        "runtime": info.runtime,
        "precision": info.precision,
    }


def _combine_gpus(cards: Sequence[Gpu]) -> Gpu:
    """Summarise several GPUs as one, with all of their names and versions and the least memory."""

    def joined(field: str) -> str:
        return " + ".join(sorted({getattr(card, field) for card in cards}))

    memory = min(card.memory for card in cards)
    return Gpu(joined("name"), joined("uuid"), joined("capability"), memory, joined("cuda"))


def _refuse_workers_on_gpus(workers: int | None) -> None:
    if workers:
        raise ModelError(
            "--workers is for CPUs: each GPU gets one worker.",
            remedy="Choose GPUs with --gpus, or give --device cpu.",
        )
