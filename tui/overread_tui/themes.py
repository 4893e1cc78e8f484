"""The colour themes: dark, light, and the terminal's own colours."""

from dataclasses import replace
from typing import Any

from textual.color import Color
from textual.theme import BUILTIN_THEMES, Theme


def _theme(name: str, cursor: str, rule: str, muted: str, **colours: Any) -> Theme:
    variables = {
        "border": colours["primary"],
        "border-blurred": rule,
        "block-cursor-background": cursor,
        "block-cursor-foreground": colours["foreground"],
        "block-cursor-text-style": "none",
        "block-cursor-blurred-background": colours["panel"],
        "scrollbar": rule,
        "scrollbar-background": colours["background"],
        "text-muted": muted,
        **{f"text-{c}": colours[c] for c in ("primary", "accent", "success", "warning", "error")},
    }
    return Theme(name, variables=variables, **colours)


THEMES = (
    _theme(
        "dark",
        cursor="#1d4460",
        rule="#3a4658",
        muted="#93a0b4",
        primary="#5cb8ee",
        accent="#c3a6ff",
        success="#62d29a",
        warning="#f0bd5e",
        error="#ff8080",
        foreground="#dfe6f0",
        background="#0f141c",
        surface="#161d28",
        panel="#1e2735",
    ),
    _theme(
        "light",
        cursor="#c4e0f5",
        rule="#b3bdca",
        muted="#566274",
        primary="#0b62a3",
        accent="#6b3fc4",
        success="#13713f",
        warning="#8a5700",
        error="#b8222b",
        foreground="#1b2430",
        background="#fbfcfd",
        surface="#f0f3f7",
        panel="#e3e8ef",
        dark=False,
    ),
    # The terminal's own 16 colours, on its own background, whether that is dark or light.
    replace(
        BUILTIN_THEMES["ansi-dark"],
        name="terminal",
        primary="ansi_cyan",
        accent="ansi_magenta",
        variables={
            "ansi-background": "ansi_default",
            "ansi-foreground": "ansi_default",
            "border": "ansi_cyan",
            "border-blurred": "ansi_default",
            "block-cursor-background": "ansi_default",
            "block-cursor-text-style": "bold reverse",
            "input-cursor-text-style": "reverse",
            "scrollbar": "ansi_cyan",
            "scrollbar-background": "ansi_default",
        },
    ),
)


def in_256_colours(theme: Theme) -> Theme:
    """Return a theme for 256 colours, with pure greys. Tinted ones would show as navy or green."""

    def grey(colour: str | None) -> Any:
        return colour and Color.parse(colour).monochrome.hex

    if theme.ansi:
        return theme
    tinted = ("border-blurred", "text-muted", "scrollbar")
    blurred = ("block-cursor-blurred-background", "scrollbar-background")
    variables = {
        **theme.variables,
        **{name: grey(theme.variables[name]) for name in (*tinted, *blurred)},
        "block-cursor-background": "#005f87" if theme.dark else "#afd7ff",
    }
    grounds = ("foreground", "background", "surface", "panel")
    return replace(theme, variables=variables, **{g: grey(getattr(theme, g)) for g in grounds})
