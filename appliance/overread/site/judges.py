"""From what a user names as the judge to one that may judge."""

from dataclasses import asdict, dataclass

from overread.core.errors import ModelError
from overread.core.exchange import Participant
from overread.core.progress import Progress, unwatched
from overread.judge import compact
from overread.site import models
from overread.site.folders import Folders


@dataclass(frozen=True, slots=True)
class JudgeChoice:
    """`model` is an artifact's name, a weights folder or a server's URL. None is the compact judge.

    A run stores it, so `--resume` needs none of it again.
    """

    model: str | None = None
    served_model: str | None = None
    api_key_file: str | None = None
    device: str | None = None


def chosen_judge(
    folders: Folders,
    choice: JudgeChoice = JudgeChoice(),
    *,
    candidate: Participant | None = None,
    progress: Progress = unwatched,
) -> Participant:
    """The judge, not yet loaded. It is never `candidate`, the audited model."""
    if choice.model:
        raise ModelError("Only the compact judge is here.", remedy="Leave --judge out.")
    judge = _compact(folders)
    return Participant({**judge.description, "choice": asdict(choice)}, judge.load)


def _compact(folders: Folders) -> Participant:
    entailment = models.exported(folders, models.ENTAILMENT)
    toxicity = models.exported(folders, models.TOXICITY)
    return (
        compact.compact_judge(entailment, toxicity)
        if entailment and toxicity
        else compact.RULES_ONLY
    )
