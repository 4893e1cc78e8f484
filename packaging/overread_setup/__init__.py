"""This is the installer. It needs only the standard library and openssl."""

FORMAT = 1
"""This is the format version of a bundle, of an installation's layout, and of a record."""


class Refusal(Exception):
    """An error with its remedy. Exit code 1 is a failed check, and 2 is bad input."""

    def __init__(self, cause: str, *, remedy: str, code: int = 2) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.code = code
