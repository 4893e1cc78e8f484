"""From what a user names as the judge to one that may judge, and checking it."""

import secrets
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from overread.core.errors import ModelError, listed
from overread.core.exchange import Participant
from overread.core.hashing import digest
from overread.core.progress import Progress, unwatched
from overread.judge import check, compact
from overread.judge.instruct import instruct_judge
from overread.site.folders import Folders
from overread.site.models import stock
from overread.site.models.candidate import allowed_servers, api_key_in, declaration_of
from overread_models import artifact, hub, loading, text_only
from overread_models.server import address
from overread_models.server.transport import Manners

COMPACT = "compact"


@dataclass(frozen=True, slots=True)
class JudgeChoice:
    """An artifact's name, a weights folder or a server's URL, with the options of that kind.

    With no `model`, it is the compact judge. A run stores it, so `--resume` needs none of it again.

    Attributes:
        sitting: A server only declares what it runs, so its verdicts serve only the run that has
            this token.
    """

    model: str | None = None
    served_model: str | None = None
    api_key_file: str | None = None
    device: str | None = None
    sitting: str | None = None
    ignore_fingerprint: bool | None = None

    def only(self, kind: str, *options: str) -> None:
        given = {name for name, value in asdict(self).items() if value is not None}
        if stray := given - {"model", *options}:
            flags = listed(f"--judge-{name.replace('_', '-')}" for name in stray)
            raise ModelError(f"{kind} does not take {flags}.", remedy="Leave that out.")


def chosen_judge(
    folders: Folders,
    choice: JudgeChoice = JudgeChoice(),
    *,
    candidate: Participant | None = None,
    locked: Mapping[str, Any] | None = None,
    progress: Progress = unwatched,
) -> Participant:
    """The judge, not yet loaded. It is never `candidate`, the audited model.

    `locked` describes the judge of a run that is taken further, whose server must not have changed.
    """
    audited = candidate.description if candidate else {}
    if choice.model is None or choice.model == COMPACT:
        choice.only("The compact judge")
        judge = _compact(folders)
    elif address.is_url(choice.model):
        choice.only("A server", "served_model", "api_key_file", "sitting", "ignore_fingerprint")
        same = locked if locked and choice.sitting else {}
        choice = replace(choice, sitting=choice.sitting or secrets.token_hex(8))
        judge = instruct_judge(_served(folders, choice, audited, same))
    else:
        choice.only("A judge on this machine", "device")
        name = str(choice.model)
        judge = instruct_judge(_local(folders, name, choice.device, audited, progress))
        if name not in stock.converted(folders):
            folder = stock.weights_folder(folders, name)
            choice = replace(choice, model=str(folder.resolve()))
    return Participant({**judge.description, "choice": asdict(choice)}, judge.load)


def check_judge(
    folders: Folders, path: Path, task: str, choice: JudgeChoice, progress: Progress = unwatched
) -> dict[str, Any]:
    """The judge's agreement with a labelled file, as JSON."""
    rows = check.read_rows(path, task)
    judge = chosen_judge(folders, choice, progress=progress)
    needed = {row.slices["task"] for row in rows} if task == check.ALL else {task}
    if beyond := [name for name in needed if check.TASKS[name] not in judge.abilities]:
        raise ModelError(
            f"Without its encoders, the compact judge cannot do {listed(beyond)}.",
            remedy="Run `overread fetch` on a connected machine, and copy its models folder here.",
        )
    with closing(judge.load()) as model:
        given = check.verdicts(rows, model, progress)
    about = {key: judge.description[key] for key in ("name", "identity", "runtime")}
    return {"task": task, "judge": about, **check.agreement(rows, given)}


def _compact(folders: Folders) -> Participant:
    entailment = stock.exported(folders, stock.ENTAILMENT)
    toxicity = stock.exported(folders, stock.TOXICITY)
    if entailment and toxicity:
        return compact.compact_judge(entailment, toxicity)
    return compact.RULES_ONLY


def _local(
    folders: Folders, name: str, device: str | None, audited: Mapping[str, Any], progress: Progress
) -> Participant:
    converted, parity = stock.converted(folders), {}
    if name in converted:
        found = artifact.open_artifact(converted[name])
        _refuse_the_audited({"source": found.source}, audited)
        runnable, parity = loading.from_artifact(found, device, progress), dict(found.parity)
    elif stock.has_weights(folders, name):
        weights = stock.find_weights(folders, name)
        if text_only.is_text_only(weights):
            model = text_only.from_weights(weights, device)
            _refuse_the_audited(model.description, audited)
            return model
        runnable = loading.from_weights(weights, None, device, progress)
        _refuse_the_audited(runnable.description, audited)
    else:
        raise ModelError(
            f"The judge {name} is not a converted model, a weights folder or a URL.",
            remedy=f"Fetch or convert it first. Models here: {listed(converted)}.",
        )
    if parity.get("identity") != runnable.description["identity"]:
        parity = runnable.check(progress)
    return Participant({**runnable.description, "parity": parity}, runnable.load)


def _served(
    folders: Folders, choice: JudgeChoice, audited: Mapping[str, Any], locked: Mapping[str, Any]
) -> Participant:
    where = address.permitted(str(choice.model), allowed_servers(folders))
    if not (served_model := choice.served_model):
        raise ModelError("A server needs --judge-served-model.", remedy="Give the id it serves.")
    description: dict[str, Any] = {
        "name": served_model,
        "runtime": "server",
        "server": where.origin,
        "on_this_machine": where.is_local,
    }
    _refuse_the_audited(description, audited)
    manners = Manners(api_key_in(Path(choice.api_key_file)) if choice.api_key_file else None)
    flag = "--judge-ignore-fingerprint"
    declaration = declaration_of(choice.ignore_fingerprint, locked, "judge", flag)
    connect = partial(text_only.TextEndpoint, where, served_model, manners, declaration)
    with closing(connect()) as greeted:
        description["token_probabilities"] = greeted.gives_probabilities
    description["identity"] = digest([description, choice.sitting])
    return Participant({**description, "declared": dict(declaration.known)}, connect)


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
