import json

import pytest

from overread.core.errors import OverreadError
from overread.report.signing import verify
from overread.report.suppression import public_cohort, public_metrics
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


def test_it_holds_no_case_and_no_small_group(out, chest):
    text = (out / "report.json").read_text()
    private = [name for c in chest.cases for name in (c.id, c.patient, c.image.digest)]
    assert [name for name in [*private, "clear lungs"] if name in text] == []
    report = json.loads(text)
    assert report["cohort"]["groups"]["sex"] == {"F": None, "M": None}
    shown = [m["patients"] for m in report["metrics"] if m["by"] and m["patients"]]
    assert min(shown) >= 11


def test_a_small_slice_cannot_be_had_by_subtraction():
    def sliced(label, patients):
        counts = {"k": 3, "n": patients, "patients": patients, "missing": 0}
        return {
            "id": "a.b",
            "by": {"label": label},
            "value": 0.1234,
            "low": 0,
            "high": 0.456,
            **counts,
        }

    small, large = public_metrics([sliced("yes", 10), sliced("no", 40)])
    assert (small["suppressed"], small["value"], small["n"]) == (True, None, None)
    assert (large["value"], large["high"], large["k"], large["n"]) == (0.12, 0.46, None, None)

    counts = {"age": {"0-9": 6, "10-19": 7, "20-29": 30}, "sex": {"F": 41, "O": 2}}
    cohort = {"name": "c", "images": 43, "patients": 43, "out_of": 43}
    assert public_cohort({**cohort, "shortcuts": [], "groups": counts, "group_patients": counts})[
        "groups"
    ] == {
        "age": {"0-9": None, "10-19": None, "20-29": 30},
        "sex": {"F": None, "O": None},
    }
