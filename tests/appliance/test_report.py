import pytest

from overread.core.errors import OverreadError
from overread.report.signing import verify
from overread.site.results import fingerprint, write_report
from support import Scripted, faithful, run_audit


@pytest.fixture
def out(chest, vault, tmp_path):
    run_audit(vault, Scripted(lambda _: "yes", "earlier"))
    run_audit(vault, Scripted(faithful(chest)))
    write_report(vault, None, tmp_path / "out", "approved")
    return tmp_path / "out"


def test_a_report_binds_its_signer_the_log_and_the_other_attempts(out, vault):
    report = verify(out, trusted=fingerprint(vault).upper())
    signature, entries = report["signature"], list(vault.log.entries())
    assert (report["run"], signature["signer"], signature["meaning"]) == (
        "r-0002",
        "ada",
        "approved",
    )
    assert signature["audit_log"] == {"length": len(entries) - 1, "head": entries[-2]["hash"]}
    assert [run["run"] for run in report["other_runs_on_cohort"]] == ["r-0001"]


def test_a_report_never_replaces_another(out, vault):
    with pytest.raises(OverreadError, match="not an empty folder"):
        write_report(vault, None, out, "rejected")
