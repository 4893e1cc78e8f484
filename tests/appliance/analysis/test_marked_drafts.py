"""From a figure of the probe `drafting` to its drafts, and to the pages that show them."""

import json
import subprocess

import pytest

from drafted_ward import EFFUSION, NORMAL, PNEUMOTHORAX, build, draft
from overread.cli.output.drafts import show_draft
from overread.cli.output.results import show_results
from overread.core.errors import OverreadError
from overread.core.messages import Reply
from overread.report.suppression import SuppressionLevel, public
from overread.services.audit import case_lookup, comparing
from overread.services.audit.loading import results_of
from overread.services.reports.annex import write_annex
from overread.services.reports.signatures import Signing, write
from support import pages


def worst(vault, metric, **by):
    found = case_lookup.find_metric(vault, None, f"drafting.{metric}", by)
    entry = max(case_lookup.entries(vault, found), key=lambda each: each.seen.value)
    return case_lookup.open_case(vault, found, entry)


def marks(pieces):
    return [(text, [error.kind for error in own]) for text, weight, own in pieces if weight]


def test_a_figure_leads_to_its_draft_with_each_error_marked(folders, vault, tmp_path, capsys):
    (folders.home / "weights.toml").write_text(
        'format = 1\nwritten_by = "Chest"\n[findings]\nurgent = ["pleural effusion"]'
    )
    build(folders, vault, tmp_path)
    draft(vault)
    (folders.home / "weights.toml").unlink()
    [found] = worst(vault, "wrong_side").drafts
    assert (found.errors[0].mark, len(found.errors)) == ("[1 wrong side, urgent]", 3)
    (_, report), (_, drafted) = found.sides
    assert marks(report) == [("Small right pleural effusion.", ["wrong_side"])]
    assert marks(drafted) == [
        ("Small left pleural effusion.", ["wrong_side"]),
        ("Right rib fracture.", ["false_finding"]),
        ("A pacemaker is present.", ["false_finding"]),
    ]
    assert "".join(piece.text for piece in drafted) == found.draft
    assert worst(vault, "sensitivity", finding="effusion").drafts == [found]
    assert worst(vault, "other_errors").drafts[0].title == "Another patient's draft"

    show_draft(found)
    show_results(results_of(vault, vault.runs.get(None)))
    shown = " ".join(capsys.readouterr().out.split())
    assert "«Small right pleural effusion.»" in shown
    assert "\x1b" not in shown
    assert "The model Always normal Another patient's draft" in shown
    assert "False findings per 100 drafts * 50.0 " in shown

    made = write_annex(vault, None, tmp_path / "annex.pdf")
    command = ["pdftotext", "-raw", "-upw", made.passphrase, tmp_path / "annex.pdf", "-"]
    annex = " ".join(subprocess.check_output(command, text=True).split())
    assert "Large left pneumothorax. [1 missed, urgent]" in annex
    assert "[bold]#panic()" in annex


def test_two_models_are_paired_and_the_report_has_no_text(folders, vault, tmp_path):
    build(folders, vault, tmp_path, (NORMAL, EFFUSION, PNEUMOTHORAX, NORMAL) * 4)
    draft(vault, {}, "copyist")
    draft(vault)
    found = comparing.compare(vault, "r-0001", "r-0002", 0.05)
    assert found.draft_changes == {"worse": 8, "as many": 8}
    assert sorted(pair.second.errors for pair in found.drafts[:8]) == [1] * 4 + [3] * 4
    decided = {check.difference.id: check.difference.value for check in found.checks}
    assert decided["drafting.gain"] == decided["drafting.error_free"] == -0.5
    assert found.result == "fail"
    pair = comparing.pair_of(vault, found, found.drafts[0].second.case[:8])
    first, second = comparing.open_drafts(vault, found, pair)
    assert (first.title, first.errors, first.report) == ("First draft, r-0001", [], second.report)
    assert len(second.errors) == pair.second.errors
    with pytest.raises(OverreadError, match="No studies"):
        comparing.pair_of(vault, found, "zz")

    write(vault, None, tmp_path / "out", Signing("reviewed"), compare_with="r-0001")
    text, stored = " ".join(pages(tmp_path / "out")), (tmp_path / "out/report.json").read_text()
    assert "Free of error The model 50.0%" in text
    assert "Always a normal report 50.0%" in text
    assert "False findings per 100 drafts 50.0†" in text
    assert "False findings per 100 drafts 16 0.0 50.0 +50.0" in text
    for private in ("Thistlewick", "pacemaker", "rib fracture", pair.second.case[:8]):
        assert private not in text + stored
    pooled = {each["id"]: each for each in json.loads(stored)["metrics"] if not each["by"]}
    assert (pooled["drafting.urgent_missed"]["n"], pooled["drafting.missed"]["n"]) == (None, 16)


def test_errors_decide_beside_factuality_and_a_trade_is_named(folders, vault, tmp_path):
    build(folders, vault, tmp_path, (EFFUSION,) * 15 + (NORMAL,))
    both = ("factuality", "drafting")
    draft(vault, {EFFUSION: NORMAL}, "always-normal", both)
    draft(vault, {EFFUSION: f"{EFFUSION} Degenerative changes of the spine."}, "wordy", both)
    better = comparing.compare(vault, "r-0001", "r-0002", 0.05)
    [callout] = better.callouts
    assert "are clearly better in: significant error" in callout
    assert "; but worse in: false finding" in callout
    worse = comparing.compare(vault, "r-0002", "r-0001", 0.05)
    decided = {check.difference.id: check for check in worse.checks}
    assert "factuality.sensitivity" in decided
    gain = decided["drafting.gain"]
    assert (gain.difference.value, gain.result) == (-15 / 16, "fail")


def test_a_report_withholds_an_unlabelled_finding_that_few_have(folders, vault, tmp_path):
    build(folders, vault, tmp_path, (EFFUSION,) * 11 + (PNEUMOTHORAX,), labels=False)
    draft(vault)
    write(vault, None, tmp_path / "out", Signing("reviewed"))
    figures = json.loads((tmp_path / "out/report.json").read_text())["metrics"]
    withheld = {(e["by"]["finding"], e["suppressed"]) for e in figures if "finding" in e["by"]}
    assert withheld == {("pneumothorax", True), ("pleural effusion", False)}


def test_neither_a_refusal_nor_lighter_weights_make_a_model_better(folders, vault, tmp_path):
    build(folders, vault, tmp_path, (NORMAL, EFFUSION) * 6)
    draft(vault)
    draft(vault, dict.fromkeys((NORMAL, EFFUSION), "I cannot help with that."), "refuser")
    assert comparing.compare(vault, "r-0001", "r-0002").draft_changes == {"worse": 12}
    (folders.home / "weights.toml").write_text(
        'format = 1\nwritten_by = "Chest"\n[findings]\nminor = ["effusion"]'
    )
    draft(vault)
    found = comparing.compare(vault, "r-0001", "r-0003", 0.05)
    assert any("different weights" in each for each in found.warnings)
    [gain] = [check for check in found.checks if check.difference.id == "drafting.gain"]
    assert (gain.result, gain.reason) == ("inconclusive", "the runs gave errors different weights")


def test_a_draft_that_was_cut_off_is_paired_with_no_count(folders, vault, tmp_path):
    build(folders, vault, tmp_path, (NORMAL, PNEUMOTHORAX))
    draft(vault, {PNEUMOTHORAX: Reply("Large left", finish="length")}, "terse")
    draft(vault)
    found = comparing.compare(vault, "r-0001", "r-0002")
    assert found.draft_changes == {"as many": 1, "not counted": 1}
    first, _ = comparing.open_drafts(vault, found, found.drafts[-1])
    assert (first.report, first.draft) == (PNEUMOTHORAX, "Large left")
    assert first.summary == "Its errors were not counted: cut off."


def test_a_rounded_rate_per_100_gives_no_count_away():
    figure = {"value": 100 * 3 / 37, "low": 2.81, "high": 21.3, "patients": 37}
    shown = public(figure, SuppressionLevel.ROUND, "per_100")
    assert (shown["value"], shown["low"], shown["high"]) == (8, 2, 22)
