"""Erasure by age: which studies go, what goes with them, and the guard against a wrong clock."""

import json
import shutil
from datetime import date

import pytest

from exports import film
from faults import unlocked
from hospital_reports import EFFUSION, NORMAL, oru
from overread.core.clock import now
from overread.core.errors import OverreadError
from overread.core.plan import Criterion, Plan
from overread.core.profile import Profile
from overread.ingest.picking import RuleChoice
from overread.services.admin import maintenance, retention, users
from overread.services.admin.retention import Retention, erase_old, first_day_kept
from overread.services.audit.viewing import view_results
from overread.services.cohorts.reports.taking import ReportOptions
from overread.services.review import sampling
from overread.vault import store
from overread.vault.roles import Refused
from reported_wards import grade_of, report
from support import DATA, Scripted, run_plan
from wards import grade_sample
from whole_studies import radiographs, scan


@pytest.fixture
def clock(monkeypatch):
    def set_to(day):
        for module in ("vault.audit_log", "services.admin.retention"):
            monkeypatch.setattr(f"overread.{module}.now", lambda: f"{day}T12:00:00Z")

    set_to("2026-06-15")
    return set_to


@pytest.fixture
def vault(clock, vault):
    """It is made under the test's clock."""
    return vault


def stored(vault):
    names = list(vault.database.rows("SELECT name FROM sqlite_master WHERE type = 'table'"))
    tables = {row["name"] for row in names} - {"audit"}
    return str([list(vault.database.rows(f"SELECT * FROM {name}")) for name in tables])


def dates(vault, cohort="chest"):
    return sorted(case.date for case in vault.cohorts.load(cohort).cases)


@pytest.mark.parametrize(
    ("period", "on", "kept"),
    [
        ("5y", "2026-06-15", "2021-06-15"),
        ("1 Year", "2024-02-29", "2023-02-28"),
        ("18m", "2026-08-31", "2025-02-28"),
        ("12 months", "2026-01-01", "2025-01-01"),
        ("90d", "2026-03-31", "2025-12-31"),
    ],
)
def test_a_period_is_counted_back_by_the_calendar(period, on, kept):
    assert first_day_kept(period, date.fromisoformat(on)).isoformat() == kept


@pytest.mark.parametrize("period", ["", "5", "0d", "-1y", "1.5y", "5w", "9999y", "\u0665y"])
def test_what_is_no_period_is_refused(vault, period):
    with pytest.raises(OverreadError, match="not a period"):
        retention.change(vault, Retention(period=period))


def test_old_studies_go_with_all_that_derives_from_them_and_newer_ones_stay(site, vault):
    radiographs(site.export, "OLD1", "P", "20210614")
    radiographs(site.export, "NEW1", "P", "20210615")
    scan(site.export, "OLD2", "Q", "20190101")
    scan(site.export, "NEW2", "Q", "20250101")
    radiographs(site.export, "OLD3", "R", "20200101", ["PA"], BurnedInAnnotation="YES")
    messages = [
        oru("OLD1", f"{EFFUSION} Zebroid.", patient="P", f7="202106160800"),  # the header counts
        oru("NEW1", f"{EFFUSION} Quagga.", patient="P"),
        oru("OLD4", f"{NORMAL} Zebroid.", f7="201501010800"),
        oru("OLD5", f"{NORMAL} Zebroid.", f7="", at="201501010900"),
        oru("NEW4", NORMAL, patient="P"),
    ]
    (sent := site.scratch / "reports.hl7").write_text("".join(messages), newline="")
    sheet = "accession,effusion\nOLD1,1\nNEW1,1\nOLD2,0\nNEW2,0\n"
    site(sheet, rule=RuleChoice(whole_studies=True), reports=ReportOptions([sent], ["effusion"]))
    site(paths=[site.export / "OLD1-PA.dcm"], cohort="other")
    plan = Plan(probes=("factuality",), profile=Profile(show=("prior", "frontal", "volume")))
    figures = run_plan(vault, plan, Scripted(lambda _: "yes").handle).figures
    old = [each for each in vault.cohorts.instances("chest") if each.case.date < "2021-06-15"]
    traces = {"Zebroid", "2021-06-14", "2019-01-01", *(f"OLD{n}" for n in range(1, 6))}
    traces |= {trace for each in old for trace in (each.id, each.original, each.identity.study)}
    before = stored(vault)
    assert all(trace in before for trace in traces)

    planned = erase_old(vault, "5y", dry_run=True)
    assert stored(vault) == before
    gone = erase_old(vault, "5y")

    assert (gone, gone.studies, gone.reports, gone.runs) == (planned, 5, 3, ["r-0001"])
    after = stored(vault)
    assert [trace for trace in traces if trace in after] == []
    assert all(each in after for each in ("Quagga", "NEW1", "NEW2", "NEW4"))
    assert (dates(vault), dates(vault, "other")) == (["2021-06-15", "2025-01-01"], [])
    assert [case.prior for case in site.cohort.cases] == [None, None]
    assert vault.database.row("SELECT count(*) AS n FROM slice_values")["n"] == 6
    assert view_results(vault, None).figures == figures
    assert vault.log.latest("erase.age").detail["before"] == "2021-06-15"
    assert run_plan(vault, plan, Scripted(lambda _: "yes").handle).run.spec.cohort.images == 2

    rotated = maintenance.check(vault).rotated, vault.log.latest("keys.rotate")
    assert erase_old(vault, "5y").studies == 0
    assert (maintenance.check(vault).rotated, vault.log.latest("keys.rotate")) == rotated


def test_studies_with_no_date_are_counted_and_go_only_by_their_ingest(site, vault, clock):
    film(site.export / "dated.dcm", StudyDate="20260601")
    film(site.export / "dummy.dcm", StudyDate="19000101")
    film(site.export / "shifted.dcm", StudyDate="21800101")
    (text := site.scratch / "A100.txt").write_text(NORMAL)
    site(reports=ReportOptions([text]))
    clock("2026-07-15")
    film(site.export / "later.dcm", StudyDate="")
    site()
    retention.change(vault, Retention(period="50d"))
    clock("2026-07-20")
    assert "Studies that have no date, and are kept: 4." in maintenance.check(vault).due[-1]
    kept = erase_old(vault, date(2026, 6, 1))
    assert (kept.studies, kept.undated_kept) == (0, 4)
    assert erase_old(vault, date(2026, 6, 15), "by-ingest", dry_run=True).undated_erased == 0
    gone = erase_old(vault, date(2026, 6, 16), "by-ingest")
    assert (gone.studies, gone.undated_erased, gone.undated_kept) == (4, 3, 1)
    assert len(site.cohort.cases) == 1


def test_the_first_releases_studies_have_no_date_but_that_of_their_ingest(folders, clock):
    shutil.copytree(DATA / "vault-1/site", folders.home)
    passphrase = json.loads((DATA / "vault-1/expected.json").read_text())["passphrases"]
    vault = store.unlock(folders.home, None, passphrase["ada"])
    figures, cases = view_results(vault, None).figures, len(vault.cohorts.load("chest").cases)
    clock("2099-01-01")
    assert erase_old(vault, "5y").undated_kept == cases
    assert erase_old(vault, date(2098, 1, 1), "by-ingest").undated_erased == cases
    assert not vault.database.row("SELECT 1 FROM images")
    assert (view_results(vault, None).figures, vault.database.can_shrink()) == (figures, True)
    maintenance.check(vault)
    vault.close()


def test_a_clock_that_has_jumped_erases_nothing_until_it_is_confirmed(site, vault, clock):
    for year in (2021, 2022, 2026):
        film(site.export / f"{year}.dcm", StudyDate=f"{year}0701")
    site()
    clock("2028-01-01")
    for _ in range(2):  # the first try logs the wrong time too
        assert "gap" in erase_old(vault, "5y", dry_run=True).doubt
        with pytest.raises(OverreadError, match="gap of over 35 days after 2026-06-15"):
            erase_old(vault, "5y")
        vault.log.record("vault.unlock")
    with pytest.raises(OverreadError, match="says 2028-01-01, not 2026-07-02"):
        erase_old(vault, "5y", stated_today=date(2026, 7, 2))

    clock("2026-07-02")
    assert erase_old(vault, "5y").studies == 1
    with pytest.raises(OverreadError, match="has not come yet"):
        erase_old(vault, date(2027, 1, 1))
    clock("2026-07-03")
    with pytest.raises(OverreadError, match="no study with a date would be left"):
        erase_old(vault, "1d")

    clock("2027-07-01")
    assert erase_old(vault, "5y", stated_today=date(2027, 7, 1)).studies == 0
    clock("2027-07-02")
    assert erase_old(vault, "5y").studies == 1
    assert dates(vault) == ["2026-07-01"]


@pytest.mark.slow
def test_no_runs_corrected_figures_change_though_their_grades_came_from_erased_studies(site, vault):
    """Both years' reports are worded alike, and only the older year's run was graded."""
    for cohort, year, numbers in (("old", 2015, range(40)), ("new", 2025, range(50))):
        rows = ["AccessionNumber,report"]
        for n in numbers:
            name, read = f"{cohort}{n:04}", "yn"[n % 2]
            film(site.export / cohort / name, AccessionNumber=name, StudyDate=f"{year}0101")
            rows.append(f"{name},{report(n, read, 'n' if n < 12 else read)}")
        (sheet := site.scratch / "reports.csv").write_text("\n".join(rows))
        reports = ReportOptions([sheet], ["effusion"])
        site(paths=[site.export / cohort], cohort=cohort, reports=reports)
        criteria = (Criterion("factuality.specificity", {"finding": "effusion"}, min=0.8),)
        plan = Plan(probes=("factuality",), criteria=criteria)
        run_plan(vault, plan, Scripted(lambda _: "no").handle, cohort=cohort)
    sampling.draw(vault, "r-0001")
    grade_sample(vault, "r-0001", grade_of)

    def standing():
        results = [view_results(vault, run) for run in ("r-0001", "r-0002")]
        assert all(list(each.figures) != list(each.run.figures) for each in results)
        return [(each.verdict, each.figures) for each in results]

    before = standing()
    assert erase_old(vault, "5y").runs == ["r-0001"]
    assert standing() == before
    erase_old(vault, date(2026, 1, 1))
    assert standing() == before
    assert "Dictation" not in stored(vault)


def test_only_an_admin_sets_the_period_or_erases_by_it(vault, folders):
    users.add(vault, "bo", ["operator", "auditor"], "another passphrase")
    bo = store.unlock(folders.home, "bo", "another passphrase")
    for attempt in (
        lambda: retention.change(bo, Retention(period="1d")),
        lambda: erase_old(bo, "1d", dry_run=True),
    ):
        with pytest.raises(Refused):
            attempt()
    bo.close()


@pytest.mark.slow
def test_retention_by_the_commands(site, vault, overread):
    film(site.export / "old.dcm", StudyDate="20100101")
    film(site.export / "new.dcm", StudyDate="20260101")
    site()
    vault.close()
    assert overread.json("vault", "retention", "12y")["retention"]["expired"] == 1
    assert "past the retention period: 1" in overread("vault", "check").stdout
    gone = overread.json("vault", "erase", "--expired", "--yes", "--today", now()[:10])
    assert (gone["studies"], gone["undated_kept"]) == (1, 0)
    with unlocked(site.folders.home) as again:
        assert dates(again) == ["2026-01-01"]
