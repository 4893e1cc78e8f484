"""This module lets a clinician review the confusing pairs that were mined from a cohort."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from overread.analysis.cases.image_stacks import Stack, study_stacks
from overread.battery.presentation import evenly_spaced
from overread.core.pair import Pair, PairReview
from overread.ingest.images.render import Picture
from overread.services.audit.contact_sheet import contact_sheet, side_by_side
from overread.services.audit.image_loading import load_image
from overread.services.cohorts.preview import write_png
from overread.vault.pair_store import no_such_pair
from overread.vault.store import Vault

MOST_SLICES = 48
"""How many of a volume's slices a pair's PNG holds."""


def list_pairs(vault: Vault, cohort: str) -> list[Pair]:
    """Return every pair that has been mined on a cohort, unless its labels have changed since."""
    pairs = vault.pairs.among(vault.cohorts.load(cohort))
    vault.log.record("pairs.view", cohort=cohort)
    return pairs


def view_studies(vault: Vault, pair: Pair) -> list[list[Stack]]:
    """Return every image of each of a pair's cases. The view is logged."""
    vault.log.record("case.view", subjects=[item.id for item in pair.items], pair=pair.id)
    return [study_stacks(item.case) for item in pair.items]


def write_images(vault: Vault, cohort: str, number: int, out: Path) -> tuple[Pair, tuple[int, int]]:
    """Write a pair's studies side by side, unencrypted. Return the pair and the PNG's size."""
    found = (p for p in vault.pairs.among(vault.cohorts.load(cohort)) if p.id == number)
    if (pair := next(found, None)) is None:
        raise no_such_pair(number)
    subjects = [item.id for item in pair.items]
    vault.log.record("case.view", subjects=subjects, pair=pair.id, written=True)
    cases = [item.case for item in pair.items]
    if all(len(case.digests) == 1 for case in cases):
        sheet = side_by_side([vault.cohorts.image(case.image) for case in cases])
    else:
        studies = ([_thinned(stack) for stack in study_stacks(case)] for case in cases)
        halves = zip(("Left", "Right"), studies, strict=True)
        load = partial(load_image, vault)
        sheet = side_by_side([contact_sheet(*half, load) for half in halves], gap=96)
    write_png(Picture(sheet), out)
    return pair, sheet.size


def _thinned(stack: Stack) -> Stack:
    places = evenly_spaced(len(stack.images), MOST_SLICES)
    return replace(stack, images=tuple(stack.images[place] for place in places))


def mark(vault: Vault, numbers: Collection[int], decision: PairReview) -> None:
    """Record a decision for later runs. A finished run keeps the pairs that it had."""
    vault.pairs.review(numbers, decision)
