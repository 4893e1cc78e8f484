"""This module keeps the site's retention period, and erases the studies that are older."""

import calendar
import re
from datetime import date, timedelta
from typing import Literal

from overread.core.clock import now
from overread.core.errors import OverreadError
from overread.core.records import Record
from overread.services.admin.erasing import erase_scope
from overread.services.admin.study_ages import Ages, ages_of
from overread.vault.erasure_scope import ErasureCounts
from overread.vault.store import Vault

Undated = Literal["keep", "by-ingest"]

LONGEST_SILENCE = timedelta(days=35)
"""A longer gap in the log may be a clock that has jumped."""

# The log holds the setting, so it is in every backup and cannot change unseen.
_SET, _CONFIRMED = "erase.retention", "erase.clock"
_PERIOD = re.compile(r"0*([1-9][0-9]{0,4}) ?(y|years?|m|months?|d|days?)", re.IGNORECASE)


class Retention(Record):
    """A period such as `5y`, and what becomes of studies with no date."""

    period: str
    undated: Undated = "keep"


class RetentionStatus(Retention):
    """A retention period, as it bears on the vault today.

    Attributes:
        before: Studies from before this day have expired.
        expired: How many of them the vault still holds.
        undated_kept: The studies that are kept because they have no date.
    """

    before: str
    expired: int
    undated_kept: int

    def due(self) -> list[str]:
        overdue = (
            f"Studies that are past the retention period: {self.expired}. "
            "Run `overread vault erase --expired`."
        )
        undated = [about_undated(self.undated_kept)] if self.undated == "keep" else []
        return [*([overdue] if self.expired else []), *(undated if self.undated_kept else [])]


class AgeErasure(ErasureCounts):
    """The counts of an erasure by age. A report with no image counts as a study.

    Attributes:
        undated_erased: Those of `studies` that have no date, and went by the day of their ingest.
        undated_kept: The studies that stay because they have no date.
        doubt: Why the clock must be confirmed first. Only a dry run has it.
    """

    studies: int
    undated_erased: int
    undated_kept: int
    doubt: str | None = None


def about_undated(studies: int) -> str:
    return (
        f"Studies that have no date, and are kept: {studies}. With --undated by-ingest, they go "
        "once their ingest is old enough."
    )


def today() -> date:
    return date.fromisoformat(now()[:10])


def first_day_kept(period: str, on: date) -> date:
    """Return the day that lies a period before another. A month's missing day becomes its last."""
    if found := _PERIOD.fullmatch(period.strip()):
        count, unit = int(found[1]), found[2][0].lower()
        if unit == "d":
            return on - timedelta(days=count)
        year, month = divmod(12 * on.year + on.month - 1 - count * (12 if unit == "y" else 1), 12)
        if year >= 1:
            return date(year, month + 1, min(on.day, calendar.monthrange(year, month + 1)[1]))
    raise OverreadError(
        "That is not a period.", remedy="Give whole years, months or days: 5y, 18m or 90d."
    )


def setting(vault: Vault) -> Retention | None:
    entry = vault.log.latest(_SET)
    return Retention.model_validate(entry.detail) if entry and entry.detail else None


def change(vault: Vault, wanted: Retention | None) -> None:
    """Set the retention period, or with None keep studies for ever. It erases nothing."""
    if wanted:
        first_day_kept(wanted.period, today())
    vault.log.record(_SET, **(wanted.as_json() if wanted else {}))


def required_setting(vault: Vault) -> Retention:
    if found := setting(vault):
        return found
    raise OverreadError(
        "The vault has no retention period, so nothing has expired.",
        remedy="Set one, as with `overread vault retention 5y`, or give --older-than.",
    )


def status(vault: Vault) -> RetentionStatus | None:
    vault.require("vault.check")
    if not (kept := setting(vault)):
        return None
    before = first_day_kept(kept.period, today())
    ages = ages_of(vault, before, today(), by_ingest=kept.undated == "by-ingest")
    return RetentionStatus(
        **dict(kept), before=before.isoformat(), expired=ages.old, undated_kept=ages.undated
    )


def erase_old(
    vault: Vault,
    limit: str | date,
    undated: Undated = "keep",
    *,
    stated_today: date | None = None,
    dry_run: bool = False,
    rotate_later: bool = False,
) -> AgeErasure:
    """Erase the studies from before a day, or those that are older than a period.

    A period rests on the clock. If that is in doubt, `stated_today` must confirm it.
    """
    vault.require("erase.age")
    before = limit if isinstance(limit, date) else first_day_kept(limit, today())
    _check_days(before, stated_today)
    ages = ages_of(vault, before, today(), by_ingest=undated == "by-ingest")
    doubt = None if isinstance(limit, date) or stated_today else _doubt(vault, ages)
    if doubt and not dry_run:
        raise OverreadError(
            f"{doubt} Nothing was erased.",
            remedy=f"This machine's clock says {today()}. If it is wrong, set it. If it is right, "
            "run the command once with --today and that date.",
        )
    if stated_today and not dry_run:
        vault.log.record(_CONFIRMED)
    gone = ErasureCounts(cohorts={}, images=0, replies=0, runs=[], before=before.isoformat())
    if ages.old or (vault.erasures.awaits_rotation() and not dry_run):
        gone = erase_scope(vault, ages.scope, dry_run=dry_run, rotate_later=rotate_later)
    erased = AgeErasure(
        **gone.given(), studies=ages.old, undated_erased=ages.by_ingest, undated_kept=ages.undated
    )
    return erased.replace(doubt=doubt) if doubt else erased


def _check_days(before: date, stated_today: date | None) -> None:
    # A site's own day can be one ahead of UTC, or one behind.
    if stated_today and abs(stated_today - today()) > timedelta(days=1):
        raise OverreadError(
            f"This machine's clock says {today()}, not {stated_today}. Nothing was erased.",
            remedy="Set the clock, or correct --today.",
        )
    if before > today() + timedelta(days=1):
        raise OverreadError(
            f"{before} has not come yet: this machine's clock says {today()}. Nothing was erased.",
            remedy="Give an earlier day. To erase everything, erase each cohort.",
        )


def _doubt(vault: Vault, ages: Ages) -> str | None:
    """Return why the clock may be too far ahead to erase these studies by it, if it may."""
    if not ages.old:
        return None
    # Each command logs the wrong time too, so only a date that was reached in small steps counts.
    reached = None
    for day in map(date.fromisoformat, vault.log.days_since(_CONFIRMED)):
        if reached is None or reached < day <= reached + LONGEST_SILENCE:
            reached = day
    if reached and today() > reached + LONGEST_SILENCE:
        return (
            f"The log has a gap of over {LONGEST_SILENCE.days} days after {reached}, "
            "as if the clock had jumped."
        )
    if not ages.newer and (ages.old > ages.by_ingest or not ages.undated):
        return "By the clock, no study with a date would be left."
    return None
