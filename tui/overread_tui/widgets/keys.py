"""The footer of keys. Textual's own would run off 80 columns, and take Help and Quit with it."""

from textual.binding import ActiveBinding
from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from overread_tui.widgets.text import KEY, joined, line, safe

_GAP = "  "
_ALWAYS_SHOWN = ("back", "help", "quit")


class Keys(Widget):
    """The footer: as many of a page's keys as fit on the left, and Back, Help and Quit right."""

    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.auto_links = False
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Content:
        active = self.screen.active_bindings.values()
        by_action = {each.binding.action: each for each in reversed(active) if each.binding.show}
        always_shown = [by_action.pop(action) for action in _ALWAYS_SHOWN if action in by_action]
        order = [each.binding.action for each in active]
        own = sorted(
            by_action.values(),
            key=lambda e: (
                e.node is self.app,
                e.binding.key != "enter",
                order.index(e.binding.action),
            ),
        )
        left, right = list(map(self._key, own)), joined(map(self._key, always_shown), _GAP)
        room = self.size.width - right.cell_length
        while left and joined(left, _GAP).cell_length + len(_GAP) > room:
            left.pop()
        return line(joined(left, _GAP).truncate(max(room, 0), pad=True), right)

    def _key(self, active: ActiveBinding) -> Content:
        binding = active.binding
        text = line(safe(self.app.get_key_display(binding), KEY), f" {binding.description}")
        if not active.enabled:
            text = safe(text.plain, "dim")
        return text.stylize(Style.from_meta({"@click": f"app.simulate_key({binding.key!r})"}))
