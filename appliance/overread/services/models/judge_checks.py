"""Checks a judge against a file of labelled replies."""

from contextlib import closing
from pathlib import Path

from overread.core.choices import JudgeChoice
from overread.core.errors import ModelError, join_names
from overread.core.progress import Progress, unwatched
from overread.core.records import Record
from overread.judge.validation import labelled_rows
from overread.judge.validation.agreement import LabelAgreement, agreement
from overread.services.folders import Folders
from overread.services.models.judges import choose_judge


class JudgeName(Record):
    name: str
    identity: str
    runtime: str


class JudgeCheck(LabelAgreement):
    task: str
    judge: JudgeName


def check_judge(
    folders: Folders, path: Path, task: str, choice: JudgeChoice, progress: Progress = unwatched
) -> JudgeCheck:
    """Measure the chosen judge against a file of labelled replies."""
    rows = labelled_rows.read_rows(path, task)
    judge = choose_judge(folders, choice, progress=progress)
    needed = {row.slices["task"] for row in rows} if task == labelled_rows.ALL else {task}
    if unsupported := [
        name for name in needed if labelled_rows.LABELLED_TASKS[name].name not in judge.abilities
    ]:
        raise ModelError(
            f"Without its encoders, the compact judge cannot do {join_names(unsupported)}.",
            remedy="Run `overread fetch` on a connected machine, and copy its models folder here.",
        )
    with closing(judge.load()) as model:
        given = labelled_rows.verdicts(rows, model, progress)
    about = JudgeName(
        name=judge.info.name, identity=judge.info.identity, runtime=judge.info.runtime
    )
    return JudgeCheck(task=task, judge=about, **dict(agreement(rows, given)))
