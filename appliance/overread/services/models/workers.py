"""Where a model's workers run, and what a run records of them."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any

from overread.core.errors import ModelError, join_names
from overread.core.hashing import digest
from overread.core.messages import ModelHandle
from overread.core.progress import Progress
from overread.core.run import Run
from overread_models.resident import ResidentModel
from overread_models.workers import cluster, worker
from overread_models.workers.pool import Pool, WorkerSlot
from overread_models.workers.worker import WorkerSpec

IMAGES_ON_A_GPU = 4
"""The images in one call, whose generations are decoded together."""


def visible_gpus() -> list[str]:
    """Each GPU, as CUDA_VISIBLE_DEVICES would name it."""
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return []
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (named.split(",") if named else list(map(str, range(count.value))))[: count.value]


def local_slots(
    job: WorkerSpec, gpus: Sequence[int] | None, workers: int | None
) -> list[WorkerSlot]:
    """There are none if the model is to run in this process."""
    if job.device == "cpu":
        if gpus:
            raise ModelError(
                "--gpus was given, and the model would run on the CPU.",
                remedy="Give --device cuda, or use --workers.",
            )
        cores, count = sorted(os.sched_getaffinity(0)), workers or 0
        shares = (cores[place % len(cores) :: count] for place in range(count))
        return [
            WorkerSlot(f"Worker {number}", worker.MODULE, [replace(job, cores=share)])
            for number, share in enumerate(shares, start=1)
        ]
    _one_each(workers)
    visible = visible_gpus()
    if unknown := [str(number) for number in gpus or () if number >= len(visible)]:
        raise ModelError(
            f"There is no GPU {join_names(unknown)}: {len(visible)} are visible.",
            remedy="They count from 0. `overread doctor` checks the driver.",
        )
    return [
        WorkerSlot(f"GPU {number}", worker.MODULE, [job], {"CUDA_VISIBLE_DEVICES": visible[number]})
        for number in gpus or range(len(visible) if len(visible) > 1 else 0)
    ]


def cluster_slots(
    head: cluster.Placement, nodes: Sequence[cluster.Node], job: WorkerSpec, workers: int | None
) -> list[WorkerSlot]:
    """One for each GPU, or on CPUs one for each node. All sit the exam: machines differ."""
    on_gpus = job.device == "cuda"
    if on_gpus:
        _one_each(workers)
        places = [node for node in nodes for _ in range(node.gpus)]
    else:
        places = list(islice(cycle(nodes), workers or len(nodes)))
    if not places:
        raise ModelError(
            f"The cluster at {head.address} offers no {'GPU' if on_gpus else 'processor'}.",
            remedy="`ray status` lists what its nodes offer. "
            "overread never falls back to the CPU unless you give --device cpu.",
        )
    job, slots = replace(job, passes=()), []
    for node in places:
        there = replace(head, node=node, gpus=int(on_gpus))
        slots.append(
            WorkerSlot(f"Node {node.address}", cluster.MODULE, [there, job], {}, there.reaches)
        )
    return slots


def start_workers(slots: Sequence[WorkerSlot], progress: Progress) -> ModelHandle:
    """The workers as one model. They are running, and each has passed parity where it is."""
    pool = Pool(slots)
    members = pool.admit(progress)
    try:
        about = describe_pool([slot.name for slot in slots], members)
    except ModelError:
        pool.close()
        raise
    load = partial(Pool, slots, {member["identity"] for member in members})
    return ModelHandle(about, ResidentModel(load, pool))


def describe_pool(names: Sequence[str], members: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Any of them may give any reply, so the identity is that of all, and the parity the worst."""
    for name, member in zip(names, members, strict=True):
        ours, theirs = _software(members[0]), _software(member)
        if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
            raise ModelError(
                f"{name} differs from {names[0]} in: {join_names(differing)}.",
                remedy="Install the same bundle on every machine.",
            )
    identities = sorted({member["identity"] for member in members})
    worst = max(members, key=lambda member: member["parity"]["max_margin_shift"])
    return {
        **{key: value for key, value in worst.items() if key != "seal"},
        "identity": digest(identities) if len(identities) > 1 else identities[0],
        "gpu": worst["gpu"] and _as_one([member["gpu"] for member in members]),
        "workers": [
            {"name": name, **{key: member[key] for key in ("identity", "gpu", "parity", "seal")}}
            for name, member in zip(names, members, strict=True)
        ],
        "calls_at_once": len(members),
    }


def with_locked_identity(about: Mapping[str, Any], resuming: Run | None) -> Mapping[str, Any]:
    """A run can go on with some of the GPUs that it names, and with no other."""
    if resuming and _identities(about) <= _identities(resuming.spec.model):
        return {**about, "identity": resuming.spec.model["identity"]}
    return about


def _identities(about: Mapping[str, Any]) -> set[str]:
    return {member["identity"] for member in about.get("workers", [about])}


def _software(member: Mapping[str, Any]) -> dict[str, Any]:
    """Engines are built for each kind of GPU, so they may differ."""
    versions = {name: v for name, v in member["versions"].items() if name != "engines"}
    return versions | {key: member[key] for key in ("artifact", "runtime", "precision")}


def _as_one(cards: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Every name and version among them, and the least memory."""
    texts = (key for key in cards[0] if key != "memory")
    joined = {key: " + ".join(sorted({card[key] for card in cards})) for key in texts}
    return {**joined, "memory": min(card["memory"] for card in cards)}


def _one_each(workers: int | None) -> None:
    if workers:
        raise ModelError(
            "--workers is for CPUs: each GPU gets one worker.",
            remedy="Choose GPUs with --gpus, or give --device cpu.",
        )
