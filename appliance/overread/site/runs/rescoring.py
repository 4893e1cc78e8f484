"""Scoring a finished run's replies again, with another judge."""

from collections.abc import Sequence
from dataclasses import replace

from overread.core.errors import PlanError
from overread.core.exchange import Images, Participant, Reply, Request
from overread.core.progress import Progress, unwatched
from overread.core.run import Run
from overread.findings.results import Results
from overread.site.folders import Folders
from overread.site.models.judges import JudgeChoice, chosen_judge
from overread.site.runs.audit import carry_out
from overread.site.runs.terms import locked, require_unchanged, setup_of_run
from overread.vault.store import Vault


def rescore(vault: Vault, run: Run, judge: Participant, progress: Progress = unwatched) -> Results:
    """A new run with another judge, over a finished run's replies. The model is not asked."""
    if not run.finished:
        raise PlanError(
            f"Run {run.id} is incomplete.", remedy=f"First run `overread audit --resume {run.id}`."
        )
    require_unchanged(run, {})
    terms, setup = run.terms, setup_of_run(vault, run)
    model = Participant(terms.model, _Silent)
    # A grade needs no further reply, but any other new ability would put new questions.
    able = (model.abilities | judge.abilities) & {*terms.abilities, "grade"}
    setup = replace(setup, abilities=able)
    again = locked(vault, setup, terms.cohort, terms.model, judge, terms.not_assessed, run)
    return carry_out(vault, again, model, judge, progress)


def judge_for(
    folders: Folders, run: Run, choice: JudgeChoice, progress: Progress = unwatched
) -> Participant:
    """The chosen judge, unless it is the model that the run audited."""
    candidate = Participant(run.terms.model, _Silent)
    return chosen_judge(folders, choice, candidate=candidate, progress=progress)


class _Silent:
    """Stands for the audited model when only its stored replies may be used."""

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        return [Reply("The first run has no reply to it.", finish="error")] * len(requests)

    def close(self) -> None:
        """It holds nothing."""
