"""The base of the reasons that are both stored and explained."""

from enum import StrEnum
from typing import Self


class Explained(StrEnum):
    """A member's value is for JSON and the vault, and its `meaning` is for text."""

    meaning: str

    def __new__(cls, value: str, meaning: str) -> Self:
        member = str.__new__(cls, value)
        member._value_, member.meaning = value, meaning
        return member
