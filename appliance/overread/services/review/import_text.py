"""What the command line and the terminal UI say about an import of a page's grades."""

from collections.abc import Iterator

from overread.services.review.offline import Imported

_MOST_LISTED = 20


def import_notes(found: Imported) -> Iterator[str]:
    """Yield a sentence or two about each kind of answer that was not stored."""
    reasons = {
        "unblinded": f"{found.reviewer} has seen the machine's ruling there, and only blind grades "
        "count. `overread review override` changes a judge's ruling.",
        "superseded": f"A later answer of {found.reviewer}'s is stored already. To change it, "
        "answer again on the page, save, and import that file.",
    }
    for reason, why in reasons.items():
        if numbers := [str(each.number) for each in found.refused if each.reason == reason]:
            count, listed = len(numbers), ", ".join(numbers[:_MOST_LISTED])
            what = "1 answer was" if count == 1 else f"{count} answers were"
            more = " and others" if count > _MOST_LISTED else ""
            yield f"{what} refused: number {listed}{more} on the page. {why}"
    if found.erased:
        yield f"{found.erased} were about patients who have been erased since."
