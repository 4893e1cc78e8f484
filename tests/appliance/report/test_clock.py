"""A signature that is dated before what it signs draws a warning, wherever it is shown."""

from contextlib import closing

import pytest

from overread.cli.output.reports import emit_signed, show_signed
from overread.report.signed_report import SignedReport
from overread.report.signing import verify
from overread.services.admin.users import fingerprint
from overread.services.reports import signatures
from overread.services.reports.signatures import Signing
from overread.vault import store
from support import DATA, PASSPHRASE, Scripted, pages, run_audit

PAST, LATER = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"


def set_clock(patch, time, *modules):
    for module in modules:
        patch.setattr(f"overread.{module}.now", lambda: time)


def test_a_report_and_a_countersignature_from_before_the_run_say_so(
    vault, chest, tmp_path, monkeypatch, capsys
):
    run_audit(vault, Scripted(lambda _: "yes"), probes=("factuality",), findings=("effusion",))
    once, twice, ada = tmp_path / "once", tmp_path / "twice", fingerprint(vault)
    set_clock(monkeypatch, PAST, "services.reports.signatures", "vault.audit_log")
    written = signatures.write(vault, None, once, Signing("reviewed"))
    with closing(store.create(tmp_path / "other", "grace", PASSPHRASE)[0]) as grace:
        signatures.countersign(grace, once, twice, Signing("rejected"), [ada])

    dated = "It is dated 2001-01-01 00:00:00 UTC, before its run began"
    assert written.content["signature"]["clock_warning"].startswith(dated)
    page = pages(twice)[0]
    assert f"do not rely on the signature's date. {dated}" in page.replace("\u2019", "'")
    assert "by a clock in doubt" in page
    for show in (show_signed, emit_signed):
        show(verify(twice, trusted=ada))
        warned = capsys.readouterr().err
        for name in ("ada", "grace"):
            assert f"Warning: A clock was wrong for the signature of {name}. {dated}" in warned


@pytest.fixture(scope="module")
def released():
    """A report of the first release, which recorded no warning."""
    folder = DATA / "report-v1" / "original"
    [signer] = signatures.signing.verify_signers(signatures.signing.read(folder))
    return verify(folder, trusted=signer.fingerprint)


@pytest.mark.parametrize(
    ("began", "ended", "signed", "doubt"),
    [
        (1, 2, [2], None),
        (1, 2, [3, 3], None),
        (2, 3, [1], "before its run began (2020-01-02 00:00:00 UTC)"),
        (1, 3, [2], "before its run ended (2020-01-03 00:00:00 UTC)"),
        (2, None, [1], "before its run began"),
        (1, 2, [4, 3], "before the signature that it follows (2020-01-04 00:00:00 UTC)"),
    ],
)
def test_verify_compares_the_times_that_a_report_states(released, began, ended, signed, doubt):
    day = "2020-01-0{}T00:00:00Z".format
    content = {"started": day(began), "finished": ended and day(ended)}
    signers = [released.signers[0].replace(time=day(each)) for each in signed]
    warnings = SignedReport(content, signers).clock_warnings
    assert [doubt in each for each in warnings] == ([True] if doubt else [])


def test_verify_warns_of_a_signature_from_the_future(released):
    [warning] = SignedReport({}, [released.signers[0].replace(time=LATER)]).clock_warnings
    assert "after this machine's time" in warning


def test_the_log_counts_from_the_start_of_the_latest_run(vault, chest, released, monkeypatch):
    signature = released.signers[0].replace(time="2998-01-01T00:00:00Z")
    with monkeypatch.context() as patch:
        set_clock(patch, LATER, "vault.audit_log")
        vault.log.note("vault.unlock")
    vault.log.note("vault.unlock")  # the last entry is by the clock that has gone back
    checked = signatures.with_clock_checked(vault, signature, {})
    assert "before an entry of the audit log (2999-01-01" in checked.clock_warning

    run_audit(vault, Scripted(lambda _: "yes"), probes=("factuality",), findings=("effusion",))
    assert "clock_warning" not in signatures.with_clock_checked(vault, signature, {}).as_json()
