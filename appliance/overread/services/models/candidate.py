"""From what a user names as the model to one that may be audited."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from overread.core.choices import ModelChoice
from overread.core.errors import ModelError
from overread.core.hashing import digest
from overread.core.messages import ModelHandle
from overread.core.progress import Progress, unwatched
from overread.core.run import Run
from overread.services.folders import Folders
from overread.services.models import workers
from overread.services.models.resolver import Server, api_key_in, declaration_of, resolve_model
from overread.vault.store import Vault
from overread_models import loading, resident
from overread_models.artifact import Artifact
from overread_models.server.endpoint import Endpoint
from overread_models.server.transport import ClientOptions
from overread_models.workers import cluster
from overread_models.workers.pool import WorkerSlot
from overread_models.workers.worker import WorkerSpec

_PLACING = ("device", "gpus", "workers")


def load_candidate(
    folders: Folders,
    vault: Vault,
    choice: ModelChoice,
    *,
    resuming: Run | None = None,
    closed_tokens: int = 0,
    progress: Progress = unwatched,
) -> ModelHandle:
    """Return the chosen model, which has passed parity where it runs, unless it is a server.

    Once it is loaded, it stays so until `kept.release`. `closed_tokens` is the plan's.
    """
    source = resolve_model(folders, choice)
    if isinstance(source, Server):
        return _served(source, choice, resuming, closed_tokens)
    if choice.cluster is not None:
        choice = choice.model_copy(update={"cluster": cluster.validate_address(choice.cluster)})
    if resuming and choice.cluster != resuming.spec.model.get("cluster"):
        raise ModelError(
            f"Run {resuming.id} records where its images go, and that cannot change.",
            remedy="Leave out --cluster, or start a new run. It uses again every stored reply "
            "that still applies.",
        )
    earlier = [run.spec.model for run in vault.runs.all() if "cluster" not in run.spec.model]
    passes = [each.get("parity", {}) for about in earlier for each in about.get("workers", [about])]
    if isinstance(source, Artifact):
        choice.require_only("A converted model", *_PLACING, "cluster")
        device = choice.device or loading.default_device(source.runtime)
        job = WorkerSpec(
            source.folder.absolute(), device, None, source.digest, [*passes, source.parity]
        )
        runnable = partial(loading.from_artifact, source, choice.device, progress)
    else:
        choice.require_only("A weights folder", *_PLACING, "precision", "max_pixels", "adapter")
        device = choice.device or ("cuda" if workers.visible_gpus() else "cpu")
        job = WorkerSpec(source, device, choice.precision, passes=passes)
        runnable = partial(loading.from_weights, source, choice.precision, choice.device, progress)
        adapter = str(source.adapter.resolve()) if source.adapter else None
        paths = {"model": str(source.folder.resolve()), "adapter": adapter}
        choice = choice.model_copy(update=paths)
    if slots := _slots(choice, job):
        if choice.cluster:  # mining sends it images before there is a run to record that
            vault.log.note("cluster.join", address=choice.cluster)
        model = workers.start_workers(slots, progress)
    else:
        model = resident.require_parity(runnable(), job.passes, progress)
    about = {
        **workers.with_locked_identity(model.description, resuming),
        "choice": choice.model_dump(),
    }
    about |= {"cluster": choice.cluster} if choice.cluster else {}
    about |= {"images_per_call": workers.IMAGES_ON_A_GPU} if about["gpu"] else {}
    return ModelHandle(about, model.load)


def _slots(choice: ModelChoice, job: WorkerSpec) -> list[WorkerSlot]:
    if not choice.cluster:
        return workers.local_slots(job, choice.gpus, choice.workers)
    choice.require_only("A cluster", "cluster", "device", "workers")
    nodes = cluster.nodes(head := cluster.locate_head(choice.cluster))
    if not choice.device and any(node.gpus for node in nodes):
        job = replace(job, device="cuda")
    return workers.cluster_slots(head, nodes, job, choice.workers)


def _served(
    server: Server, choice: ModelChoice, resuming: Run | None, closed_tokens: int
) -> ModelHandle:
    choice.require_only(
        "A server", "served_model", "api_key_file", "concurrency", "timeout", "ignore_fingerprint"
    )
    where, served_model = server.address, server.served_model
    options: Mapping[str, Any] = {
        "api_key": choice.api_key_file and api_key_in(Path(choice.api_key_file)),
        "concurrency": choice.concurrency,
        "timeout": choice.timeout,
    }
    client_options = ClientOptions(**{name: value for name, value in options.items() if value})
    declaration = declaration_of(choice, resuming.spec.model if resuming else {})
    connect = partial(Endpoint, where, served_model, client_options, declaration, closed_tokens)
    greeted = connect()
    greeted.close()
    # A server only declares what it runs, so its replies serve no run but the one that asked.
    sitting = resuming.spec.model.get("sitting") if resuming else secrets.token_hex(8)
    served = digest([where, served_model])
    description = {
        "name": served_model,
        "runtime": "server",
        "identity": digest([served, sitting, greeted.gives_probabilities]),
        "artifact": served,
        "declared": dict(declaration.known),
        "sitting": sitting,
        "server": where.origin,
        "on_this_machine": where.is_local,
        "abilities": ["questions"],
        "token_probabilities": greeted.gives_probabilities,
        "choice": choice.model_dump(),
        # Even with one request for each image, two calls then keep it busy.
        "calls_at_once": min(client_options.concurrency, 2),
        "images_per_call": math.ceil(client_options.concurrency / 2),
    }
    return ModelHandle(description, connect)
