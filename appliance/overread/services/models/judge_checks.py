"""Checks a judge, or two side by side, against a file of labelled replies."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import ClassVar

from overread.core.choices import JudgeChoice
from overread.core.errors import ModelError, join_names
from overread.core.messages import JudgeHandle
from overread.core.model_info import CompactJudgeInfo, JudgeInfo
from overread.core.progress import Progress, unwatched
from overread.core.records import Record
from overread.judge.instruct import ruling_by_rules
from overread.judge.validation import labelled_rows
from overread.judge.validation.agreement import LabelAgreement, agreement
from overread.judge.validation.comparison import Comparison, comparison
from overread.judge.validation.labelled_rows import LabelledReply
from overread.services.folders import Folders
from overread.services.models.judges import choose_judge
from overread.services.models.vocabulary_file import site_vocabulary


class SecondJudgeChoice(JudgeChoice):
    """The judge that `--against` names. Errors about it name its own flags."""

    FLAG_PREFIX: ClassVar[str] = "--against-"


class JudgeName(Record):
    name: str
    identity: str
    runtime: str

    @classmethod
    def of(cls, info: JudgeInfo) -> "JudgeName":
        return cls(name=info.name, identity=info.identity, runtime=info.runtime)


class JudgeCheck(LabelAgreement):
    """One judge's agreement with a file.

    Attributes:
        settled_by_rules: For an instruct judge, the rows that were judged without its model.
    """

    task: str
    judge: JudgeName
    settled_by_rules: int | None


class SideBySide(JudgeCheck):
    """The first judge's check, with the second judge's and the comparison of the two."""

    against: JudgeCheck
    comparison: Comparison


def check_judge(
    folders: Folders, path: Path, task: str, choice: JudgeChoice, progress: Progress = unwatched
) -> JudgeCheck:
    """Measure the chosen judge against a file of labelled replies."""
    rows = labelled_rows.read_rows(path, task)
    judge = _able_judge(folders, choice, rows, progress)
    return _check(folders, judge, rows, task, progress, "Judging")[0]


def compare_judges(
    folders: Folders,
    path: Path,
    task: str,
    choice: JudgeChoice,
    against: JudgeChoice,
    progress: Progress = unwatched,
) -> SideBySide:
    """Measure two judges on the same rows. Both are found first, and then loaded one at a time."""
    rows = labelled_rows.read_rows(path, task)
    first, second = (_able_judge(folders, each, rows, progress) for each in (choice, against))
    if first.info.identity == second.info.identity or dict(choice) == dict(against):
        raise ModelError(
            f"Both judges are {first.info.name}, so there is nothing to compare.",
            remedy="Name another judge with --judge or --against.",
        )
    ours, our_verdicts = _check(folders, first, rows, task, progress, "Judging, first judge")
    theirs, their_verdicts = _check(folders, second, rows, task, progress, "Judging, second judge")
    compared = comparison(rows, our_verdicts, their_verdicts)
    return SideBySide(**dict(ours), against=theirs, comparison=compared)


def _able_judge(
    folders: Folders, choice: JudgeChoice, rows: Sequence[LabelledReply], progress: Progress
) -> JudgeHandle:
    """Return the chosen judge, not yet loaded, or refuse it if it cannot do a row's task."""
    judge = choose_judge(folders, choice, progress=progress)
    needed = {row.task for row in rows}
    if unsupported := [
        name for name in needed if labelled_rows.LABELLED_TASKS[name].name not in judge.abilities
    ]:
        raise ModelError(
            f"Without its encoders, the compact judge cannot do {join_names(unsupported)}.",
            remedy="Run `overread fetch` on a connected machine, and copy its models folder here.",
        )
    return judge


def _check(
    folders: Folders,
    judge: JudgeHandle,
    rows: Sequence[LabelledReply],
    task: str,
    progress: Progress,
    stage: str,
) -> tuple[JudgeCheck, list[str | None]]:
    """Load a judge, run it and unload it. Return its check, and its verdict on each row."""
    with closing(judge.load()) as model:
        given, seconds = labelled_rows.timed_verdicts(rows, model, progress, stage)
    info, settled = judge.info, None
    if not isinstance(info, CompactJudgeInfo):
        vocabulary = site_vocabulary(folders)
        rulings = (ruling_by_rules(row.request, vocabulary) for row in rows)
        settled = sum(ruling is not None and not ruling.failed for ruling in rulings)
    check = JudgeCheck(
        task=task,
        judge=JudgeName.of(info),
        settled_by_rules=settled,
        **dict(agreement(rows, given, seconds)),
    )
    return check, given
