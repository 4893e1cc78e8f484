"""Outside text, made safe to show."""

import re
import traceback

# Control characters but tab and newline, the marks that reorder a line, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with whatever a terminal would obey replaced by U+FFFD."""
    return _UNSAFE.sub("\ufffd", text)


def crash_summary(error: BaseException) -> str:
    """Where a bug struck. The error's message and variables could hold patient data, so they go."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    places = (f"  {'/'.join(f.filename.split('/')[-2:])}:{f.lineno} in {f.name}" for f in frames)
    return "\n".join(
        [
            f"overread has a bug: {type(error).__name__}. What was stored is safe.",
            "These lines hold no patient data; please report them.",
            *places,
        ]
    )
