"""Makes untrusted text, and crashes, safe to show."""

import re
import traceback

# Control characters but tab and newline, the marks that reorder a line, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return the text with anything that a terminal would act on replaced by U+FFFD."""
    return _UNSAFE.sub("\ufffd", text)


def crash_summary(error: BaseException) -> str:
    """Say where a bug happened, without its message or variables, which may hold patient data."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    places = (f"  {'/'.join(f.filename.split('/')[-2:])}:{f.lineno} in {f.name}" for f in frames)
    return "\n".join(
        [
            f"overread has a bug: {type(error).__name__}. What was stored is safe.",
            "These lines hold no patient data; please report them.",
            *places,
        ]
    )
