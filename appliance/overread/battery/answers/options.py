"""A question's options, as the rules take them: each key with its text."""

from collections.abc import Mapping

YES_NO_OPTIONS = {"yes": "yes", "no": "no"}


def yes_no_keys(options: Mapping[str, str]) -> dict[str, str]:
    """Map "yes" and "no" to their options' keys. It is empty for any other kind of question."""
    keys = {option.strip(" .").lower(): key for key, option in options.items()}
    return keys if keys.keys() == {"yes", "no"} else {}
