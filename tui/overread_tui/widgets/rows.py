"""A table that draws only the rows in view, and fits its columns to its width.

Textual's `DataTable` measures every cell first, which takes seconds for a large cohort's cases.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual

from overread_tui.widgets.text import MUTED, joined, line, safe

T = TypeVar("T")

TableCell: TypeAlias = str | Content | Callable[[int], Content]
"""Outside text, styled text, or a drawing for a given width."""

_GAP = _MARGIN = 2


@dataclass(frozen=True, slots=True)
class TableColumn:
    """A table's column. `width` is its minimum, and spare room is shared by `grow`, up to `most`.

    The column is left out of a table that is narrower than `needs`.
    """

    heading: TableCell
    width: int
    grow: int = 0
    most: int = 1000
    right: bool = False
    needs: int = 0


class RowTable(ScrollView, Generic[T], can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "turn(-1)", show=False),
        Binding("pagedown", "turn(1)", show=False),
        Binding("home", "leap(-1)", show=False),
        Binding("end", "leap(1)", show=False),
    ]

    @dataclass
    class Highlighted(Message):
        control: "RowTable[Any]" = None  # type: ignore[assignment]

    @dataclass
    class Edge(Message):
        """The cursor was pushed past the first row or the last."""

        step: int

    def __init__(
        self,
        title: str,
        columns: Sequence[TableColumn],
        cells: Callable[[T], Sequence[TableCell]],
        *,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id, classes="panel")
        self.border_title = safe(title)
        self.columns, self._cells = columns, cells
        self.items: Sequence[T] = ()
        self.cursor = 0
        self._empty = safe("Loading…", MUTED)
        self._headed = int(any(column.heading for column in columns))

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: Sequence[T], empty: Content | str = "") -> None:
        """Show these rows, or the text `empty` if there are none."""
        self.items = items
        self._empty = empty if isinstance(empty, Content) else safe(empty, MUTED)
        self.set_class(not items, "-empty")
        self.virtual_size = Size(0, len(items) + self._headed)
        self.refresh(layout=True)
        self.go_to(self.cursor)
        self.call_after_refresh(self._reveal)

    def go_to(self, row: int) -> None:
        self.cursor = max(0, min(row, len(self.items) - 1))
        self._reveal()
        self.post_message(self.Highlighted(self))

    def action_move(self, step: int) -> None:
        if 0 <= self.cursor + step < len(self.items):
            self.go_to(self.cursor + step)
        else:
            self.post_message(self.Edge(step))

    def action_turn(self, step: int) -> None:
        self.go_to(self.cursor + step * self._page)

    def action_leap(self, step: int) -> None:
        self.go_to(step * len(self.items))

    async def on_click(self, event: events.Click) -> None:
        """Move the cursor on a click. A double click on a row acts as Enter."""
        if (place := event.get_content_offset(self)) and place.y >= self._headed:
            row = place.y - self._headed + self.scroll_offset.y
            if row == self.cursor and event.chain > 1:
                await self.screen.run_action("open")
            elif row < len(self.items):
                self.go_to(row)

    def on_resize(self) -> None:
        self._reveal()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.items) + self._headed if self.items else 2

    def render_line(self, y: int) -> Strip:
        width, style = self.scrollable_content_region.width, self.visual_style
        row = y - self._headed + self.scroll_offset.y
        if not self.items:
            strips = Visual.to_strips(self, self._empty, max(width - 2, 1), None, style)
            said = strips[y : y + 1]
            return Strip.join([Strip.blank(1, style.rich_style), *said]).adjust_cell_length(
                width, style.rich_style
            )
        if y < self._headed:
            text = self._laid_out([c.heading for c in self.columns], " ", width).stylize(MUTED)
        elif row >= len(self.items):
            return Strip.blank(width, style.rich_style)
        else:
            here = row == self.cursor and self.has_focus
            text = self._laid_out(self._cells(self.items[row]), "▸" if here else " ", width)
            if row == self.cursor:
                style = self.get_visual_style("rows--cursor")
                if here and self.app.native_ansi_color:  # no colour there is sure to show
                    text, style = Content(text.plain), style + Style(reverse=True)
        [strip] = Visual.to_strips(self, text, width, 1, style, apply_selection=False)[:1]
        return strip.adjust_cell_length(width, style.rich_style)

    @property
    def _page(self) -> int:
        return max(self.scrollable_content_region.height - self._headed, 1)

    def _reveal(self) -> None:
        if self.size.height:
            top = min(max(self.scroll_offset.y, self.cursor - self._page + 1), self.cursor)
            self.scroll_to(y=top, animate=False, immediate=True)
        more = self.size.height and len(self.items) > self._page
        self.border_subtitle = f"{self.cursor + 1:,} of {len(self.items):,}" if more else ""
        self.refresh()

    def _laid_out(self, cells: Sequence[TableCell], mark: str, width: int) -> Content:
        shown = [pair for pair in zip(self.columns, cells, strict=True) if pair[0].needs <= width]
        widths = _share_width([column for column, _ in shown], width - _MARGIN - 1)
        fitted = (
            _fitted(cell, room, column.right)
            for (column, cell), room in zip(shown, widths, strict=True)
        )
        return line(mark.ljust(_MARGIN), joined(fitted, " " * _GAP))


def _share_width(columns: Sequence[TableColumn], width: int) -> list[int]:
    widths = [column.width for column in columns]
    turns = [n for n, column in enumerate(columns) for _ in range(column.grow)]
    spare = width - sum(widths) - _GAP * (len(columns) - 1)
    while spare > 0 and (turns := [n for n in turns if widths[n] < columns[n].most]):
        for n in turns[:spare]:
            widths[n] += 1
        spare -= len(turns)
    return widths


def _fitted(cell: TableCell, width: int, right: bool) -> Content:
    if isinstance(cell, str):
        cell = safe(cell[: 4 * width].replace("\n", " "))
    text = cell if isinstance(cell, Content) else cell(width)
    text = text.split("\n", allow_blank=True)[0].truncate(width, ellipsis=True)
    spare = width - text.cell_length
    return text.pad_left(spare) if right else text.pad_right(spare)
