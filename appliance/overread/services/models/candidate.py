"""Loads the model that a user has chosen to audit."""

import math
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from overread.core.choices import ModelChoice
from overread.core.errors import ModelError
from overread.core.hashing import digest
from overread.core.messages import CandidateHandle, ModelHandle
from overread.core.model_info import TEXT_ONLY, LocalModelInfo, ServedModelInfo, cluster_of
from overread.core.progress import Progress, unwatched
from overread.core.provenance import ParityPass, ParityRecord
from overread.core.run import Run
from overread.services.folders import Folders
from overread.services.models import workers
from overread.services.models.resolver import (
    Server,
    client_options_of,
    declaration_of,
    resolve_model,
)
from overread.vault.store import Vault
from overread_models import loading, resident
from overread_models.artifact import Artifact
from overread_models.server import sampling
from overread_models.server.endpoint import Endpoint
from overread_models.workers import cluster
from overread_models.workers.pool import WorkerSlot
from overread_models.workers.worker import WorkerSpec

_PLACEMENT_OPTIONS = ("device", "gpus", "workers")


def load_candidate(
    folders: Folders,
    vault: Vault,
    choice: ModelChoice,
    *,
    resuming: Run | None = None,
    closed_tokens: int = 0,
    progress: Progress = unwatched,
) -> CandidateHandle:
    """Return the chosen model. Unless it is a server, it has passed parity where it runs.

    Once loaded, it stays in memory until `resident.release`. `closed_tokens` is the plan's limit on
    a reply to a closed question.
    """
    source = resolve_model(folders, choice)
    if isinstance(source, Server):
        return _served_candidate(source, choice, resuming, closed_tokens)
    if choice.cluster is not None:
        choice = choice.replace(cluster=cluster.validate_address(choice.cluster))
    if resuming and choice.cluster != cluster_of(resuming.spec.model):
        raise ModelError(
            f"Run {resuming.id} records where its images go, and that cannot change.",
            remedy="Leave out --cluster, or start a new run. It reuses every stored reply "
            "that still applies.",
        )
    passes = _complete(_parity_records(vault))
    if isinstance(source, Artifact):
        choice.require_only("A converted model", *_PLACEMENT_OPTIONS, "cluster")
        device = choice.device or loading.default_device(source.runtime)
        passes += _complete([source.parity])
        worker_spec = WorkerSpec(source.folder.absolute(), device, None, source.digest, passes)
        runnable = partial(loading.from_artifact, source, choice.device, progress)
    else:
        choice.require_only(
            "A weights folder", *_PLACEMENT_OPTIONS, "precision", "max_pixels", "adapter", "general"
        )
        device = choice.device or ("cuda" if workers.visible_gpus() else "cpu")
        worker_spec = WorkerSpec(source, device, choice.precision, passes=passes)
        runnable = partial(loading.from_weights, source, choice.precision, choice.device, progress)
        adapter = str(source.adapter.resolve()) if source.adapter else None
        paths = {"model": str(source.folder.resolve()), "adapter": adapter}
        choice = choice.model_copy(update=paths)
    if slots := _slots(choice, worker_spec):
        if choice.cluster:  # logged now, since mining sends images before there is a run
            vault.log.note("cluster.join", address=choice.cluster)
        model = workers.start_workers(slots, progress)
    else:
        model = resident.require_parity(runnable(), worker_spec.passes, progress)
    info = workers.with_locked_identity(model.info, resuming).replace(choice=choice)
    if choice.cluster:
        info = info.replace(cluster=choice.cluster)
    if info.gpu:
        info = info.replace(images_per_call=workers.IMAGES_ON_A_GPU)
    return ModelHandle(info, model.load)


def _complete(records: Iterable[ParityRecord | None]) -> list[ParityPass]:
    """Return the passes that measured neighbours too. With any other, the check is made again."""
    return [each for each in records if isinstance(each, ParityPass) and each.neighbours]


def _parity_records(vault: Vault) -> Iterator[ParityRecord | None]:
    """Yield what earlier runs recorded of parity on this machine."""
    for run in vault.runs.all():
        if isinstance(info := run.spec.model, LocalModelInfo) and not info.cluster:
            yield info.parity
            yield from (worker.parity for worker in info.workers)


def _slots(choice: ModelChoice, worker_spec: WorkerSpec) -> list[WorkerSlot]:
    if not choice.cluster:
        return workers.local_slots(worker_spec, choice.gpus, choice.workers)
    choice.require_only("A cluster", "cluster", "device", "workers")
    nodes = cluster.nodes(head := cluster.locate_head(choice.cluster))
    if not choice.device and any(node.gpus for node in nodes):
        worker_spec = replace(worker_spec, device="cuda")
    return workers.cluster_slots(head, nodes, worker_spec, choice.workers)


def _served_candidate(
    server: Server, choice: ModelChoice, resuming: Run | None, closed_tokens: int
) -> CandidateHandle:
    choice.require_only(
        "A server", "served_model", "api_key_file", "concurrency", "timeout", "ignore_fingerprint"
    )
    where, served_model = server.address, server.served_model
    client_options = client_options_of(choice)
    locked = resuming.spec.model if resuming else None
    locked = locked if isinstance(locked, ServedModelInfo) else None
    declaration = declaration_of(choice, locked)
    connect = partial(Endpoint, where, served_model, client_options, declaration, closed_tokens)
    # A resumed run sends the settings that it began with, so that all its replies are of one kind.
    endpoint = connect(sampling=locked.sampling if locked else None)
    endpoint.close()
    sent = dict(endpoint.sampling)
    # A server's claim about its model cannot be verified, so its replies are reused only within the
    # run that asked for them.
    sitting = locked.sitting if locked else secrets.token_hex(8)
    served = digest([where, served_model])
    info = ServedModelInfo(
        name=served_model,
        runtime="server",
        identity=digest([served, sitting, endpoint.gives_probabilities, *sorted(sent.items())]),
        artifact=served,
        declared=dict(declaration.known),
        sampling=sent,
        sampling_refused=locked.sampling_refused if locked else sampling.refused(sent),
        sitting=sitting,
        server=where.origin,
        on_this_machine=where.is_local,
        abilities=("questions",) if endpoint.gives_probabilities else ("questions", TEXT_ONLY),
        token_probabilities=endpoint.gives_probabilities,
        choice=choice,
        # Two calls at once keep the server busy, even with only one request for each image.
        calls_at_once=min(client_options.concurrency, 2),
        images_per_call=math.ceil(client_options.concurrency / 2),
    )
    return ModelHandle(info, partial(connect, sampling=sent))
