"""This module lets a clinician review the confusing pairs that were mined from a cohort."""

from collections.abc import Collection
from pathlib import Path

from PIL import Image

from overread.core.pair import Pair, PairReview
from overread.services.audit.case_lookup import write_side_by_side
from overread.vault.pair_store import no_such_pair
from overread.vault.store import Vault


def list_pairs(vault: Vault, cohort: str) -> list[Pair]:
    """Return every pair that has been mined on a cohort, unless its labels have changed since."""
    pairs = vault.pairs.among(vault.cohorts.load(cohort))
    vault.log.record("pairs.view", cohort=cohort)
    return pairs


def view_images(vault: Vault, pair: Pair) -> list[Image.Image | None]:
    """Return a pair's images, with None for one that has been erased. The view is logged."""
    vault.log.record("case.view", subjects=[item.id for item in pair.items], pair=pair.id)
    views = (item.image for item in pair.items)
    return [vault.cohorts.image(v) if vault.cohorts.has_image(v.digest) else None for v in views]


def write_images(vault: Vault, cohort: str, number: int, out: Path) -> tuple[Pair, tuple[int, int]]:
    """Write a pair's images side by side, unencrypted. Return the pair and the PNG's size."""
    found = (p for p in vault.pairs.among(vault.cohorts.load(cohort)) if p.id == number)
    if (pair := next(found, None)) is None:
        raise no_such_pair(number)
    subjects = [item.id for item in pair.items]
    vault.log.record("case.view", subjects=subjects, pair=pair.id, written=True)
    return pair, write_side_by_side([vault.cohorts.image(item.image) for item in pair.items], out)


def mark(vault: Vault, numbers: Collection[int], decision: PairReview) -> None:
    """Record a decision for later runs. A finished run keeps the pairs that it had."""
    vault.pairs.review(numbers, decision)
