"""The screens that list the cases behind one figure, and show one case in full."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.content import Content
from textual.widgets import Static

from overread.analysis import formatting
from overread.analysis.cases.case_list import ORDERS, VALUE, CaseEntry, Query, facets, tag_name
from overread.analysis.label_sources import CORRECTED_LABELS
from overread.analysis.overview.words import several
from overread.core.review import GOLD_OF
from overread.services.audit import case_lookup
from overread.services.audit.case_lookup import RunMetric
from overread.services.review import studies
from overread_tui.frame.dialogs import AskDialog, Choose
from overread_tui.frame.working import latest, once, opens
from overread_tui.frame.zoom import ZoomingPage
from overread_tui.session import apart
from overread_tui.widgets.case_detail import CaseDetailView, replies
from overread_tui.widgets.gallery import Gallery
from overread_tui.widgets.metric_tables import full_name
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import GOOD, MUTED, STRONG, caution, joined, line, safe

_AT_ONCE = 200
"""Cases to show before all have been read."""
_DWELL = 0.12
"""Seconds that the cursor rests on a case before it is opened, and the view logged."""
_MOST_LEVELS = 30
_ALL = "every case"
_ORDERS = ("the worst first", "the best first", "as they were asked", "by id", "by patient")


class _CasePage(ZoomingPage):
    """A page that shows the detail of one of a figure's cases."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("d", "draft", "Draft/images", tooltip="Turn between the draft and its images."),
        Binding("c", "condition", "Condition", tooltip="Show the next condition's images."),
        Binding("z", "zoom", "Zoom", tooltip="Look closely at the images."),
    ]

    def __init__(self, run_metric: RunMetric) -> None:
        super().__init__()
        self._run_metric = run_metric
        self._view = CaseDetailView()

    async def show_case(self, entry: CaseEntry | None) -> None:
        detail = (
            await self.session.do(case_lookup.open_case, self._run_metric, entry) if entry else None
        )
        for brief in self.query("#brief").results(Prose):
            brief.show(replies(detail) if detail else Content(), "Replies")
        if self._view.display:
            self._view.show(self._run_metric.metric.label, detail)
            self.refresh_bindings()
            await self.show_new_images()

    @property
    def galleries(self) -> list[Gallery]:
        return self._view.galleries if self._shows_images else []

    @property
    def _shows_images(self) -> bool:
        return self._view.display and not self._view.shows_a_draft

    def offers(self, action: str) -> bool:
        if action == "draft":
            return self._view.display and self._view.has_drafts
        if action == "condition":
            return self._shows_images and self._view.has_hidden_images
        return self._shows_images if action in ("zoom", "text") else super().offers(action)

    def action_draft(self) -> None:
        had_focus = self._view.has_focus_within
        self._view.next_page()
        if had_focus:
            self.call_after_refresh(self.focus_next, "CaseDetailView Prose")

    def action_condition(self) -> None:
        self._view.next_condition()

    def on_case_detail_view_condition_changed(self) -> None:
        self.refresh_bindings()
        self.redraw_images()


class CasesScreen(_CasePage):
    TITLE = "Cases"
    ABOUT = (
        "Every observation that this figure was made from. In a share, a value of 1 counts towards "
        "it and 0 does not; a word in its place says why a case was left out. Each view is logged."
    )
    COMMAND = "overread cases METRIC --run RUN --by TAG=LEVEL --where TAG=LEVEL --search TEXT"
    AUTO_FOCUS = "RowTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Open", "See the image, the prompts and the replies."),
        Binding("slash", "search", "Search", tooltip="Find text in prompts and replies."),
        Binding("f", "filter", "Filter", tooltip="Keep only the cases with some value."),
        Binding("s", "sort", "Sort", tooltip="Change the order."),
    ]

    def __init__(self, run_metric: RunMetric, query: Query | None = None) -> None:
        super().__init__(run_metric)
        self._all: Sequence[CaseEntry] | None = None
        self._query = query or Query()
        self._tags: list[str] = []
        self._rows = RowTable[CaseEntry]("Cases", (TableColumn("No.", 5),), self._cells, id="cases")
        self._shown_entry: CaseEntry | None = None

    def body(self) -> ComposeResult:
        yield Static(self._heading(), classes="lead")
        with Container(classes="split"):
            yield self._rows
            yield self._view.add_class("if-wide")
        yield Prose("Replies", id="brief")

    @once
    async def on_mount(self) -> None:
        await self._list(await self.session.do(case_lookup.first, self._run_metric, _AT_ONCE))
        self._all = await self.session.do(case_lookup.entries, self._run_metric)
        if erased := self._run_metric.erased(self._all):
            self.show_message(
                caution(f"{several(erased, 'case')} of this figure: erased since the run.")
            )
        self._apply_query()

    def on_resize(self) -> None:
        self._shown_entry = None
        self._show_current()

    def on_row_table_highlighted(self) -> None:
        self._show_current()

    @latest
    async def _show_current(self) -> None:
        await asyncio.sleep(_DWELL)
        if self.is_active and (entry := self._rows.current) != self._shown_entry:
            self._shown_entry = None
            await self.show_case(entry)
            self._shown_entry = entry

    def on_screen_resume(self) -> None:
        self._show_current()

    def action_open(self) -> None:
        if self._rows.items:
            self.go(CaseScreen(self._run_metric, self._rows))

    @once
    async def action_search(self) -> None:
        ask = AskDialog(
            "Search", "Text in a prompt or a reply, or an id. Blank shows all.", self._query.search
        )
        if (sought := await self.app.push_screen_wait(ask)) is not None:
            self._set_query(replace(self._query, search=sought.strip()))

    @once
    async def action_filter(self) -> None:
        """Add a filter. Each one narrows the list further."""
        where = {
            f"{tag_name(tag)}: {level}": (tag, level, count)
            for tag, levels in (await apart(facets, self._rows.items)).items()
            for level, count in sorted(levels.items())
            if 1 < len(levels) <= _MOST_LEVELS
        }
        options = {_ALL: "", **{name: several(n, "case") for name, (*_, n) in where.items()}}
        if chosen := await self.app.push_screen_wait(Choose("Keep only", options)):
            kept = (
                {} if chosen == _ALL else {**self._query.where, where[chosen][0]: where[chosen][1]}
            )
            self._set_query(replace(self._query, where=kept))

    @once
    async def action_sort(self) -> None:
        options = dict(zip(ORDERS, _ORDERS, strict=True))
        options |= {tag: tag_name(tag).lower() for tag in self._tags}
        if order := await self.app.push_screen_wait(Choose("Sort", options, self._query.order)):
            self._set_query(replace(self._query, order=order))

    def _set_query(self, query: Query) -> None:
        self._query, self._rows.cursor = query, 0
        self._apply_query()

    @latest
    async def _apply_query(self) -> None:
        if self._all is not None:
            await self._list(self._all)

    async def _list(self, entries: Sequence[CaseEntry]) -> None:
        query, rows = self._query, self._rows
        kept = await self.session.do(case_lookup.filter_cases, self._run_metric, entries, query)
        found = await apart(facets, entries[:: len(entries) // 1000 + 1])
        self._tags = [tag for tag in found if tag not in (VALUE, *self._run_metric.figure.by)]
        widths = [max(len(tag_name(t)), min(max(map(len, found[t])), 22)) for t in self._tags]
        columns = [
            TableColumn("No.", max(len(str(len(entries))), 3), right=True),
            TableColumn("Case", 8),
            TableColumn("Value", max(map(len, [*found.get(VALUE, ()), "Value"]))),
        ]
        for tag, width in zip(self._tags, widths, strict=True):
            needs = sum(column.width + 2 for column in columns) + width + 3
            columns.append(TableColumn(tag_name(tag), width, needs=needs))
        rows.columns = columns
        if rows.cursor and rows.current in kept:
            rows.cursor = kept.index(rows.current)
        filters = [f"{tag_name(tag).lower()} {level}" for tag, level in query.where.items()]
        if query.search:
            filters.append(f"with “{query.search}”")
        part = f"{len(kept):,} of " if filters else ""
        title = ", ".join([f"{part}{several(len(entries), 'case')}", *filters, f"by {query.order}"])
        rows.border_title = safe("Reading the rest…" if self._all is None else title)
        rows.show(kept, "No case fits. Press f or / to widen." if entries else "It has no cases.")

    def _cells(self, entry: CaseEntry) -> Sequence[TableCell]:
        levels = (entry.seen.by.get(tag, "") for tag in self._tags)
        return (str(entry.number), safe(entry.case, MUTED), safe(entry.value, STRONG), *levels)

    def _heading(self) -> Content:
        metric, figure = self._run_metric.metric, self._run_metric.figure
        value, interval, count, _ = formatting.cells(metric, figure)
        name = full_name(self._run_metric.metric, figure.by)
        summary = line(safe(f"{name}  {value}", STRONG), f"  {interval}  ", safe(count, MUTED))
        return joined([summary, safe(metric.meaning, MUTED)])


class CaseScreen(_CasePage):
    ABOUT = (
        "Each image is as the model saw it, and each prompt is exact. The line after an arrow is "
        "the raw reply, or the options' probabilities. The top says how the replies were read. "
        "Most of the judge's scores run from 0 to 1, and 0.5 or more counts as yes. Brackets "
        "in a prompt mark where each image was, and ▲ marks the prompts whose images are above. "
        "A draft stands beside the signed report, and each error that the judge found is "
        "underlined, with its number, kind and weight after it."
    )
    COMMAND = (
        "overread cases METRIC --run RUN --show NUMBER\n"
        "overread review accession CASE\noverread review correct CASE --to LABEL --reason TEXT"
    )
    NEEDS: ClassVar = {"accession": "review.accession", "correct": "review.correct"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "turn(-1)", "Previous", priority=True, tooltip="The previous case."),
        Binding("right", "turn(1)", "Next", priority=True, tooltip="The next case."),
        Binding("a", "accession", "Accession", tooltip="Show the study's number. This is logged."),
        Binding("l", "correct", "Label", tooltip="Correct the case's label, with a reason."),
        Binding("t", "text", "Text only", tooltip="Hide the images, or show them again."),
    ]

    def __init__(self, run_metric: RunMetric, rows: RowTable[CaseEntry]) -> None:
        super().__init__(run_metric)
        self._rows = rows

    def body(self) -> ComposeResult:
        yield self._view

    def on_mount(self) -> None:
        self._show_current()

    def action_turn(self, step: int) -> None:
        if 0 <= self._rows.cursor + step < len(self._rows.items):
            self._rows.go_to(self._rows.cursor + step)
            self.show_message()
            self._show_current()

    def action_text(self) -> None:
        self.toggle_class("-text")

    @once
    async def action_accession(self) -> None:
        if entry := self._rows.current:
            number = await self.session.do(studies.accession_number, entry.seen.subjects[0].id)
            if entry == self._rows.current:
                said = safe(f"Case {entry.case} has the accession number ", MUTED)
                self.show_message(line(said, safe(number, STRONG)))

    @once
    async def action_correct(self) -> None:
        if not (entry := self._rows.current):
            return
        case = entry.seen.subjects[0].id
        labels = await self.session.do(studies.labels_of, case)
        finding: str | None = next(iter(labels))
        if len(labels) > 1:
            finding = await self.app.push_screen_wait(Choose("Correct the label for", labels))
        if finding is None:
            return
        [answer] = GOLD_OF.keys() - {labels[finding]}
        why = f"Why is {finding} {answer}, and not {labels[finding]}? {CORRECTED_LABELS[1]}"
        reason = await self.app.push_screen_wait(AskDialog("Correct the label", why))
        if reason is not None:
            await self.session.do(studies.correct_label, case, answer, reason, finding)
            done = f"✓ {finding}: {answer} from now on. On the run's screen, l amends the run."
            self.show_message(safe(done, GOOD))

    @latest
    async def _show_current(self) -> None:
        await self.show_case(self._rows.current)
        self.retitle(f"{self._rows.cursor + 1:,} of {len(self._rows.items):,}")
        self.call_after_refresh(lambda: self.focused or self.focus_next())
