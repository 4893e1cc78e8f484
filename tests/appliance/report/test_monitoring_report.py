"""The two-page report of monitoring: what it shows, what it hides, and how it is signed."""

import json
import re
import shutil
from contextlib import closing

import pytest

from monitored_site import build_site, reading, write_month
from monitoring_records import MARKUP, SMALL, monitoring_of
from overread.core.errors import OverreadError
from overread.report import pdf, signing
from overread.report.monitoring.document import document
from overread.services.admin.users import fingerprint
from overread.services.cohorts.ingest import ingest
from overread.services.monitoring.viewing import view_monitoring
from overread.services.reports import signatures
from overread.services.reports.signatures import Signing, countersign, write, write_monitoring
from overread.vault import store
from overread.vault.roles import Refused
from support import PASSPHRASE, pages

SIGNATURE = {
    "signer": "ada",
    "time": "2026-01-01T00:00:00Z",
    "meaning": "reviewed",
    "conditions": [],
    "review_date": None,
    "fingerprint": "a" * 64,
    "audit_log": {"length": 1, "head": "b" * 64},
}


def typeset(monitoring, folder, **signature):
    report = {**document(monitoring, {}), "signature": SIGNATURE | signature}
    (folder / "report.pdf").write_bytes(pdf.typeset("monitoring", report, SIGNATURE["time"], "{}"))
    return report, pages(folder)[:-1]


@pytest.fixture
def vault(folders, made_once):
    shutil.copytree(made_once("monitored-site", build_site) / "site", folders.home)
    with closing(store.unlock(folders.home, "ada", PASSPHRASE)) as opened:
        yield opened


@pytest.mark.parametrize(
    ("periods", "criteria", "alarms"),
    [(0, 2, 0), (1, 0, 0), (1, 2, 1), (24, 40, 12), (6, 45, 45), (50, 1, 1), (2, 400, 390)],
)
def test_it_is_two_pages_and_names_every_alarm(periods, criteria, alarms, tmp_path):
    _, (first, second) = typeset(monitoring_of(periods, criteria, alarms), tmp_path)
    named = set(map(int, re.findall(r"finding(\d+)", first)))
    assert named >= set(range(criteria - alarms, criteria))
    charted = re.findall(r"finding(\d+)", second)
    assert all(int(number) >= criteria - alarms for number in charted[:alarms])
    left = criteria - len(charted)
    assert (f"{left} other limits had no room" in second) == (left > 0)
    assert ("Only the latest 48 of 50 periods" in second) == (periods == 50)
    assert "flatters the model" in first
    assert "NOT APPROVED" in first


def test_long_texts_stay_text_and_never_make_a_third_page(tmp_path):
    long = [f"{number} {MARKUP} {'word ' * 200}" for number in range(30)]
    monitoring = monitoring_of(6, 30, 20).replace(cautions=long)
    report, (first, _) = typeset(monitoring, tmp_path, conditions=long[:20], reason=long[0])
    assert f"The scanner {MARKUP} is new" in first
    assert "other cautions: see report.json" in first
    assert "/srv" not in json.dumps(report)


def test_no_alarm_is_no_pass_and_what_was_not_compared_is_said(tmp_path):
    _, (first, _) = typeset(monitoring_of(1, 2), tmp_path)
    assert "NO ALARM" in first
    assert "That is no pass" in first
    assert "Not compared: image features" in first


def test_a_small_period_is_withheld_and_cannot_be_subtracted_from_an_alarm(tmp_path):
    monitoring = monitoring_of(4, 1, 1)
    [trend] = monitoring.criteria
    pooled = trend.alarm.evidence.replace(runs=("r-0003", "r-0005"), value=58 / 107, patients=107)
    trend = trend.replace(alarm=trend.alarm.replace(evidence=pooled))
    report, (first, _) = typeset(monitoring.replace(criteria=[trend]), tmp_path)
    [shown] = report["criteria"]
    assert {shown["points"][1][key] for key in SMALL} == {None}
    assert (report["periods"][1]["patients"], report["periods"][1]["cases"]) == (None, None)
    evidence = shown["alarm"]["evidence"]
    assert [evidence[key] for key in ("value", "n", "patients", "p")] == [0.54, None, None, None]
    assert shown["ticks"][0] > SMALL["low"]
    assert "Over 2 periods the figure was about 54%" in first


def test_a_figure_is_no_more_exact_than_in_the_report_of_its_run(vault, folders, tmp_path):
    """With 2 negatives among 26 patients, accuracy minus sensitivity would give theirs away."""
    write_month(tmp_path, "rare", "2026-04")
    header, *rows = (tmp_path / "rare.csv").read_text().splitlines()
    (tmp_path / "rare.csv").write_text("\n".join([header, *rows[::2], *rows[1:4:2]]))
    ingest(folders, vault, "rare", [tmp_path / "rare"], labels=tmp_path / "rare.csv")
    reading(vault, "rare", misses=1, monitors="r-0001")
    signed = write_monitoring(
        vault, view_monitoring(vault, "r-0001"), tmp_path / "out", Signing("reviewed")
    )
    [trend] = signed.content["criteria"]
    assert [trend["points"][0][key] for key in ("value", "k", "n")] == [0.96, None, None]
    assert [trend["baseline"][key] for key in ("value", "k", "n")] == [1, 24, 24]


def test_it_is_signed_verified_and_countersigned_but_approves_nothing(
    vault, folders, overread, tmp_path, monkeypatch
):
    reading(vault, "jan", misses=18, monitors="r-0001")
    found, once, twice = view_monitoring(vault, "r-0001"), tmp_path / "once", tmp_path / "twice"
    vault.users.add("bo", ["signer"], PASSPHRASE)
    vault.users.add("cy", ["auditor"], PASSPHRASE)
    with closing(store.unlock(folders.home, "cy", PASSPHRASE)) as cy, pytest.raises(Refused):
        write_monitoring(cy, found, once, Signing("reviewed"))
    for meaning in ("approved", "approved-with-conditions", "rejected"):
        with pytest.raises(OverreadError, match="monitoring report cannot be signed as"):
            write_monitoring(vault, found, once, Signing(meaning))
    with monkeypatch.context() as patch:
        patch.setattr(signatures, "now", lambda: "2020-01-01T00:00:00Z")
        signed = write_monitoring(vault, found, once, Signing("reviewed", reason="We stop it."))
    assert (signed.content["kind"], signed.content["format"]) == ("monitoring", 2)
    assert "before its run began" in signed.clock_warnings[0]
    first, _, _ = pages(once)
    for said in ("ALARM", "25.0% in 24 patients", "We stop it.", "A clock was wrong"):
        assert said in first

    with closing(store.unlock(folders.home, "bo", PASSPHRASE)) as bo:
        with pytest.raises(OverreadError, match="cannot be signed as approved"):
            countersign(bo, once, twice, Signing("approved"))
        countersign(bo, once, twice, Signing("reviewed"))
    assert len(pages(twice)[:-1]) == 2
    assert view_monitoring(vault, "r-0001").baseline.signatures == ()
    trust = ("--fingerprint", fingerprint(vault))
    assert "a monitoring report" in overread("verify", twice, *trust).stdout
    checked = json.loads(overread("verify", twice, *trust, "--json").stdout)
    assert [checked[key] for key in ("kind", "status", "verdict")] == ["monitoring", "alarm", None]

    for was, now in ((b'"format": 2', b'"format": 3'), (b'"monitoring"', b'"other"')):
        files = {name: (twice / "original" / name).read_bytes() for name in (signing.PDF,)}
        files[signing.REPORT] = (twice / signing.REPORT).read_bytes().replace(was, now, 1)
        with pytest.raises(OverreadError, match="newer overread"):
            signing.verify_signers(signing.sign(files, vault.signing_key()))


def test_a_monitoring_run_can_be_reported_but_not_approved(vault, folders, tmp_path):
    assert reading(vault, "jan", monitors="r-0001").verdict == "pass"
    once = tmp_path / "once"
    with pytest.raises(OverreadError, match="only monitors a period"):
        write(vault, "r-0002", once, Signing("approved"))
    write(vault, "r-0002", once, Signing("reviewed"))
    assert "approves nothing" in pages(once)[0]
    vault.users.add("bo", ["signer"], PASSPHRASE)
    bo = store.unlock(folders.home, "bo", PASSPHRASE)
    with closing(bo), pytest.raises(OverreadError, match="only monitors a period"):
        countersign(bo, once, tmp_path / "twice", Signing("approved-with-conditions"))
