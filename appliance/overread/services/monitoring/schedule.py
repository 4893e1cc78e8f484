"""Reads the file that says how each month's studies are taken in and audited."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import StrictStr, ValidationError

from overread.core.errors import PlanError, join_names
from overread.core.names import checked_name
from overread.core.records import Record
from overread.services.audit.settings_files import settings_in

FORMAT = 1
MONTH = "{month}"

_WHAT = "monitoring schedule"
_OWN_FLAGS = {"--cohort", "--month", "--monitors", "--replaces", "--resume", "--rescore"}
_UNFIT_FLAGS = {"--dry-run", "--fail-on", "--help", "--user"}
_LIST_FLAGS = {"--accessions", "--forget", "--out"}


class Schedule(Record):
    """The arguments of each month's commands. `{month}` in any of them stands for the month.

    Attributes:
        cohort: One for each month, or the one that `overread listen` fills.
        pull: The arguments of `overread pull`, if it is to run. So for `ingest`, which runs next.
        choose: The arguments of `overread cohort`. With them, the month's reports are ingested
            first, and `pull` fetches the list that is drawn from those.
        out: The folder for each month's JSON. The default is inside the site folder.
    """

    baseline: StrictStr
    cohort: StrictStr
    pull: tuple[StrictStr, ...] = ()
    ingest: tuple[StrictStr, ...] = ()
    choose: tuple[StrictStr, ...] = ()
    audit: tuple[StrictStr, ...]
    out: Path | None = None
    fail_on: Literal["alarm", "insufficient"] = "insufficient"

    def cohort_of(self, month: str) -> str:
        return checked_name(self.cohort.replace(MONTH, month), "cohort")

    def intake(self, month: str) -> list[list[str]]:
        """Return the commands that take in a month's studies."""
        cohort = ["--cohort", self.cohort_of(month)]
        # A prior is from an earlier month, and the audit selects by date in any case.
        dated = ["--month", month] * (MONTH in self.cohort and "--whole-studies" not in self.ingest)
        pull = ["pull", *_filled(self.pull, month), *cohort]
        ingest = ["ingest", *_filled(self.ingest, month), *cohort, *dated]
        if self.choose:
            return [ingest, ["cohort", *_filled(self.choose, month), *cohort, "--keep"], pull]
        return [pull] * bool(self.pull) + [ingest] * bool(self.ingest)

    def auditing(self, month: str, *, by_date: bool) -> list[str]:
        own = ["--monitors", self.baseline, "--cohort", self.cohort_of(month)]
        return ["audit", *_filled(self.audit, month), *own, *["--month", month] * by_date]


def read_schedule(path: Path) -> Schedule:
    try:
        schedule = Schedule.model_validate(settings_in(path, _WHAT, FORMAT))
    except ValidationError as error:
        names = join_names({str(each["loc"][0]) for each in error.errors()})
        raise PlanError(
            f"In the {_WHAT}, these are missing, unknown or not valid: {names}.",
            remedy="It needs `baseline` and `cohort` as texts, and `audit` as a list of texts. It "
            "may have the lists `ingest`, `choose` and `pull`, and `out` and `fail_on`.",
        ) from None
    arguments = (*schedule.pull, *schedule.ingest, *schedule.choose, *schedule.audit)
    given = {each.partition("=")[0] for each in arguments}
    if unfit := given & (_OWN_FLAGS | _UNFIT_FLAGS | (_LIST_FLAGS if schedule.choose else set())):
        raise PlanError(f"The {_WHAT} cannot give {join_names(unfit)}.", remedy="Leave that out.")
    if schedule.choose and not (schedule.ingest and schedule.pull and MONTH in schedule.cohort):
        raise PlanError(
            f"The {_WHAT} chooses studies, so it must take in a month's reports and pull.",
            remedy=f"Give `ingest` and `pull`, and a `cohort` with {MONTH} in its name.",
        )
    schedule.cohort_of("2000-01")
    return schedule


def _filled(arguments: Sequence[str], month: str) -> list[str]:
    return [each.replace(MONTH, month) for each in arguments]
