"""Starting a run, and taking one to its end."""

import platform
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from overread import __version__, seal
from overread.battery.catalogue import planned, probes
from overread.core.errors import ModelError, PlanError
from overread.core.exchange import Participant, Role
from overread.core.plan import Plan, parse_plan
from overread.core.progress import Progress, unwatched
from overread.core.run import Run, Terms
from overread.core.selection import select
from overread.findings.census import census
from overread.findings.results import Results, results_of
from overread.judge import compact
from overread.runner import Runner
from overread.site.candidate import Choice, admitted
from overread.site.folders import Folders
from overread.vault.store import Vault

JUDGE = Participant(compact.DESCRIPTION, compact.CompactJudge)


@dataclass(frozen=True, slots=True)
class Order:
    """What a user asked for. `settings` override the plan; `model` holds fields of a `Choice`."""

    cohort: str | None
    plan_file: Path | None
    settings: Mapping[str, Any]
    model: Mapping[str, Any]
    resume: str | None = None


def prepare(
    folders: Folders, vault: Vault, order: Order, progress: Progress = unwatched
) -> tuple[Run, Participant]:
    """Start or reopen a run, once its model has been admitted."""
    if order.resume is None:
        plan, cohort = read_plan(order.plan_file, order.settings), order.cohort or ""
        select(vault.cohorts.load(cohort), plan)  # a typo should not wait for parity
        model = admitted(folders, vault, Choice(**order.model), progress=progress)
        return start(vault, cohort, plan, model), model

    run = vault.runs.get(order.resume)
    plan = read_plan(order.plan_file, order.settings, base=run.terms.plan)
    if plan != run.terms.plan or order.cohort not in (None, run.terms.cohort["name"]):
        raise PlanError(
            f"Run {run.id} was locked with another plan or cohort.",
            remedy="Give --resume alone, or start a new run.",
        )
    choice = Choice(**{**run.terms.model["choice"], **order.model})
    model = admitted(folders, vault, choice, resuming=run, progress=progress)
    reopen(vault, run, model)
    return run, model


def read_plan(path: Path | None, flags: Mapping[str, Any], base: Plan | None = None) -> Plan:
    """A plan file's settings, or else `base`'s, under those of the flags that were given."""
    try:
        filed = tomllib.loads(path.read_text("utf-8-sig")) if path else asdict(base or Plan())
    except ValueError as error:
        raise PlanError(
            f"The plan is not TOML in UTF-8: {error}.", remedy="Mend that place in the file."
        ) from None
    if (stated := filed.pop("format", 1)) != 1:
        raise PlanError(f"The plan has format {stated}.", remedy="This version reads format 1.")
    plan = parse_plan({**filed, **{name: v for name, v in flags.items() if v is not None}})
    planned(plan)
    return plan


def start(
    vault: Vault, cohort: str, plan: Plan, candidate: Participant, judge: Participant = JUDGE
) -> Run:
    """Lock a run's terms. Nothing is asked yet."""
    whole = vault.cohorts.load(cohort)
    selected = select(whole, plan)
    if not selected.cases:
        raise PlanError(f"Cohort {cohort} has no images.", remedy="Ingest studies into it first.")
    obstacles = {probe.id: probe.obstacle(selected) for probe in planned(plan)}
    terms = Terms(
        plan=plan,
        cohort={"name": cohort, "out_of": len(whole.cases), **census(selected, selected.findings)},
        model=candidate.description,
        judge=judge.description,
        probes={name: probes()[name].version for name, why in obstacles.items() if not why},
        not_assessed={name: why for name, why in obstacles.items() if why},
        environment={
            "overread": __version__,
            "python": platform.python_version(),
            "machine": platform.machine(),
            "seal": seal.level(),
        },
    )
    return vault.runs.start(terms, selected)


def reopen(vault: Vault, run: Run, candidate: Participant, judge: Participant = JUDGE) -> None:
    """Let a run go on, unless something that its terms name has changed."""
    terms = run.terms
    same = {
        "model or its runtime": candidate.description["identity"] == terms.model["identity"],
        "judge": judge.description["identity"] == terms.judge["identity"],
        "version of a probe": all(probes()[name].version == v for name, v in terms.probes.items()),
    }
    for what, holds in same.items():
        if not holds:
            raise ModelError(
                f"The {what} has changed since run {run.id} started.",
                remedy="Start a new run. It uses again every stored reply that still applies.",
            )
    vault.runs.reopen(run.id)


def carry_out(
    vault: Vault,
    run: Run,
    candidate: Participant,
    judge: Participant = JUDGE,
    progress: Progress = unwatched,
) -> Results:
    """Drive a started or reopened run to its end, and store its figures."""
    terms = run.terms
    cohort = vault.cohorts.load_part(terms.cohort["name"], vault.runs.subjects(run.id))
    running = [probes()[name] for name in terms.probes]
    participants: dict[Role, Participant] = {"candidate": candidate, "judge": judge}
    Runner(vault, run.id, running, cohort, terms.plan, participants, progress).drive()
    vault.runs.finish(run.id, results_of(vault, vault.runs.get(run.id)).figures)
    return results_of(vault, vault.runs.get(run.id))
