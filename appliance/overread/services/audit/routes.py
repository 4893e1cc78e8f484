"""Finds what a model and a judge can do, for a plan's check. Neither is loaded."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from overread.analysis.plan_check.record import ANY_ROUTE, LOCAL_ABILITIES, Hindrance, Route
from overread.core.choices import JudgeChoice, ModelChoice
from overread.core.model_info import TEXT_ONLY
from overread.core.provenance import ParityPass
from overread.judge.tasks.registry import TASKS
from overread.services.audit.spec import AuditSpec
from overread.services.folders import Folders
from overread.services.models.drafts.loading import load_drafts
from overread.services.models.judges import choose_judge
from overread.services.models.model_store import GENERAL_ENCODER, find_exported_encoder
from overread.services.models.resolver import Server, client_options_of, resolve_model
from overread.vault.store import Vault
from overread_models import gpu
from overread_models.artifact import Artifact
from overread_models.server.endpoint import Endpoint


def route_of(folders: Folders, spec: AuditSpec) -> Route:
    """Return a spec's route. A server is greeted, to learn whether it gives probabilities."""
    if spec.reports:
        route = Route("drafts", "a vendor's drafts", "", frozenset(), probabilities=False)
    elif spec.model.model:
        route = _of_model(folders, spec.model)
    else:
        route = replace(ANY_ROUTE, abilities=LOCAL_ABILITIES)
    judge, tasks = _judge(folders, spec.judge)
    can_mine = find_exported_encoder(folders, GENERAL_ENCODER) is not None
    return replace(route, judge=judge, abilities=route.abilities | tasks, can_mine=can_mine)


def with_drafts(vault: Vault, route: Route, cohort: str, path: Path) -> Route:
    """Return the route of a vendor's drafts, with what reading them shows."""
    info = load_drafts(vault, cohort, path).info
    cases = info.matched + info.cases_without_report
    return replace(
        route,
        model=f"{route.model}, for {info.matched} of {cases} cases",
        abilities=route.abilities | set(info.abilities),
        without_draft=info.cases_without_report / cases,
    )


def _of_model(folders: Folders, choice: ModelChoice) -> Route:
    source = resolve_model(folders, choice)
    if isinstance(source, Server):
        options = client_options_of(choice)
        with closing(Endpoint(source.address, source.served_model, options)) as endpoint:
            gives = endpoint.gives_probabilities
        kind = f"a server that gives {'' if gives else 'no '}probabilities"
        abilities = frozenset({"questions"} if gives else {"questions", TEXT_ONLY})
        return Route("server", f"{source.served_model}, on {kind}", "", abilities, gives)
    if not isinstance(source, Artifact):
        return Route("weights", "weights, run as published", "", LOCAL_ABILITIES)
    route = Route("conversion", f"the conversion {source.folder.name}", "", LOCAL_ABILITIES)
    needs_a_gpu = source.runtime == "tensorrt" and choice.device != "cpu"
    if isinstance(source.parity, ParityPass) or not needs_a_gpu or gpu.find():
        return route
    pending = Hindrance(
        "the conversion's parity is pending, and this machine has no GPU to check it on",
        "Audit it on a machine with a GPU, or convert it for ONNX.",
    )
    return replace(route, hindrance=pending)


def _judge(folders: Folders, choice: JudgeChoice) -> tuple[str, frozenset[str]]:
    if choice.is_compact:
        judge = choose_judge(folders, choice)
        return judge.info.name, judge.abilities
    resolve_model(folders, choice)
    return "an instruct judge", frozenset(TASKS)
