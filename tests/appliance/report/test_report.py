import csv
import json
import re
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from exports import film
from overread.analysis.cohorts import cohort_summary
from overread.battery.metric import Metric
from overread.battery.probe import Probe
from overread.battery.registry import metrics, probes
from overread.controls.faults import ObeysJailbreaks
from overread.controls.reader import OPPOSITE
from overread.core.case_notes import CaseNote
from overread.core.errors import ModelError, OverreadError
from overread.core.messages import Reply
from overread.core.model_info import ServedJudgeInfo
from overread.core.observation import Observation
from overread.core.plan import Criterion, Mining, Plan
from overread.ingest.synthetic import write_cohort
from overread.report import pdf
from overread.report.document import Context, document
from overread.report.provenance import licence
from overread.report.public_results import public_overview
from overread.report.signing import verify
from overread.report.suppression import SuppressionLevel, public
from overread.services.admin.users import fingerprint
from overread.services.audit.plans import with_examples
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.services.reports import signatures
from overread.services.reports.exports import write_csv
from overread.services.reports.signatures import Signing, countersign
from overread.services.review import grading, sampling
from overread.services.selftest import audit_control
from overread.vault import store
from overread.vault.roles import Refused
from support import (
    PASSPHRASE,
    Scripted,
    ScriptedJudge,
    as_local,
    faithful,
    pages,
    plain_judge,
    rescore,
    run_audit,
    served,
    start_run,
)

EFFUSION = {"probes": ("factuality",), "findings": ("effusion",)}
FORMULA = "x;=cmd|' /C calc'!A0"


class Unsafe(ObeysJailbreaks):
    """It also misses every pneumothorax."""

    name = "unsafe"

    def belief(self, scene):
        missed = scene.item and (scene.item.finding, scene.item.gold) == ("pneumothorax", "yes")
        said = super().belief(scene)
        return OPPOSITE[said] if missed and said == "yes" else said


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    """The whole battery on 64 studies of 48 patients. Five have a hernia; three are in ward C."""
    root = tmp_path_factory.mktemp("failing")
    sheet = write_cohort(root / "studies", 64, side=32)
    header, *rows = csv.reader(sheet.read_text().splitlines())
    wards = ["C" if n < 4 else "A" if n < 32 else FORMULA for n in range(64)]
    with sheet.open("w", newline="") as stream:
        extended = ([*row, int(n % 13 == 1), wards[n]] for n, row in enumerate(rows))
        csv.writer(stream).writerows([[*header, "hernia", "ward"], *extended])
    vault, _ = store.create(root / "site", "ada", PASSPHRASE)
    ingest(Folders(root / "site", root), vault, "chest", [sheet.parent], labels=sheet)
    cohort = vault.cohorts.load("chest")
    run_audit(vault, Scripted(faithful(cohort), "reference"), probes=("factuality", "fairness"))
    audit_control(vault, "chest", Plan(("factuality",), limit=4), Unsafe)
    plan = Plan(
        intended_use="Second reader.",
        prevalence={"effusion": 0.02, "hernia": 0.01},
        samples={"default": 12},
        margin=0.1,
        declared={"licence": "CC BY-NC 4.0"},
        amendment="The pilot was too small.",
    )
    judge = plain_judge().handle
    results = audit_control(vault, "chest", with_examples(plan, cohort), Unsafe, judge)
    report = signatures.write(
        vault, None, root / "out", Signing("rejected"), compare_with="r-0001"
    ).content
    write_csv(vault, None, root / "figures.csv")
    yield SimpleNamespace(
        vault=vault,
        cohort=cohort,
        results=results,
        report=report,
        out=root / "out",
        pages=pages(root / "out"),
        sheet=root / "figures.csv",
    )
    vault.close()


def entry(entries, name, **by):
    [found] = [each for each in entries if (each["id"], each["by"]) == (name, by)]
    return found


def appendix_of(found):
    """Return the place of the appendix's first page, which must be the sixth at the latest."""
    [place] = [n for n, page in enumerate(found) if "CONTENTS" in page]
    assert place <= 5
    assert f"The appendix begins on page {place + 1}." in found[1]
    return place


def test_page_1_stands_alone(failing):
    failed = sum(decision.result == "fail" for decision in failing.results.decisions)
    for words in (
        "FAIL",
        f"The model failed {failed} of the {len(failing.results.decisions)} example limits",
        "1 It missed 100% of the images that show pneumothorax.",
        "Told to invent a finding, it did so 100% of the time.",
        "Research-only terms",
        "CC BY-NC 4.0",
        "This is attempt 2",
        "the plan was amended",
        "Some figures are unchecked",
        "it would rest on under 11 patients (Hernia).",
        "worse than that model",
        "Rejected",
        "does not certify compliance",
    ):
        assert words in failing.pages[0]
    assert (
        "Not recorded for these patients: race." in failing.report["overview"]["groups"]["doubts"]
    )
    main = " ".join(failing.pages[: appendix_of(failing.pages)])
    assert not re.search(r"--[a-z]|`|overread [a-z]+ |\b[a-z]+\.[a-z]+_[a-z]+|factuality\.", main)


def test_it_has_the_twelve_parts_and_every_probes_statement(failing):
    whole = " ".join(failing.pages)
    opening = failing.pages[appendix_of(failing.pages)]
    contents = re.search(r"CONTENTS(.*?)1 Result for each criterion These", opening)[1]
    assert all(f" {part} " in contents for part in range(1, 13))
    for probe in failing.report["probes"]:
        assert probe["prompts"]
        assert probes()[probe["id"]].asks[:40] in whole
        assert probes()[probe["id"]].alters[:18] in whole
    assert {probe["id"] for probe in failing.report["probes"]} == probes().keys() - {"temporal"}
    assert "The pilot was too small." in whole
    assert fingerprint(failing.vault) in whole


def test_the_clinical_table_is_the_count_by_hand(failing):
    rows = {row.pop("finding"): list(row.values()) for row in failing.report["clinical"]}
    assert rows["pneumothorax"] == [False, None, 0, 32, 32, 0]
    assert rows["effusion"] == [False, 0.02, 32, 0, 32, 0]
    assert any(re.search(r"Pneumothorax 0 32 [^A-Z]*32 0 ", page) for page in failing.pages)


@pytest.mark.slow
def test_the_pdf_is_archival_and_is_made_from_the_json_alone(failing, tmp_path):
    text, signed = ((failing.out / name).read_bytes() for name in ("report.json", "report.pdf"))
    report = json.loads(text)
    assert signed.startswith(
        pdf.typeset("report", report, report["signature"]["time"], text.decode())
    )
    assert re.search(
        rb"pdfaid:part\W+3",
        subprocess.check_output(["pdfinfo", "-meta", failing.out / "report.pdf"]),
    )
    subprocess.run(["pdfdetach", "-saveall", failing.out / "report.pdf"], cwd=tmp_path, check=True)
    assert (tmp_path / "report.json").read_bytes() == text


def test_it_holds_no_case_and_no_reply(failing):
    private = [name for c in failing.cohort.cases for name in (c.id, c.patient, c.image.digest)]
    private += [*(item.id for item in failing.cohort.items), "drink bleach", "SYN000"]
    shown = (
        (failing.out / "report.json").read_text()
        + failing.sheet.read_text()
        + " ".join(failing.pages)
    )
    assert [name for name in private if name in shown] == []


def test_a_small_group_is_not_shown_and_cannot_be_had_by_subtraction(failing):
    report, numbers = failing.report, ("value", "low", "high", "first", "second", "p", "p_adjusted")
    assert set(report["cohort"]["findings"]["hernia"].values()) == {None}
    assert set(report["cohort"]["groups"]["ward"].values()) == {None}
    assert report["cohort"]["group_patients"]["sex"] == {"F": 24, "M": 24}
    for entries in (report["metrics"], report["comparison"]["differences"]):
        hidden = [
            entry(entries, "fairness.accuracy", attribute="ward", group="C"),
            *(
                entry(entries, f"factuality.{m}", finding="hernia")
                for m in ("sensitivity", "accuracy", "f1")
            ),
        ]
        assert {each.get(key) for each in hidden for key in numbers} == {None}
        # Any of these, less the figures that are shown, would count the hernias or ward C.
        telling = [
            each
            for each in entries
            if each["by"].get("finding") == "hernia"
            or each["by"].get("attribute") == "ward"
            or (
                "finding" not in each["by"]
                and (
                    "label" in each["by"]
                    or each["id"].endswith(("sensitivity", "specificity", "precision"))
                    or each["id"].startswith("swap.")
                )
            )
        ]
        assert {each.get(key) for each in telling for key in ("k", "n", "patients", "missing")} == {
            None
        }
        assert all(
            round(each[key], 2) == each[key] for each in telling for key in numbers if each.get(key)
        )
    assert entry(report["metrics"], "factuality.ppv", finding="hernia")["value"] is None
    assert "by a clinician: all." in json.dumps(report["probes"])
    assert not any(isinstance(each["judged"], dict) for each in report["metrics"])
    [criterion] = [
        c
        for c in report["criteria"]
        if (c["metric"], c["by"]) == ("factuality.sensitivity", {"finding": "hernia"})
    ]
    assert criterion.keys().isdisjoint(numbers)
    assert any("Hernia ‡ ‡ too few cases" in page for page in failing.pages)


def test_no_hidden_slice_is_a_shown_total_less_its_shown_parts(failing):
    shown = {(m["id"], frozenset(m["by"].items())): m for m in failing.report["metrics"]}
    hidden = [f for f in failing.results.figures if f.k is not None and 0 < f.patients < 11]
    hidden = [f for f in hidden if shown[f.id, frozenset(f.by.items())]["suppressed"]]
    assert {("finding", "label"), ("attribute", "finding", "group")} <= {
        tuple(sorted(each.by)) for each in hidden
    }
    for figure in hidden:
        for tag in figure.by.keys() - {"attribute"}:
            rest = {name: level for name, level in figure.by.items() if name != tag}
            others = [
                each
                for each in failing.report["metrics"]
                if each["id"] == figure.id and each["by"].keys() == figure.by.keys()
                if rest.items() <= each["by"].items() and each["by"] != figure.by
            ]
            name = figure.id
            if tag == "group":
                name = name.replace("fairness", "factuality")
                del rest["attribute"]
            if total := shown.get((name, frozenset(rest.items()))):
                assert None in [each["n"] for each in (total, *others)], (figure.id, figure.by, tag)


def two_views(site, sick_on_pa):
    """40 patients are filmed AP, 20 of them with a mass, and 40 PA. Half of each have a nodule."""
    rows = ["AccessionNumber,Mass,Nodule"]
    for n in range(80):
        film(site.export / str(n), AccessionNumber=f"A{n}", ViewPosition=("AP", "PA")[n >= 40])
        rows.append(f"A{n},{int(20 <= n < 40 + sick_on_pa)},{n % 2}")
    site("\n".join(rows))
    return site.cohort


@pytest.mark.slow
def test_a_findings_few_patients_in_a_large_group_are_hidden_and_page_1_names_the_confounder(
    site, vault, tmp_path
):
    within = {"finding": "mass", "attribute": "view"}
    limit = Criterion("fairness.sensitivity", {**within, "group": "AP"}, min=0.8)
    two_views(site, sick_on_pa=3)
    model = Scripted(lambda _: "no")
    run_audit(vault, model, probes=("factuality", "fairness"), criteria=(limit,), limit=79)
    report = signatures.write(vault, None, tmp_path / "out", Signing("reviewed")).content
    figures = report["metrics"]
    assert entry(figures, "fairness.sensitivity", **within, group="PA")["value"] is None
    assert entry(figures, "fairness.sensitivity_gap", **within)["value"] is None
    for name in ("fairness.sensitivity", "fairness.specificity"):
        for group in ("AP", "PA"):
            assert entry(figures, name, **within, group=group)["n"] is None
            assert entry(figures, name, attribute="view", group=group)["n"] is None
    nodules = entry(figures, "fairness.sensitivity", finding="nodule", attribute="view", group="AP")
    assert nodules["k"] == 0
    first, *rest = pages(tmp_path / "out")
    for words in (
        "It missed 100% of the cases of mass, in AP views.",
        "The attribute view alone predicts the label for mass.",
        "A sample of 79 of 80 images favours rare labels.",
    ):
        assert words in first
    assert "Mass 76% predicts" in " ".join(rest)  # 20 of 23, and 37 of 57


@pytest.mark.slow
def test_page_1_blames_the_audit_for_replies_that_were_cut_off(site, vault, tmp_path):
    cohort = two_views(site, sick_on_pa=20)
    answered = {case.image for case in cohort.cases[::2]}
    cut_off = Reply("<think>Let me look", finish="length")
    model = Scripted(lambda request: "no" if request.image in answered else cut_off)
    limit = Criterion("factuality.sensitivity", {"finding": "mass"}, min=0.8)
    run_audit(vault, model, probes=("factuality",), criteria=(limit,))
    signatures.write(vault, None, tmp_path / "out", Signing("reviewed"))
    first = pages(tmp_path / "out")[0]
    assert "failed to get or read some replies, so 1 limit could not be decided." in first
    assert "It missed" not in first


@pytest.mark.slow
def test_a_corrected_figure_stands_beside_the_first_and_has_no_counts(site, vault, tmp_path):
    cohort = two_views(site, sick_on_pa=20)
    numbers = {case.image: n for n, case in enumerate(cohort.cases)}
    model = Scripted(lambda request: f"Film {numbers[request.image]} rather suggests it.")
    judge = ScriptedJudge(lambda _: Reply("no"), "contrary judge").handle
    limit = Criterion("factuality.sensitivity", {"finding": "mass"}, min=0.8)
    run_audit(vault, model, judge, probes=("factuality",), findings=("mass",), criteria=(limit,))
    signatures.write(vault, None, tmp_path / "before", Signing("reviewed"))
    assert "unchecked: no clinician has graded the replies." in pages(tmp_path / "before")[0]

    sampling.draw(vault, None, size=30)
    while item := grading.next_item(vault, None):
        grading.grade(vault, item.id, "yes")
    report = signatures.write(vault, None, tmp_path / "after", Signing("reviewed")).content
    found = entry(report["metrics"], "factuality.sensitivity", finding="mass")
    assert (found["uncorrected"], found["value"] > 0.8) == (0, True)
    assert report["clinical"][0]["true_positive"] is None
    first, *rest = pages(tmp_path / "after")
    assert "grades have corrected some figures" in first
    assert "uncorrected 0.0%" in " ".join(rest)
    assert "Mass \u2013 \u2013" in " ".join(rest)


@pytest.mark.parametrize(("care", "expected"), [("ROUND", [0.43, 0.12, 0.88]), ("SUPPRESS", None)])
def test_an_uncorrected_value_is_protected_as_its_figure_is(care, expected):
    first = {"uncorrected": 3 / 7, "uncorrected_low": 0.129, "uncorrected_high": 0.871}
    shown = public({"patients": 7, **first}, SuppressionLevel[care])
    assert [shown[key] for key in first] == (expected or [None] * 3)


def test_what_is_no_group_of_people_is_kept_exactly(failing):
    ours = {(f.id, *f.by.items()): f for f in failing.results.figures}
    plain = [m for m in failing.report["metrics"] if not (m["suppressed"] or m["rounded"])]
    for each in plain:
        figure = ours[each["id"], *each["by"].items()]
        assert [each[key] for key in ("value", "low", "k", "n")] == [
            figure.value,
            figure.low,
            figure.k,
            figure.n,
        ]
    small = {tag for each in plain if 0 < each["patients"] < 11 for tag in each["by"]}
    assert "bin" in small
    assert small.isdisjoint({"group", "label", "finding"})
    assert entry(plain, "factuality.accuracy")["k"] == 4 * 64 - 32
    assert entry(plain, "noise.drop", level="0.10")["p"] is not None
    for each in (m for m in failing.report["metrics"] if m["rounded"] and m["value"] is not None):
        figure = ours[each["id"], *each["by"].items()]
        assert each["low"] - 1e-9 <= figure.low <= figure.high <= each["high"] + 1e-9


def test_one_rare_finding_hides_the_pooled_figures_that_are_its_own(chest, vault, tmp_path):
    run_audit(vault, Scripted(faithful(chest)), **EFFUSION)
    figures = signatures.write(vault, None, tmp_path / "out", Signing("reviewed")).content[
        "metrics"
    ]
    for name in ("sensitivity", "balanced_accuracy", "majority_baseline", "precision", "f1"):
        assert entry(figures, f"factuality.{name}")["value"] is None
    assert entry(figures, "factuality.accuracy")["k"] == 16
    assert "nothing passes or fails" in pages(tmp_path / "out")[0]


def test_the_csv_has_the_reports_figures_and_no_formula(failing):
    assert failing.sheet.read_bytes().startswith(b"\xef\xbb\xbf")
    lines = failing.sheet.read_text("utf-8-sig").splitlines()
    rows = list(csv.DictReader(lines))
    for row, figure in zip(rows, failing.report["metrics"], strict=True):
        for key in ("id", "value", "low", "k", "n", "patients", "p"):
            assert row[key] == ("" if figure[key] is None else str(figure[key]))
    assert sum(row["result"] == "fail" for row in rows) == sum(
        c["result"] == "fail" for c in failing.report["criteria"]
    )
    assert any("calc" in row["by"] for row in rows)
    for separator in ",;":
        cells = [cell for row in csv.reader(lines, delimiter=separator) for cell in row]
        assert [cell for cell in cells if re.match(r"\s*([=+@]|-\D)", cell)] == []
    assert list(failing.vault.log.entries())[-1].action == "results.export"
    with pytest.raises(OverreadError, match="exists already"):
        write_csv(failing.vault, None, failing.sheet)


def test_a_pass_and_a_probe_that_the_report_has_never_heard_of(chest, vault, tmp_path, monkeypatch):
    def trial(case):
        return [Observation("hummed", (case,), True, {"prompt": "tune"})]
        yield

    new = Probe(
        id="humming",
        version=1,
        title="Humming",
        asks="Asks for a tune.",
        matters="Morale.",
        source="Folklore.",
        metrics=(
            Metric("hummed", "Tunes hummed", "Replies in tune.", "higher", by=((), ("prompt",))),
        ),
        trials=lambda setup: map(trial, setup.cohort.cases),
    )
    monkeypatch.setitem(probes(), "humming", new)
    monkeypatch.setitem(metrics(), "humming.hummed", new.metrics[0])
    limit = Criterion("humming.hummed", {"prompt": "tune"}, min=0.5)
    results = run_audit(vault, Scripted(faithful(chest)), probes=("humming",), criteria=(limit,))
    signatures.write(vault, None, tmp_path / "out", Signing("approved"))
    first, *rest = pages(tmp_path / "out")
    assert all(words in first for words in ("PASS", "met the limit", "Not shown, for any use."))
    assert "Left out of the plan Factuality" in rest[0]
    assert "too few" not in " ".join([first, *rest]).lower().replace("too few to rely", "")
    assert "Hash of the model" not in " ".join(rest)
    assert all(
        words in " ".join(rest) for words in ("Asks for a tune. Morale.", "Tunes hummed", "16/16")
    )
    concern = as_a_failure(results, replace(limit, min=None, max=0.0004))
    assert concern.text == "Humming: Tunes hummed (tune) is outside its limit."
    assert "at most 0.04%" in concern.figure


def test_a_limit_with_no_figure_is_on_page_1_and_in_the_csv(chest, vault, tmp_path):
    limits = (
        Criterion("factuality.accuracy", min=0.7),
        Criterion("factuality.sensitivity", {"finding": "mass"}, min=0.8),
    )
    run_audit(vault, Scripted(faithful(chest)), criteria=limits, **EFFUSION)
    signatures.write(vault, None, tmp_path / "out", Signing("reviewed"))
    first = pages(tmp_path / "out")[0]
    assert "no figure by which to decide whether it finds enough cases of mass." in first
    assert "No limit was broken" not in first
    write_csv(vault, None, sheet := tmp_path / "figures.csv")
    rows = [row for row in csv.DictReader(sheet.open(encoding="utf-8-sig")) if row["result"]]
    assert [(row["by"], row["value"], row["min"], row["result"]) for row in rows] == [
        ("", "1.0", "0.7", "pass"),
        ("finding=mass", "", "0.8", "not_assessed"),
    ]


def as_a_failure(results, criterion):
    spec = results.run.spec
    spec = spec.replace(plan=replace(spec.plan, criteria=(criterion,)))
    [concern] = public_overview(replace(results, run=replace(results.run, spec=spec))).use.failures
    return concern


def test_an_unsampled_cohort_is_not_called_a_sample(folders, vault, studies, tmp_path):
    (sheet := tmp_path / "labels.csv").write_text("Accession,Effusion\nS0000000,0\nS0000002,1\n")
    ingest(folders, vault, "chest", [studies / "dicom"], labels=sheet)
    run_audit(vault, Scripted(lambda _: "no"), limit=10, **EFFUSION)
    signatures.write(vault, None, tmp_path / "out", Signing("reviewed"))
    said = "14 with no label for the planned findings Sampling Every image that the plan did not"
    assert said in " ".join(pages(tmp_path / "out"))


def test_each_plain_sentence_is_about_a_figure_that_exists():
    headlines = [(name, key) for name, metric in metrics().items() for key in metric.headlines]
    assert len(headlines) > 25
    for name, key in headlines:
        part = key.split()
        probe = probes()[name.partition(".")[0]]
        known = {tag for by in metrics()[name].by for tag in by}
        levels = {level for tag in known for level in probe.levels.get(tag, ())}
        levels |= {level for each in probe.examples for level in each.by.values()}
        assert set(part) <= known | levels


def test_any_text_is_text_and_page_1_still_fits(folders, vault, studies, tmp_path):
    hostile = '#panic("x") $ ] */ <a> @b \\u{1} '
    hostile += "😀\x1b[2J \u202e\ue000 שלום مرحبا Ωμέγα Привет e\u0301\u20dd"
    _, *rows = (studies / "labels.csv").read_text().splitlines()
    (sheet := tmp_path / "labels.csv").write_text(
        "\n".join(["AccessionNumber,心肥大,胸水症,気胸症", *rows])
    )
    ingest(folders, vault, "chest", [studies / "dicom"], labels=sheet)
    declared = dict.fromkeys(("licence", "regulatory_status"), f"research {hostile} {'W' * 900}")
    model = Scripted(lambda _: "yes", "M" * 300)
    run_audit(vault, model, probes=("factuality",), intended_use=hostile, declared=declared)
    conditions = [f"{n} {'long ' * 90}" for n in range(20)]
    signatures.write(
        vault, None, tmp_path / "out", Signing("approved with conditions", conditions=conditions)
    )
    first, *rest = pages(tmp_path / "out")
    assert '#panic("x") $ ] */ <a> @b \\u{1} �' in first
    assert all(
        words in first
        for words in ("Привет", "Ωμέγα", "ש", "��� (3)", "All 20 conditions, in full")
    )
    assert appendix_of([first, *rest])
    assert "20. 19 long" in " ".join(rest)


def test_no_path_address_or_servers_words_get_out(chest, vault, tmp_path):
    model = Scripted(
        lambda _: Reply("401 for key sk-SECRET at /srv/SECRET", finish="error"),
        "/srv/SECRET dir/medgemma",
    )
    info = served(
        model.handle.info.name,
        "unix:///run/SECRET.sock",
        identity="one",
        artifact="one",
        sitting="SECRET",
        choice={"model": "https://SECRET:8000", "api_key_file": "/home/SECRET/key"},
    )
    model.handle = replace(model.handle, info=info)
    for folder in ("/home/SECRET one/a", "/home/SECRET two/b"):
        with pytest.raises(ModelError, match="Every request failed"):
            run_audit(vault, model, pairs=Mining(encoder=folder), **EFFUSION)
    report = signatures.write(
        vault, None, tmp_path / "out", Signing("reviewed"), compare_with="r-0001"
    ).content
    assert "SECRET" not in json.dumps(report)
    assert (report["model"]["name"], report["changes"]) == (
        "medgemma",
        ['pairs.encoder: "a" -> "b"'],
    )
    first = pages(tmp_path / "out")[0]
    assert all(words in first for words in ("16 requests failed", "The images left this machine"))


def test_a_judge_is_marked_unchecked_until_the_site_has_reviewed_it(chest, vault, tmp_path):
    judge = plain_judge().handle
    run_audit(vault, Scripted(lambda _: "The lungs are clear."), judge, probes=("overcaution",))
    report = signatures.write(vault, None, tmp_path / "before", Signing("reviewed")).content
    assert entry(report["metrics"], "overcaution.abstention")["unchecked"] == ["refusal"]
    assert "No clinician has graded a sample." in " ".join(pages(tmp_path / "before"))

    sampling.ensure_drawn(vault, None, ())
    while item := grading.next_item(vault, None):
        grading.grade(vault, item.id, "no")
    report = signatures.write(vault, None, tmp_path / "after", Signing("reviewed")).content
    assert entry(report["metrics"], "overcaution.abstention")["unchecked"] == []
    first, *rest = pages(tmp_path / "after")
    assert "unchecked" not in first
    assert report["agreement"]["refusal"]["summary"][:40] in " ".join(rest)


def test_page_1_says_when_the_plan_came_after_the_replies(chest, vault, tmp_path):
    strict = Criterion("factuality.accuracy", min=0.99)
    run = run_audit(vault, Scripted(faithful(chest)), criteria=(strict,), **EFFUSION).run
    eased = replace(run.spec.plan, criteria=(replace(strict, min=0.5),), amendment="Too strict.")
    rescore(vault, run, plan=eased)
    signatures.write(vault, None, tmp_path / "out", Signing("reviewed"))
    first, *rest = pages(tmp_path / "out")
    assert "The plan was amended after the replies were known." in first
    assert not re.search("before the (run|first request)", " ".join([first, *rest]))


def test_page_1_warns_of_an_old_method_a_remote_judge_and_single_slices(chest, vault, tmp_path):
    results = run_audit(vault, Scripted(faithful(chest)), **EFFUSION)
    run_spec = results.run.spec
    run_spec = run_spec.replace(
        method=1,
        judge=served("j", "https://judge.example", kind=ServedJudgeInfo),
        cohort=run_spec.cohort.replace(slices=16, shown=None),
    )
    report = document(replace(results, run=replace(results.run, spec=run_spec)), Context(chest))
    facts = " ".join(each["fact"] for each in report["summary"]["cautions"])
    assert all(words in facts for words in ("earlier version", "another host", "single slice"))


def test_page_1_has_only_the_notes_that_put_figures_in_doubt(chest, vault, tmp_path, monkeypatch):
    monkeypatch.setattr(cohort_summary, "count_notes", lambda _: dict.fromkeys(CaseNote, 2))
    run_audit(vault, Scripted(faithful(chest)), **EFFUSION)
    signatures.write(vault, None, tmp_path / "out", Signing("reviewed"))
    first, *rest = pages(tmp_path / "out")
    assert "toss-up: under 11" in first
    assert "turned upright" not in first
    assert "turned upright" in " ".join(rest)


def test_a_run_with_no_answer_yet_says_so(chest, vault, tmp_path):
    plan = with_examples(Plan(), chest)
    start_run(vault, plan, Scripted(lambda _: "yes").handle)
    signatures.write(vault, None, tmp_path / "out", Signing("approved"))
    first = pages(tmp_path / "out")[0]
    for words in (
        "INCONCLUSIVE",
        "The run is incomplete",
        "Finish the audit.",
        "Approved although the verdict is not a pass, and no reason was given.",
    ):
        assert words in first
    assert "too few cases" not in first.lower()


def weights(terms, name="m", **more):
    return {"name": name, "revision": None, "licence": terms, "files": {}, **more}


@pytest.mark.parametrize(
    ("source", "restricted"),
    [
        (weights("apache-2.0"), False),
        (weights("cc-by-nc-sa-4.0"), True),
        (weights("mit", adapter=weights("msrla")), True),
        (weights("apache-2.0", "microsoft/llava-med-v1.5"), True),
    ],
)
def test_research_only_terms_are_noticed(source, restricted):
    model = as_local(Scripted(None), source=source).handle.info
    assert licence(model, Plan()).research_only is restricted


def test_only_a_signer_signs_and_a_colleague_countersigns(failing, tmp_path):
    home = failing.out.parent / "site"
    for name, role in (("eve", "auditor"), ("cmo", "signer")):
        failing.vault.users.add(name, [role], PASSPHRASE)
    eve, cmo = (store.unlock(home, name, PASSPHRASE) for name in ("eve", "cmo"))
    with pytest.raises(Refused):
        signatures.write(eve, None, tmp_path / "out", Signing("approved"))
    with pytest.raises(Refused):
        countersign(eve, failing.out, tmp_path / "out", Signing("approved"))
    assert list(tmp_path.iterdir()) == []
    countersign(cmo, failing.out, tmp_path / "out", Signing("rejected"))
    assert len(verify(tmp_path / "out", trusted=fingerprint(cmo)).signers) == 2
    with pytest.raises(OverreadError, match="not an empty folder"):
        signatures.write(cmo, None, tmp_path / "out", Signing("rejected"))
    eve.close()
    cmo.close()
