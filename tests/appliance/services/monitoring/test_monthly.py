"""The unattended job. Its steps run in this process, but for one test of the real command."""

import json

import pytest
from click.testing import CliRunner

from monitored_site import reader
from overread.cli import cli
from overread.core.errors import PlanError
from overread.services.audit import preparing, resuming
from overread.services.monitoring import monthly
from overread.services.monitoring.periods import monitoring_runs
from overread.services.monitoring.schedule import read_schedule
from support import PASSPHRASE

SCHEDULE = 'format = 1\r\nbaseline = "r-0001"\r\ncohort = "chest-{month}"\r\n'
MODEL = 'audit = ["--model", "reader"]\n'
CHOOSING = 'ingest = ["--reports", "{month}.hl7"]\nchoose = ["--plan", "plan.toml"]\n'


@pytest.fixture
def job(folders, vault, tmp_path, monkeypatch):
    """Gives a function that runs the job on the 8th of a month, and its `commands` so far."""
    (tmp_path / "passphrase").write_text(PASSPHRASE)
    monkeypatch.setenv("OVERREAD_HOME", str(folders.home))
    monkeypatch.setenv("OVERREAD_PASSPHRASE_FILE", str(tmp_path / "passphrase"))

    def load(folders, vault, choice, **options):
        model = reader(vault, run.commands[-1][run.commands[-1].index("--cohort") + 1])
        return model.handle

    def run_command(arguments):
        run.commands.append(list(arguments))
        command = cli.commands[arguments[0]]
        return CliRunner().invoke(command, arguments[1:]).exit_code

    def run(settings, today, month=None):
        monkeypatch.setattr(monthly, "now", lambda: f"{today}-08T02:00:00Z")
        (tmp_path / "chest.toml").write_text(settings, encoding="utf-8-sig", newline="")
        schedule = read_schedule(tmp_path / "chest.toml")
        return monthly.monitor_month(folders, vault, schedule, month, run_command, print)

    monkeypatch.setattr(preparing, "load_candidate", load)
    run.commands = []
    return run


def from_one_folder(export, tmp_path):
    """A schedule for a drop folder that holds three months, with one sheet for them all."""
    heading, *_ = (export / "jan.csv").read_text().splitlines()
    months = ("jan", "feb", "mar")
    rows = [row for m in months for row in (export / f"{m}.csv").read_text().splitlines()[1:]]
    (sheet := tmp_path / "labels.csv").write_text("\n".join([heading, *rows]))
    arguments = [*(str(export / month) for month in months), "--labels", str(sheet)]
    return f"{SCHEDULE}{MODEL}ingest = {json.dumps(arguments)}\n"


def test_each_month_gets_one_period_and_missed_months_are_made_up(job, vault, export, tmp_path):
    settings = from_one_folder(export, tmp_path)
    look = job(settings, "2026-02")
    assert json.loads(look.file.read_text())["status"] == look.monitoring.status == "ok"
    assert len(vault.cohorts.load("chest-2026-01").cases) == 48
    assert job(settings, "2026-02").monitoring.periods == look.monitoring.periods
    assert [command[0] for command in job.commands] == ["ingest", "audit"]

    found = job(settings, "2026-04").monitoring
    assert [period.label for period in found.periods] == ["2026-01", "2026-02", "2026-03"]
    assert found.status == "ok"

    found = job(settings, "2026-05").monitoring
    assert (found.status, len(found.periods)) == ("insufficient", 3)
    assert found.reasons[0].startswith("2026-04 was not monitored")
    with pytest.raises(PlanError, match="has not ended"):
        job(settings, "2026-05", month="2026-05")


def test_a_month_that_was_cut_off_goes_on_in_the_same_run(job, vault, monkeypatch):
    """The cohort is one that the receiver fills, so nothing is taken in."""
    settings = SCHEDULE.replace("chest-{month}", "jan") + MODEL
    with monkeypatch.context() as patch:
        patch.setattr(type(vault.runs), "finish", lambda *arguments: 1 / 0)
        assert job(settings, "2026-02").monitoring.status == "insufficient"
    [stopped] = monitoring_runs(vault, "r-0001")
    monkeypatch.setattr(resuming, "load_candidate", lambda *a, **k: reader(vault, "jan").handle)
    found = job(settings, "2026-02").monitoring
    assert (found.status, [period.run for period in found.periods]) == ("ok", [stopped.id])
    assert job(settings, "2026-03").monitoring.reasons == (
        "2026-02 was not monitored, as cohort jan has no study of that month.",
    )


def test_with_reports_and_a_pacs_the_list_is_drawn_between_them(tmp_path):
    (tmp_path / "chest.toml").write_text(SCHEDULE + MODEL + CHOOSING + 'pull = ["PACS"]')
    assert list(map(" ".join, read_schedule(tmp_path / "chest.toml").intake("2026-01"))) == [
        "ingest --reports 2026-01.hl7 --cohort chest-2026-01 --month 2026-01",
        "cohort --plan plan.toml --cohort chest-2026-01 --keep",
        "pull PACS --cohort chest-2026-01",
    ]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (SCHEDULE, "missing, unknown or not valid: audit"),
        (f'{SCHEDULE}{MODEL}sign = true\nfail_on = "never"', "not valid: fail_on, sign"),
        (f'{SCHEDULE}audit = ["--replaces=r-0002"]', "cannot give --replaces"),
        (SCHEDULE + MODEL + CHOOSING, "must take in a month's reports and pull"),
        (f'{SCHEDULE}{MODEL}{CHOOSING}pull = ["--accessions", "a"]', "cannot give --accessions"),
        (SCHEDULE.replace("= 1", "= 2") + MODEL, "has format 2"),
    ],
)
def test_a_faulty_schedule_is_refused(tmp_path, settings, cause):
    (tmp_path / "chest.toml").write_text(settings)
    with pytest.raises(PlanError, match=cause):
        read_schedule(tmp_path / "chest.toml")


def test_an_operator_runs_it_and_an_alarm_fails_it(vault, overread, folders, tmp_path):
    vault.users.add("service", ["operator"], PASSPHRASE)
    rows = (f"jan{n},The heart is normal." for n in range(48))
    (tmp_path / "2026-01.csv").write_text("\n".join(["AccessionNumber,Draft", *rows]))
    settings = SCHEDULE.replace("chest-{month}", "jan") + 'audit = ["--drafts", "{month}.csv"]'
    (tmp_path / "chest.toml").write_text(settings)
    arguments = ("--user", "service", "monitor-month", "chest.toml", "--month", "2026-01")
    failed = overread(*arguments, "--json", code=1)
    written = json.loads((folders.home / "monitoring" / "r-0001-2026-01.json").read_text())
    assert json.loads(failed.stdout)["status"] == written["status"] == "alarm"
    assert vault.log.latest("run.finish").user == "service"
    assert vault.log.latest("report.sign") is None
