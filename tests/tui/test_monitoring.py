"""Monitoring on the screen: from the alarm on the home screen to its cases and its report."""

import shutil
from contextlib import closing

import pytest

from monitored_site import build_site, reading
from monitoring_records import monitoring_of
from overread.vault import store
from overread_tui.widgets.trends import trend_chart
from support import PASSPHRASE, pages


@pytest.fixture
def vault(folders, made_once):
    shutil.copytree(made_once("monitored-site", build_site) / "site", folders.home)
    with closing(store.unlock(folders.home, "ada", PASSPHRASE)) as opened:
        yield opened


def test_a_chart_marks_an_alarm_below_the_limit_and_draws_no_small_period():
    found = monitoring_of(4, 1, 1)
    rows = trend_chart(found.criteria[0], found.periods, 3, 76, 15).plain.split("\n")
    limit, alarm = (next(n for n, row in enumerate(rows) if mark in row) for mark in "━✗")
    assert (limit, alarm) == (4, 9)  # from 100% down to 40%, five points to a row
    assert rows[limit].startswith("   80%")
    assert rows[alarm].index("✗") == rows[-2].index("↑")
    assert (rows[-2].count("?"), "".join(rows).count("●")) == (2, 1)


@pytest.mark.parametrize("chosen", [-1, 0, 50, 99])
def test_a_chart_of_many_periods_fits_and_names_the_chosen_one(chosen):
    found = monitoring_of(100, 1)
    rows = trend_chart(found.criteria[0], found.periods, chosen, 76, 7).plain.split("\n")
    assert (len(rows), max(map(len, rows))) == (7, 76)
    assert (found.periods[chosen].label if chosen >= 0 else "Base") in rows[-1]


async def test_an_alarm_leads_to_its_run_its_cases_and_a_signed_report(
    tui, vault, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    reading(vault, "jan", monitors="r-0001")
    reading(vault, "feb", misses=18, monitors="r-0001")
    async with tui() as user:
        await user.sees("✗ ALARM A limit of r-0001", "↳ of r-0001")
        await user.press("m")
        await user.sees("NOT APPROVED", "2026-02 (r-0003, 24 patients): 25.0%", "Alarm since")
        await user.press("c")
        await user.sees("24 cases")
        await user.press("escape", "left", "enter")
        await user.sees("▸ r-0002", "One period that monitors r-0001")
        await user.press("m")
        await user.sees("2026-01 (r-0002")
        await user.press("n")
        await user.sees("The baseline, r-0001", "Alarms")
        await user.press("escape", "s")
        await user.sees("This approves nothing")
        await user.press("down")
        await user.fill("We stop it.")
        await user.press("down", "down", "down", "down")
        await user.type(PASSPHRASE)
        await user.press("ctrl+s")
        await user.sees("Signed.", "a monitoring report", "We stop it.")
        await user.press("escape", "p")
        await user.sees("[x] r-0003")
        await user.press("down", "space", "enter")
        await user.sees("NO ALARM", "no pass")
    assert len(pages(tmp_path / "monitoring-r-0001-2026-02")[:-1]) == 2


@pytest.mark.slow
async def test_a_period_is_started_from_its_baseline(tui, vault, made_once):
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("m")
        await user.sees("INSUFFICIENT", "No period has been audited yet")
        await user.press("a")
        await user.sees("Monitors r-0001", "Month")
        assert "example limits" not in user.screen
        await user.type("a vendor's drafted reports…")
        await user.press("down")
        await user.fill(made_once("monitored-site", build_site) / "export" / "jan.csv")
        await user.press("down")
        await user.type("jan")
        await user.press("ctrl+s")
        await user.sees("It applies the plan of run r-0001", "enter Start")
        await user.press("enter")
        await user.sees("▸ r-0002", "s Sign")
    assert vault.runs.get("r-0002").spec.monitors == "r-0001"
