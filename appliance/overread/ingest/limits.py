"""These limits refuse implausibly large input. Each is checked before the memory is spent."""

from overread.core.errors import LabelError

MIB = 1 << 20

PIXELS = 100_000_000
PIXELS_IN_FLIGHT = 64_000_000
"""What is decoded at once, by all threads together: eight films of 3000 x 2500."""
FRAMES = 20_000
FILE_BYTES = 2048 * MIB

ARCHIVE_FILES = 1_000_000
EXPANSION = 100
"""Compressed data may expand to this many times its size, or to `SMALL_BYTES` if that is more."""
SMALL_BYTES = 64 * MIB

SHEET_BYTES = 64 * MIB
WORKBOOK_BYTES = 128 * MIB
SHEET_ROWS = 500_000
SHEET_COLUMNS = 1_000
SHEET_CELLS = 10_000_000
REPORT_BYTES = 32 * MIB
"""The limit of one report's message, line or file, which may hold a PDF."""
JSON_NESTS = 2_000_000

PROMPT_TEXT = 2_000
"""The most characters in a question, a paraphrase, an option or an indication."""
ANSWER_TEXT = 20_000
"""Likewise in a reference answer, which can be a whole report. The judge reads no more."""
NAME_TEXT = 200
"""Likewise in the name of a finding, a category or a group."""
PARAPHRASES = 20


def is_bomb(packed: int, expanded: int) -> bool:
    return expanded > max(SMALL_BYTES, EXPANSION * packed)


def require_short(text: str, longest: int, what: str) -> None:
    """Refuse text that is too long for a prompt. `what` says where it is, and never quotes it."""
    if len(text) > longest:
        raise LabelError(
            f"{what} has {len(text):,} characters, and the limit is {longest:,}.",
            remedy="Shorten it, or remove it.",
        )
