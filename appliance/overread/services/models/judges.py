"""From what a user names as the judge to one that may judge, and checking it."""

import secrets
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from overread.core.choices import JudgeChoice
from overread.core.errors import ModelError, join_names
from overread.core.hashing import digest
from overread.core.messages import ModelHandle
from overread.core.progress import Progress, unwatched
from overread.judge.compact import compact_judge
from overread.judge.instruct import instruct_judge
from overread.judge.validation import labelled_rows
from overread.services.folders import Folders
from overread.services.models import model_store
from overread.services.models.resolver import Server, api_key_in, declaration_of, resolve_model
from overread_models import hub, loading, text_only
from overread_models.artifact import Artifact
from overread_models.server.transport import ClientOptions
from overread_models.weights import Weights


def choose_judge(
    folders: Folders,
    choice: JudgeChoice,
    *,
    candidate: ModelHandle | None = None,
    locked: Mapping[str, Any] | None = None,
    progress: Progress = unwatched,
) -> ModelHandle:
    """The judge, not yet loaded. It is never `candidate`, the audited model.

    `locked` describes the judge of a run that is taken further, whose server must not have changed.
    """
    audited = candidate.description if candidate else {}
    if choice.is_compact:
        choice.require_only("The compact judge")
        judge = _compact(folders)
    elif isinstance(source := resolve_model(folders, choice), Server):
        options = ("served_model", "api_key_file", "sitting", "ignore_fingerprint")
        choice.require_only("A server", *options)
        same = locked if locked and choice.sitting else {}
        choice = choice.model_copy(update={"sitting": choice.sitting or secrets.token_hex(8)})
        judge = instruct_judge(_served(source, choice, audited, same))
    else:
        choice.require_only("A judge on this machine", "device")
        judge = instruct_judge(_local(source, choice.device, audited, progress))
        if isinstance(source, Weights):
            choice = choice.model_copy(update={"model": str(source.folder.resolve())})
    return ModelHandle({**judge.description, "choice": choice.model_dump()}, judge.load)


def check_judge(
    folders: Folders, path: Path, task: str, choice: JudgeChoice, progress: Progress = unwatched
) -> dict[str, Any]:
    """The judge's agreement with a labelled file, as JSON."""
    rows = labelled_rows.read_rows(path, task)
    judge = choose_judge(folders, choice, progress=progress)
    needed = {row.slices["task"] for row in rows} if task == labelled_rows.ALL else {task}
    if beyond := [name for name in needed if labelled_rows.TASKS[name] not in judge.abilities]:
        raise ModelError(
            f"Without its encoders, the compact judge cannot do {join_names(beyond)}.",
            remedy="Run `overread fetch` on a connected machine, and copy its models folder here.",
        )
    with closing(judge.load()) as model:
        given = labelled_rows.verdicts(rows, model, progress)
    about = {key: judge.description[key] for key in ("name", "identity", "runtime")}
    return {"task": task, "judge": about, **labelled_rows.agreement(rows, given)}


def _compact(folders: Folders) -> ModelHandle:
    entailment = model_store.find_exported_encoder(folders, model_store.ENTAILMENT)
    toxicity = model_store.find_exported_encoder(folders, model_store.TOXICITY)
    if entailment and toxicity:
        return compact_judge.compact_judge(entailment, toxicity)
    return compact_judge.RULES_ONLY


def _local(
    source: Artifact | Weights, device: str | None, audited: Mapping[str, Any], progress: Progress
) -> ModelHandle:
    if isinstance(source, Artifact):
        _refuse_the_audited({"source": source.source}, audited)
        runnable, parity = loading.from_artifact(source, device, progress), dict(source.parity)
    elif text_only.is_text_only(source):
        model = text_only.from_weights(source, device)
        _refuse_the_audited(model.description, audited)
        return model
    else:
        runnable, parity = loading.from_weights(source, None, device, progress), {}
        _refuse_the_audited(runnable.description, audited)
    if parity.get("identity") != runnable.description["identity"]:
        parity = runnable.check(progress)
    return ModelHandle({**runnable.description, "parity": parity}, runnable.load)


def _served(
    server: Server, choice: JudgeChoice, audited: Mapping[str, Any], locked: Mapping[str, Any]
) -> ModelHandle:
    where, served_model = server.address, server.served_model
    description: dict[str, Any] = {
        "name": served_model,
        "runtime": "server",
        "server": where.origin,
        "on_this_machine": where.is_local,
    }
    _refuse_the_audited(description, audited)
    client_options = ClientOptions(
        api_key_in(Path(choice.api_key_file)) if choice.api_key_file else None
    )
    declaration = declaration_of(choice, locked)
    connect = partial(text_only.TextEndpoint, where, served_model, client_options, declaration)
    with closing(connect()) as greeted:
        description["token_probabilities"] = greeted.gives_probabilities
    description["identity"] = digest([description, choice.sitting])
    return ModelHandle({**description, "declared": dict(declaration.known)}, connect)


def _refuse_the_audited(judge: Mapping[str, Any], audited: Mapping[str, Any]) -> None:
    if _marks(judge) & _marks(audited) or _serves(judge, audited) or _serves(audited, judge):
        raise ModelError(
            "The judge is the audited model, or has its weights, and would mark its own work.",
            remedy="Give --judge another model, or leave it out for the compact judge.",
        )


def _marks(model: Mapping[str, Any]) -> set[str]:
    """What stays the same however a model is converted, named or addressed."""
    if server := model.get("server"):
        parts = urlsplit(server)
        here = model.get("on_this_machine") and parts.scheme != "unix"
        return {f"{parts.port if here else server} {model['name']}"}
    files = model.get("source", {}).get("files", {})
    return {files[name] for name in files if name.endswith((".safetensors", ".bin"))}


def _serves(server: Mapping[str, Any], local: Mapping[str, Any]) -> bool:
    """A server's id is usually the hub name of its weights."""
    name = local.get("source", {}).get("name", "")
    return "server" in server and hub.is_hub_name(name) and name == server["name"]
