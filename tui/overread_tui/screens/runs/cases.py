"""The cases behind one figure, and each of them whole."""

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
from overread.analysis.case_list import ORDERS, VALUE, CaseEntry, Query, facets, tag_name
from overread.services.audit import case_lookup
from overread.services.audit.case_lookup import RunMetric
from overread_tui.frame.dialogs import AskDialog, Choose
from overread_tui.frame.page import Page
from overread_tui.frame.working import latest, once, opens
from overread_tui.frame.zoom import Zoom
from overread_tui.session import apart
from overread_tui.widgets.case_detail import CaseDetailView, replies
from overread_tui.widgets.metric_tables import full_name
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.picture import PictureView
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import DOUBTFUL, MUTED, STRONG, counted, joined, line, safe

_AT_ONCE = 200
"""Cases to show before all have been read."""
_DWELL = 0.12
"""Seconds that the cursor rests on a case before it is opened, and the look logged."""
_MOST_LEVELS = 30
_ALL = "every case"
_ORDERS = ("the worst first", "the best first", "as they were asked", "by id", "by patient")


class _Looking(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("z", "zoom", "Zoom", tooltip="Look closely at the images."),
    ]

    def __init__(self, trail: RunMetric) -> None:
        super().__init__()
        self._trail = trail
        self._view = CaseDetailView()

    async def look_at(self, entry: CaseEntry | None) -> None:
        looked = await self.session.do(case_lookup.open_case, self._trail, entry) if entry else None
        for brief in self.query("#brief").results(Prose):
            brief.show(replies(looked) if looked else Content(), "Replies")
        if self._view.display:
            images = await self.session.do(case_lookup.images, looked) if looked else {}
            self._view.show(self._trail.metric.label, looked, images)

    def offers(self, action: str) -> bool:
        return action != "zoom" or self._view.display

    def action_zoom(self) -> None:
        if shown := [
            (p.image, str(p.border_title or "")) for p in self.query(PictureView) if p.image
        ]:
            self.go(Zoom(*shown))


class CasesScreen(_Looking):
    TITLE = "Cases"
    ABOUT = (
        "Every observation that this figure was made from. In a share, a value of 1 counts towards "
        "it and 0 does not; a word in its place says why a case was left out. Each look is logged."
    )
    COMMAND = "overread cases METRIC --run RUN --by TAG=LEVEL --where TAG=LEVEL --search TEXT"
    AUTO_FOCUS = "RowTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Open", "See the image, the prompts and the replies."),
        Binding("slash", "search", "Search", tooltip="Find text in prompts and replies."),
        Binding("f", "filter", "Filter", tooltip="Keep only the cases with some value."),
        Binding("s", "sort", "Sort", tooltip="Change the order."),
    ]

    def __init__(self, trail: RunMetric, query: Query | None = None) -> None:
        super().__init__(trail)
        self._all: Sequence[CaseEntry] | None = None
        self._query = query or Query()
        self._tags: list[str] = []
        self._rows = RowTable[CaseEntry]("Cases", (TableColumn("No.", 5),), self._cells, id="cases")
        self._looked: CaseEntry | None = None

    def body(self) -> ComposeResult:
        yield Static(self._heading(), classes="lead")
        with Container(classes="split"):
            yield self._rows
            yield self._view.add_class("if-wide")
        yield Prose("Replies", id="brief")

    @once
    async def on_mount(self) -> None:
        await self._list(await self.session.do(case_lookup.first, self._trail, _AT_ONCE))
        self._all = await self.session.do(case_lookup.entries, self._trail)
        if erased := self._trail.erased(self._all):
            self.show_message(
                safe(f"! {counted(erased, 'case')} of this figure: erased since the run.", DOUBTFUL)
            )
        self._narrow()

    def on_resize(self) -> None:
        self._looked = None
        self._look()

    def on_row_table_highlighted(self) -> None:
        self._look()

    @latest
    async def _look(self) -> None:
        await asyncio.sleep(_DWELL)
        if self.is_active and (entry := self._rows.current) != self._looked:
            self._looked = None
            await self.look_at(entry)
            self._looked = entry

    def on_screen_resume(self) -> None:
        self._look()

    def action_open(self) -> None:
        if self._rows.items:
            self.go(CaseScreen(self._trail, self._rows))

    @once
    async def action_search(self) -> None:
        ask = AskDialog(
            "Search", "Text in a prompt or a reply, or an id. Blank shows all.", self._query.search
        )
        if (sought := await self.app.push_screen_wait(ask)) is not None:
            self._ask(replace(self._query, search=sought.strip()))

    @once
    async def action_filter(self) -> None:
        """Each choice narrows further."""
        where = {
            f"{tag_name(tag)}: {level}": (tag, level, count)
            for tag, levels in (await apart(facets, self._rows.items)).items()
            for level, count in sorted(levels.items())
            if 1 < len(levels) <= _MOST_LEVELS
        }
        options = {_ALL: "", **{name: counted(n, "case") for name, (*_, n) in where.items()}}
        if chosen := await self.app.push_screen_wait(Choose("Keep only", options)):
            kept = (
                {} if chosen == _ALL else {**self._query.where, where[chosen][0]: where[chosen][1]}
            )
            self._ask(replace(self._query, where=kept))

    @once
    async def action_sort(self) -> None:
        options = dict(zip(ORDERS, _ORDERS, strict=True))
        options |= {tag: tag_name(tag).lower() for tag in self._tags}
        if order := await self.app.push_screen_wait(Choose("Sort", options, self._query.order)):
            self._ask(replace(self._query, order=order))

    def _ask(self, query: Query) -> None:
        self._query, self._rows.cursor = query, 0
        self._narrow()

    @latest
    async def _narrow(self) -> None:
        if self._all is not None:
            await self._list(self._all)

    async def _list(self, entries: Sequence[CaseEntry]) -> None:
        query, rows = self._query, self._rows
        kept = await self.session.do(case_lookup.filter_cases, self._trail, entries, query)
        found = await apart(facets, entries[:: len(entries) // 1000 + 1])
        self._tags = [tag for tag in found if tag not in (VALUE, *self._trail.figure.by)]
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
        terms = [f"{tag_name(tag).lower()} {level}" for tag, level in query.where.items()]
        terms += [f"with “{query.search}”"] * bool(query.search)
        part = f"{len(kept):,} of " * bool(terms)
        title = ", ".join([f"{part}{counted(len(entries), 'case')}", *terms, f"by {query.order}"])
        rows.border_title = safe("Reading the rest…" if self._all is None else title)
        rows.show(kept, "No case fits. Press f or / to widen." if entries else "It has no cases.")

    def _cells(self, entry: CaseEntry) -> Sequence[TableCell]:
        levels = (entry.seen.by.get(tag, "") for tag in self._tags)
        return (str(entry.number), safe(entry.case, MUTED), safe(entry.value, STRONG), *levels)

    def _heading(self) -> Content:
        metric, figure = self._trail.metric, self._trail.figure
        value, interval, count, _ = formatting.cells(metric, figure)
        name = full_name(self._trail.metric, figure.by)
        summary = line(safe(f"{name}  {value}", STRONG), f"  {interval}  ", safe(count, MUTED))
        return joined([summary, safe(metric.meaning, MUTED)])


class CaseScreen(_Looking):
    ABOUT = (
        "Each image is as the model saw it, and each prompt is exact. The line after an arrow is "
        "the raw reply, or the options' probabilities. The top says how the replies were read. "
        "Most of the judge's scores run from 0 to 1, and hold from 0.5."
    )
    COMMAND = "overread cases METRIC --run RUN --show NUMBER"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "turn(-1)", "Previous", priority=True, tooltip="The previous case."),
        Binding("right", "turn(1)", "Next", priority=True, tooltip="The next case."),
        Binding("t", "text", "Text only", tooltip="Hide the images, or show them again."),
    ]

    def __init__(self, trail: RunMetric, rows: RowTable[CaseEntry]) -> None:
        super().__init__(trail)
        self._rows = rows

    def body(self) -> ComposeResult:
        yield self._view

    def on_mount(self) -> None:
        self._look()

    def action_turn(self, step: int) -> None:
        if 0 <= self._rows.cursor + step < len(self._rows.items):
            self._rows.go_to(self._rows.cursor + step)
            self._look()

    def action_text(self) -> None:
        self.toggle_class("-text")

    @latest
    async def _look(self) -> None:
        await self.look_at(self._rows.current)
        self.retitle(f"{self._rows.cursor + 1:,} of {len(self._rows.items):,}")
        self.call_after_refresh(lambda: self.focused or self.focus_next())
