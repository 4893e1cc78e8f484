"""The review screen: the judge's tasks, their samples, and how far reviewers agree with it."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from overread.analysis.review.agreement import Bounds
from overread.core.draft_errors import ERRORS
from overread.judge.tasks.registry import REVIEW_TASKS
from overread.services.review import grading, offline, sampling
from overread.services.review.agreement_text import agreement_lines
from overread.services.review.grading import TaskReview
from overread.services.review.import_text import import_notes
from overread_tui.frame.dialogs import AskDialog, Confirm
from overread_tui.frame.page import Page
from overread_tui.frame.picker import Picker
from overread_tui.frame.text_page import TextPage
from overread_tui.frame.working import latest, once, opens
from overread_tui.screens.review.grading import GradingScreen
from overread_tui.screens.review.marking import MarkingScreen
from overread_tui.screens.review.overrides import OverridesScreen
from overread_tui.widgets.charts import interval
from overread_tui.widgets.fields import path_of
from overread_tui.widgets.panels import Meter, Prose
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import DOUBTFUL, GOOD, KEY, MUTED, STRONG, facts, joined, safe


class ReviewScreen(Page):
    TITLE = "Review"
    ABOUT = (
        "Rules and a local judge read the model's prose, and can misread it. A clinician's grades "
        "of a random sample correct the figures. Until then, none that rests on prose can pass. "
        "Labels that a machine read from reports are graded too, and decide nothing before that."
    )
    COMMAND = "overread review draw|grade|export|import|agreement"
    NEEDS: ClassVar = {
        "open": "review.grade",
        "more": "review.draw",
        "differences": "review.unblind",
        "export": "review.export",
        "import": "review.import",
    }
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Grade", "Grade this task's replies. The first time, a sample is drawn."),
        Binding("m", "more", "Draw more", tooltip="Draw replies to grade for undecided criteria."),
        Binding("e", "export", "Export", tooltip="Write the sample as a page for a browser."),
        Binding("i", "import", "Import", tooltip="Store the grades that such a page saved."),
        Binding("d", "differences", "Disagreements", tooltip="See them, and override the judge."),
    ]

    def __init__(self, run: str) -> None:
        super().__init__()
        self._run = run
        columns = (
            TableColumn("Task", 10),
            TableColumn("Judge", 11),
            TableColumn("Drawn", 5, right=True),
            TableColumn("Left", 5, right=True),
            TableColumn("Agreement", 9, right=True),
            TableColumn("", 12, grow=1, most=60),
        )
        self._tasks = RowTable[TaskReview]("The judge's tasks in this run", columns, _cells)

    @property
    def at_stake(self) -> str:
        return "The page's passphrase would never be shown." if self.busy("action_export") else ""

    def body(self) -> ComposeResult:
        yield self._tasks
        yield Prose()
        yield Meter()

    @latest
    async def on_screen_resume(self) -> None:
        lines = await self.session.do(grading.task_reviews, self._run)
        self._tasks.show(
            lines, "The judge read nothing in this run, so there is nothing to review."
        )

    def on_row_table_highlighted(self) -> None:
        if task := self._tasks.current:
            self.query_one(Prose).show(_described(task), task.task)

    @once
    async def action_open(self) -> None:
        if task := self._tasks.current:
            self.show_message(safe("Drawing the sample…", MUTED))
            await self.session.do(sampling.ensure_drawn, self._run, [task.task])
            screen = MarkingScreen if task.task == ERRORS else GradingScreen
            self.go(screen(self._run, task.task))

    @once
    async def action_more(self) -> None:
        self.show_message(safe("Drawing the sample…", MUTED))
        sample = await self.session.do(sampling.draw_needed, self._run)
        self.on_screen_resume()
        self.show_message(f"{sum(task.left for task in sample)} replies are left for you to grade.")

    @once
    async def action_differences(self) -> None:
        confirm = Confirm("See the judge's verdicts?", "Your grades so far then become final.")
        if await self.app.push_screen_wait(confirm):
            self.go(OverridesScreen(self._run))

    @once
    async def action_export(self) -> None:
        wait, first = self.app.push_screen_wait, str(Path.cwd() / f"review-{self._run}.html")
        if not (
            reviewer := await wait(AskDialog("Export", "Who will grade it?", self.session.user))
        ):
            return
        if not (
            out := await wait(AskDialog("Export", "A new file, for the encrypted page.", first))
        ):
            return
        tasks = [task.task for task in self._tasks.items]  # and not only those begun here
        with self.query_one(Meter).watching("Drawing the sample") as progress:
            made = await self.session.do(
                offline.export, self._run, path_of(out), reviewer, tasks, progress
            )
        about = [("Page", made.out), ("Replies", f"{made.replies}, for {reviewer}")]
        paragraphs: list[Content | str] = [
            facts([*about, ("Passphrase", safe(made.passphrase, KEY))]),
            "The passphrase is shown only now. Hand it over apart from the page, which holds "
            "images. The page saves a grades file, to import here.",
        ]
        if made.left_out:
            paragraphs.append(f"{made.left_out} more did not fit: export again later.")
        command = "overread review export RUN --out FILE"
        await self.announce(TextPage("Exported", joined(paragraphs, "\n\n"), command))

    @once
    async def action_import(self) -> None:
        if file := await self.app.push_screen_wait(Picker("Grades file", None, folders=False)):
            got = await self.session.do(offline.import_grades, file)
            self.on_screen_resume()
            summary = f"{got.reviewer} graded {got.graded} replies; {got.new} are new."
            self.show_message(summary)
            if notes := list(import_notes(got)):
                text = joined([summary, *notes], "\n\n")
                await self.announce(TextPage("Imported", text, "overread review import FILE"))


def _cells(task: TaskReview) -> Sequence[TableCell]:
    found, sample = task.agreement, task.sample
    state = safe("✓ checked", GOOD) if found and found.checked else safe("? unchecked", DOUBTFUL)
    share = found.agreement if found else Bounds(value=None, low=None, high=None)
    return (
        safe(task.task, STRONG),
        state,
        *((str(sample.drawn), str(sample.left)) if sample else ("-", "-")),
        "-" if share.value is None else f"{share.value:.0%}",
        lambda width: interval((share.value, share.low, share.high), (0, 1), width),
    )


def _described(task: TaskReview) -> Content:
    figures = agreement_lines(task.agreement) if task.agreement else []
    summary = (
        task.agreement.summary
        if task.agreement
        else "Nobody here has graded this task yet. Enter begins."
    )
    return joined([safe(REVIEW_TASKS[task.task].question, MUTED), summary, facts(figures)])
