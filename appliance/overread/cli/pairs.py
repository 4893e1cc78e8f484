"""These commands mine and review confusing pairs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import click

from overread.cli.options import NEW_FILE, json_option, user_option
from overread.cli.options.audits import audit_spec, order_options
from overread.cli.options.cohorts import cohort_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, print_line, show_progress, table, wrote_png
from overread.core.pair import Pair, PairReview
from overread.core.records import Record
from overread.services.audit.mining_ahead import mine_ahead
from overread.services.folders import Folders
from overread.services.review import pair_review as use_case

_NUMBER = click.IntRange(1, 2**62)


class _PairLine(Record):
    """A pair as it is listed. `medical` and `general` are its cosines in the two encoders.

    A `neutral` pair was mined by the general encoder alone, so both are its cosine in that one.
    """

    pair: int | None
    kind: Literal["easy", "confusing"]
    about: str
    encoder: str
    neutral: bool
    review: PairReview
    medical: int | float
    general: int | float


@click.group()
def pairs() -> None:
    """Mine confusing pairs ahead of a run, and have a clinician accept or reject them.

    Example: overread pairs list --cohort chest
    """


@pairs.command()
@order_options
@user_option
@json_option
def mine(as_json: bool, **flags: Any) -> None:
    """Mine and store the pairs that `audit` would use with the same options.

    With a server's URL or no --model, it mines the pairs that every server gets, and asks none.

    Example: overread pairs mine --model small --cohort chest
    """
    if not flags["cohort"]:
        raise click.UsageError("Give --cohort.")
    folders = Folders.from_environment()
    vault = unlock_vault(folders)
    with folders.only_one("audit"), show_progress() as progress:
        spec = audit_spec({**flags, "probes": ["pairs"]})
        found = mine_ahead(folders, vault, spec, progress)
    _show(found, as_json)


@pairs.command("list")
@cohort_option
@user_option
@json_option
def list_pairs(cohort: str, as_json: bool) -> None:
    """List the pairs that have been mined on a cohort, for any model.

    Example: overread pairs list --cohort chest
    """
    _show(use_case.list_pairs(unlock_vault(), cohort), as_json)


@pairs.command()
@click.argument("number", type=_NUMBER)
@cohort_option
@click.option("--out", required=True, type=NEW_FILE)
@user_option
def show(number: int, cohort: str, out: Path) -> None:
    """Write a pair's two images side by side, as a PNG that is not encrypted.

    Example: overread pairs show 3 --cohort chest --out pair.png
    """
    pair, size = use_case.write_images(unlock_vault(), cohort, number, out)
    print_line(f"{pair.first.question} Left: {pair.first.gold}. Right: {pair.second.gold}.")
    wrote_png(out, size)


@pairs.command()
@click.argument("decision", type=click.Choice(["accepted", "rejected", "unreviewed"]))
@click.argument("numbers", nargs=-1, required=True, type=_NUMBER)
@user_option
def mark(decision: PairReview, numbers: tuple[int, ...]) -> None:
    """Record a clinician's decision. Later runs leave out a rejected pair.

    Example: overread pairs mark accepted 1 2 4
    """
    use_case.mark(unlock_vault(), numbers, decision)
    print_line(f"Pairs marked as {decision}: {len(set(numbers))}")


def _show(found: Sequence[Pair], as_json: bool) -> None:
    rows = [
        _PairLine(
            pair=pair.id,
            kind="easy" if pair.easy else "confusing",
            about=pair.first.finding or pair.first.question,
            encoder=pair.encoder,
            neutral=pair.is_neutral,
            review=pair.review,
            medical=round(pair.medical or 0, 4),
            general=round(pair.general or 0, 4),
        )
        for pair in found
    ]
    if as_json:
        return emit({"pairs": rows})
    if not rows:
        return print_line(
            "There are no pairs. `overread pairs mine` and `overread audit` mine them."
        )
    headings = [name.capitalize() for name in _PairLine.model_fields if name != "neutral"]
    table(headings, map(_cells, rows), left=5)


def _cells(row: _PairLine) -> list[object]:
    encoder = f"{row.encoder} (neutral)" if row.neutral else row.encoder
    medical = "-" if row.neutral else row.medical
    return [row.pair, row.kind, row.about, encoder, row.review, medical, row.general]
