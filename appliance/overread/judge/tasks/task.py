"""What a judge's task is: its scale, its rubrics, and what a request for it must hold."""

from dataclasses import dataclass
from functools import cached_property

from overread.core.messages import Judgement
from overread.judge.data_files import rubrics
from overread.judge.tasks.scales import Scale

UNSURE = "unsure"


@dataclass(frozen=True)
class JudgeTask:
    """One kind of question about a reply, which a judge and a clinician can both answer.

    Attributes:
        name: Its name in requests, grades and reports.
        question: What a clinician is asked.
        if_empty: The answer for a reply with no words, which needs no judge.
        reference: What a clinician sees above the reference. A task without this takes none.
        needs_options: The request lists the options that the reply may have chosen.
        labelled_as: Its name in a file of labelled replies, if a judge can be measured on it.
    """

    name: str
    question: str
    scale: Scale
    if_empty: str
    reference: str = ""
    needs_options: bool = False
    labelled_as: str = ""

    @cached_property
    def rubric(self) -> str:
        """What an instruct judge is asked. It is kept in `data/`."""
        return str(rubrics()["tasks"][self.name]["rubric"])

    def why_unfit(self, want: Judgement) -> str | None:
        if self.reference and not want.reference.strip():
            return f"The task `{self.name}` needs a reference."
        if self.needs_options and not want.options:
            return f"The task `{self.name}` needs options."
        return None


def cannot_tell(want: Judgement) -> str:
    """Return the answer of a reviewer who cannot tell. "Unsure" may be one of the options."""
    return "cannot_tell" if UNSURE in dict(want.options) else UNSURE
