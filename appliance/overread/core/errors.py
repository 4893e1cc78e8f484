"""Expected failures. Each says what to do, and none holds patient data."""

from collections.abc import Iterable

CRASHED = 70
"""The exit code of a bug, which must not look like a failed check or bad input."""


class OverreadError(Exception):
    """An error of input or usage, with its cause and its remedy."""

    exit_code = 2

    def __init__(self, cause: str, *, remedy: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy


class CheckFailed(OverreadError):
    """A check ran and failed."""

    exit_code = 1


class BadSignature(CheckFailed):
    """A report is not what the trusted key signed."""


class ParityError(CheckFailed):
    """A converted model's answers differ from its source's."""


class LabelError(OverreadError):
    """A label sheet or a wording file cannot be read without guessing."""


class ModelError(OverreadError):
    """A model cannot be fetched, converted or loaded."""


class PlanError(OverreadError):
    """A plan asks for something that does not exist."""


class ProfileError(PlanError):
    """A profile cannot be read, or does not apply."""


class VaultError(OverreadError):
    """The vault is missing, busy, damaged or does not hold what was asked for."""


class WrongSecret(VaultError):
    """A passphrase or recovery key does not open its slot."""


def join_names(names: Iterable[str]) -> str:
    """Return the names sorted and joined by commas, or "none"."""
    return ", ".join(sorted(names)) or "none"
