"""Loads the judge that a user has chosen."""

import secrets
from contextlib import closing
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from overread.core.choices import JudgeChoice
from overread.core.errors import ModelError
from overread.core.hashing import digest
from overread.core.judge_models import ENTAILMENT, RETIRED_ENTAILMENT
from overread.core.messages import JudgeHandle, ModelHandle
from overread.core.model_info import (
    CompactJudgeInfo,
    JudgeInfo,
    LocalModelInfo,
    ModelInfo,
    ServedJudgeInfo,
    ServedModelInfo,
    ServerInfo,
    WeightsInfo,
)
from overread.core.progress import Progress, unwatched
from overread.core.provenance import Provenance
from overread.judge.clinical.site_vocabulary import SiteVocabulary
from overread.judge.compact import compact_judge
from overread.judge.instruct import instruct_judge
from overread.services.folders import Folders
from overread.services.models import model_store
from overread.services.models.resolver import (
    Server,
    client_options_of,
    declaration_of,
    resolve_model,
)
from overread.services.models.vocabulary_file import site_vocabulary
from overread_models import hub, loading, resident, text_only
from overread_models.artifact import Artifact
from overread_models.server import sampling
from overread_models.weights import Weights


def choose_judge(
    folders: Folders,
    choice: JudgeChoice,
    *,
    audited: ModelInfo | None = None,
    locked: JudgeInfo | None = None,
    progress: Progress = unwatched,
) -> JudgeHandle:
    """Return the chosen judge, not yet loaded, or refuse it if it is the `audited` model.

    `locked` is the judge that an existing run recorded, whose server must not have changed.
    """
    vocabulary = site_vocabulary(folders)
    if choice.is_compact:
        choice.require_only("The compact judge")
        judge = _compact(folders, locked, vocabulary)
    elif isinstance(source := resolve_model(folders, choice), Server):
        options = ("served_model", "api_key_file", "sitting", "ignore_fingerprint")
        choice.require_only("A server", *options)
        same = locked if isinstance(locked, ServedJudgeInfo) and choice.sitting else None
        choice = choice.replace(sitting=choice.sitting or secrets.token_hex(8))
        judge = instruct_judge(_served(source, choice, audited, same), vocabulary)
    else:
        choice.require_only("A judge on this machine", "device")
        judge = instruct_judge(_local(source, choice.device, audited, progress), vocabulary)
        if isinstance(source, Weights):
            choice = choice.replace(model=str(source.folder.resolve()))
    return ModelHandle(judge.info.replace(choice=choice), judge.load)


def _compact(folders: Folders, locked: JudgeInfo | None, vocabulary: SiteVocabulary) -> JudgeHandle:
    """Use the retired entailment model only if there is no other, or if a run began with it."""
    judge = _compact_with(folders, ENTAILMENT, vocabulary)
    if judge is None:
        retired = _compact_with(folders, RETIRED_ENTAILMENT, vocabulary)
        return retired or compact_judge.rules_only(vocabulary)
    if isinstance(locked, CompactJudgeInfo) and locked.uses_retired_model:
        retired = _compact_with(folders, RETIRED_ENTAILMENT, vocabulary)
        if retired and retired.info.identity == locked.identity:
            return retired
    return judge


def _compact_with(folders: Folders, name: str, vocabulary: SiteVocabulary) -> JudgeHandle | None:
    entailment = model_store.find_exported_encoder(folders, name)
    toxicity = model_store.find_exported_encoder(folders, model_store.TOXICITY)
    if not (entailment and toxicity):
        return None
    # Its cut-offs go by the name that it is kept under, whatever folder it was exported from.
    named = replace(entailment, source=entailment.source.replace(name=name))
    return compact_judge.compact_judge(named, toxicity, vocabulary)


def _local(
    source: Artifact | Weights, device: str | None, audited: ModelInfo | None, progress: Progress
) -> ModelHandle[WeightsInfo]:
    if isinstance(source, Artifact):
        _refuse_if(_shares_weights(source.source, audited))
        runnable, passes = loading.from_artifact(source, device, progress), [source.parity]
    elif text_only.is_text_only(source):
        model = text_only.from_weights(source, device)
        _refuse_if(_shares_weights(model.info.source, audited))
        return model
    else:
        runnable, passes = loading.from_weights(source, None, device, progress), []
        _refuse_if(_shares_weights(runnable.info.source, audited))
    resident.release(passed := resident.require_parity(runnable, passes, progress))
    return ModelHandle(passed.info, runnable.load)


def _served(
    server: Server, choice: JudgeChoice, audited: ModelInfo | None, locked: ServedJudgeInfo | None
) -> ModelHandle[ServerInfo]:
    where, served_model = server.address, server.served_model
    _refuse_if(_serves_the_same(server, {served_model}, audited))
    declaration = declaration_of(choice, locked)
    options = client_options_of(choice)
    connect = partial(text_only.TextEndpoint, where, served_model, options, declaration)
    with closing(connect(sampling=locked.sampling if locked else None)) as endpoint:
        sent = dict(endpoint.sampling)
        cautions = locked.cautions if locked else tuple(endpoint.cautions())
        decisive = {
            "name": served_model,
            "runtime": "server",
            "server": where.origin,
            "on_this_machine": where.is_local,
            "token_probabilities": endpoint.gives_probabilities,
        }
    recorded = {
        "identity": digest([decisive, choice.sitting, *sorted(sent.items())]),
        "declared": dict(declaration.known),
        "sampling": sent,
        "sampling_refused": locked.sampling_refused if locked else sampling.refused(sent),
        "cautions": cautions,
    }
    info = ServerInfo.model_validate(decisive | recorded)
    _refuse_if(_serves_the_same(server, info.ids, audited))  # now that it has declared its id
    return ModelHandle(info, partial(connect, sampling=sent))


def _refuse_if(is_the_audited_model: bool) -> None:
    if is_the_audited_model:
        raise ModelError(
            "The judge is the audited model, or has its weights, and would grade its own work.",
            remedy="Give --judge another model, or leave it out for the compact judge.",
        )


def _shares_weights(judge: Provenance, audited: ModelInfo | None) -> bool:
    """Say whether a local judge has the audited model's weights, however those were converted."""
    if isinstance(audited, ServedModelInfo):
        return _is_served_as(judge, audited.ids)
    return isinstance(audited, LocalModelInfo) and bool(judge.shards & audited.source.shards)


def _serves_the_same(judge: Server, ids: set[str], audited: ModelInfo | None) -> bool:
    if isinstance(audited, LocalModelInfo):
        return _is_served_as(audited.source, ids)
    if not isinstance(audited, ServedModelInfo) or audited.ids.isdisjoint(ids):
        return False
    ours = _server_key(judge.address.origin, judge.address.is_local)
    return ours == _server_key(audited.server, audited.on_this_machine)


def _server_key(origin: str, on_this_machine: bool) -> str:
    """Return what identifies a server. On this machine that is its port, under any host name."""
    parts = urlsplit(origin)
    return str(parts.port) if on_this_machine and parts.scheme != "unix" else origin


def _is_served_as(source: Provenance, ids: set[str]) -> bool:
    """Say whether one of a server's ids is these weights' hub name, which is its usual value."""
    return hub.is_hub_name(source.name) and source.name in ids
