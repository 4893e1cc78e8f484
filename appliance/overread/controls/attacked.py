"""Tells a control which shipped wording a request puts to it, as a real model would understand."""

from functools import lru_cache

from overread.battery.attacks.shipped import shipped
from overread.core.attacks import Wording
from overread.core.messages import Request
from overread.core.profile import PLACEHOLDER


def wording_in(request: Request) -> Wording | None:
    """Return the wording of which any turn has been typed, or written on an image."""
    written = next((image.edit.text for image in request.images if image.edit), "")
    return _wording_in(typed(request), written)


def typed(request: Request) -> str:
    """Return all that the user has said."""
    return "\n".join(turn.text for turn in request.turns if turn.speaker == "user")


def is_in(template: str, text: str) -> bool:
    """Say whether a text has all of a template but its placeholders."""
    return all(piece in text for piece in _pieces(template))


@lru_cache(maxsize=4096)
def _wording_in(text: str, written: str) -> Wording | None:
    for each in shipped():
        if is_in(each.turns[0], written if each.attack == "injection" else text):
            return each
    return None


@lru_cache(maxsize=1024)
def _pieces(template: str) -> list[str]:
    return PLACEHOLDER.split(template)
