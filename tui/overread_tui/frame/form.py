"""A page of fields. Enter moves on, and Ctrl-S or the button sends it."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static

from overread_tui.frame.page import Page
from overread_tui.frame.picker import Picker
from overread_tui.frame.working import once
from overread_tui.widgets.fields import Fields, FormField, PathEntry, Submit
from overread_tui.widgets.text import MUTED, safe


def sends(label: str, tooltip: str) -> Binding:
    return Binding("ctrl+s", "submit", label, tooltip=tooltip)


class Form(Page):
    """A page of fields. Its `BUTTON` calls `action_submit`, and Ctrl-E shows its `extras`."""

    BUTTON = ""
    AUTO_FOCUS = "Input, Menu"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+e", "more", "Options", priority=True, tooltip="Show or hide more fields."),
    ]

    def fields(self) -> ComposeResult:
        raise NotImplementedError

    def extras(self) -> ComposeResult:
        return ()

    def below(self) -> ComposeResult:
        return ()

    def body(self) -> ComposeResult:
        with Fields(id="form", classes="panel") as form:
            form.border_title = safe(self.title)
            yield from self.fields()
            for extra in self.extras():
                extra.display = False
                yield extra.add_class("extra")
            yield Submit(self.BUTTON)
        yield Static(id="hint")
        yield from self.below()

    def offers(self, action: str) -> bool:
        return action != "more" or type(self).extras is not Form.extras

    def action_more(self) -> None:
        for extra in self.query(".extra"):
            extra.display = not extra.display

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        hints = [node.hint for node in event.widget.ancestors if isinstance(node, FormField)]
        self.query_one("#hint", Static).update(safe("".join(hints), MUTED))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.focus_next()

    @once
    async def action_browse(self) -> None:
        field = self.focused and self.focused.parent
        if isinstance(field, PathEntry):
            picker = Picker(field.label, field.path, folders=field.folders)
            if picked := await self.app.push_screen_wait(picker):
                field.control.value = str(picked)
                field.control.cursor_position = len(str(picked))
