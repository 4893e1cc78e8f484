"""A report that compares two runs says on page 1 where the second is worse."""

from overread.services.reports import signatures
from overread.services.reports.signatures import Signing
from rivals import build_rivals_ward, erring
from support import pages
from wards import audit, opened


def test_page_1_names_a_regression_with_rounded_figures(made_once, folders, tmp_path):
    vault = opened(made_once("rivals", build_rivals_ward) / "site", folders)
    audit(vault, erring(lambda *_: False), name="old")
    audit(vault, erring(lambda i, _: i.gold == "yes" and i.case.view == "AP"), name="new")
    out = tmp_path / "out"
    report = signatures.write(vault, "r-0002", out, Signing("rejected"), compare_with="r-0001")
    vault.close()
    [public] = report.content["comparison"]["regressions"]
    assert (public["n"], public["patients"], public["rounded"]) == (None, None, True)
    assert "for pneumothorax where view is AP fell from 100% to 0%." in pages(out)[0]
