"""This module finds what an erasure must leave, so that other runs' corrected figures stay.

A grade counts in every run that has the same reply or report, word for word, under any judge.
"""

from collections.abc import Collection

from overread.services.review.corrections import can_be_replayed, strata_of
from overread.vault.store import Vault


def spare_shared_grades(vault: Vault, losing: Collection[str], *, dry_run: bool) -> set[int]:
    """Return the drawn or graded exchanges that a run rests on, other than those `losing` cases.

    Such a run's labels are also filed under each stratum that they could have been drawn from,
    which until now only another run's labels may have recorded.
    """
    reviewed, used = vault.reviews.reviewed(), set[str]()
    for run in vault.runs.all() if reviewed else ():
        if run.id in losing or not can_be_replayed(vault, run):
            continue
        strata = strata_of(vault, run)
        used |= strata.rulings.keys()
        for stratum in () if dry_run else {each for own in strata.frames.values() for each in own}:
            framed = (key for key, own in strata.frames.items() if stratum in own)
            vault.reviews.add_frame(stratum, {key: strata.labels[key] for key in framed})
    return {each.id for each in reviewed if each.key in used}
