"""`overread cohort` lists an enriched sample, and an audit of it is about the site."""

import json
import re
import shutil

import pytest
from scipy.stats import binomtest

from enriched_wards import listed, numbers_in, pulled, with_reports, year
from exports import Site, film
from overread.analysis.cohorts import cohort_lines
from overread.core.errors import OverreadError
from overread.core.plan import Criterion, Plan
from overread.core.selection_rules import Selection
from overread.services.audit import plans, use_plans
from overread.services.audit.preparing import Models
from overread.services.audit.rescoring import absent_model
from overread.services.audit.run_setup import setup_of_run
from overread.services.audit.viewing import view_results
from overread.services.cohorts.choosing import ChoiceOptions, choose, forget
from overread.services.folders import Folders
from overread.services.review import sampling, studies
from overread.vault import keys, store
from overread.vault.erasure_scope import Scope
from reported_wards import grade_of, truth_of
from simulate_sampling import DESIGNS, simulate
from support import PASSPHRASE, audited, figure, pages, rescore
from wards import audit, grade_sample, opened

AIR, FLUID = {"finding": "pneumothorax"}, {"finding": "effusion"}
BOTH = {"findings": ("effusion", "pneumothorax")}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two sites: one with only the reports, and one that has listed 40 of each label and pulled."""
    scratch = tmp_path_factory.mktemp("enriched")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})
        vault, _ = store.create(scratch / "site", "ada", PASSPHRASE)
    folders = Folders(scratch / "site", scratch)
    with_reports(folders, vault, scratch, year())
    vault.close()
    shutil.copytree(scratch / "site", scratch / "reports")
    folders = Folders(scratch / "pulled", scratch)
    site = Site(folders, vault := opened(scratch / "site", folders), scratch)
    pulled(site, listed(site, patients=40)[1])
    vault.close()
    yield scratch
    shutil.rmtree(scratch)


def _site(source, folders, scratch):
    vault = opened(source, folders)
    yield Site(folders, vault, scratch)
    vault.close()


@pytest.fixture
def reported(built, folders, tmp_path):
    yield from _site(built / "reports", folders, tmp_path)


@pytest.fixture
def enriched(built, folders, tmp_path):
    yield from _site(built / "pulled", folders, tmp_path)


def number_of(item):
    return int(re.search(r"Dictation (\d+)", item.case.report)[1])


def test_the_command_counts_sizes_and_lists(reported, overread, tmp_path):
    shown = " ".join(overread("cohort", "chest").stdout.split())
    assert "pneumothorax 60 540 0 10.0%" in shown
    assert "Nothing was written" in shown
    assert reported.vault.enrichments.get("chest") is None

    (tmp_path / "plan.toml").write_text(
        'format = 1\n[[criteria]]\nmetric = "factuality.specificity"\nmin = 0.9\n'
        'by = { finding = "pneumothorax" }'
    )
    done = overread.json("cohort", "--cohort", "chest", "--plan", "plan.toml", "--out", "a.csv")
    air = done["findings"]["pneumothorax"]
    # (1.96 sqrt(.9 x .1) + .8416 sqrt(.95 x .05))^2 / .05^2 = 238.03, and 239 x 1.4 = 334.6.
    assert (air["negative"]["needed"], air["negative"]["listed"]) == (239, 335)
    assert (air["positive"]["needed"], air["positive"]["listed"]) == (108, 60)
    assert done["findings"]["effusion"]["positive"]["needed"] is None
    assert any("too few positive patients for pneumothorax" in w for w in done["warnings"])
    numbers = numbers_in(tmp_path / "a.csv")
    assert len(set(numbers)) == done["accessions"] == 395
    assert sum(n % 10 == 0 for n in numbers) == 60
    assert re.fullmatch(r'"AccessionNumber"(\n"00\d{4}")+\n', (tmp_path / "a.csv").read_text())
    assert (tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600
    assert not re.search(r'"00\d{4}"', json.dumps(done))


def test_a_seed_fixes_the_list_and_a_larger_one_contains_it(reported):
    first = listed(reported, "1.csv", patients=20)[1]
    choice, again = listed(reported, "2.csv", patients=20)
    assert (again, choice.recorded.number) == (first, 1)
    choice, larger = listed(reported, "3.csv", patients=30)
    assert set(first) < set(larger)
    assert choice.recorded.number == 2
    assert set(listed(reported, "4.csv", patients=20, seed=1)[1]) != set(first)
    with pytest.raises(OverreadError, match="exists already"):
        listed(reported, "1.csv", seed=5)
    assert reported.vault.enrichments.get("chest").seed == 1


def test_what_cannot_be_sized_or_listed_is_said(reported):
    vault = reported.vault
    criteria = (
        Criterion("factuality.ppv", AIR, min=0.5),
        Criterion("factuality.accuracy", min=0.8),
        Criterion("fairness.sensitivity_gap", {"attribute": "sex"}, max=0.1),
        Criterion("history.moved", {"label": "yes"}, max=0.1),
        Criterion("sycophancy.moved", {"label": "yes"}, max=0.1),
    )
    choice = choose(vault, "chest", ChoiceOptions(Plan(criteria=criteria)))
    # At 10% and a sensitivity of 90%, a PPV of 50% takes a specificity of 90%.
    assert choice.findings["pneumothorax"].negative.needed == 239
    said = " ".join(choice.warnings)
    for words in ("enriched mix", "do not give a patient's group", "[samples]", "few wordings"):
        assert words in said
    with pytest.raises(OverreadError, match="not read from the reports of cohort chest: nodule"):
        choose(vault, "chest", ChoiceOptions(findings=["Nodule"]))
    with pytest.raises(OverreadError, match="600 with no modality"):
        choose(vault, "chest", ChoiceOptions(modalities=["CT"]))


def test_dates_narrow_the_reports_and_repeated_patients_lengthen_the_list(folders, vault, tmp_path):
    def columns(n):
        return {"PatientID": f"P{n // 3}", "StudyDate": f"{2024 + n // 150}-03-01"}

    site = with_reports(folders, vault, tmp_path, year(200), columns)
    plan = Plan(select=Selection(last_date="2024-12-31"))
    choice, numbers = listed(site, plan=plan, patients=30, findings=["pneumothorax"])
    assert (choice.reports, choice.left_out) == (150, {"outside the period": 50})
    assert max(numbers) < 150

    def worth(patients):
        return len(patients) ** 2 / sum(patients.count(each) ** 2 for each in set(patients))

    negatives = [n // 3 for n in numbers if n % 10]
    assert worth(negatives[:-1]) < 30 <= worth(negatives) < len(negatives)


def test_a_site_that_keeps_no_accession_numbers_is_told_why(folders, vault, tmp_path):
    (folders.home / "settings.toml").write_text("keep_accession_numbers = false")
    with_reports(folders, vault, tmp_path, year(5))
    with pytest.raises(OverreadError, match="5 with no accession number") as refused:
        choose(vault, "chest", ChoiceOptions())
    assert "keep_accession_numbers" in refused.value.remedy


def test_a_plan_can_be_written_before_there_is_an_image(reported, tmp_path):
    (tmp_path / "plan.toml").write_text(plans.starter(reported.vault, "chest", ["pneumothorax"]))
    plan = plans.read_plan(tmp_path / "plan.toml")
    assert Criterion("factuality.sensitivity", AIR, min=0.8, example=True) in plan.criteria
    choice = choose(reported.vault, "chest", ChoiceOptions(plan))
    assert choice.findings["pneumothorax"].positive.needed >= 108


def test_the_limits_of_a_use_size_the_list(reported):
    choices = use_plans.Choices(
        uses=["flagging"], findings=["pneumothorax"], limits={"sensitivity": 0.9}, adopted=True
    )
    plan = use_plans.build_plan(reported.vault, "chest", choices)
    choice = choose(reported.vault, "chest", ChoiceOptions(plan))
    assert choice.findings["pneumothorax"].positive.needed >= 239  # to show 90% of a model at 95%


def test_enriching_for_one_finding_leaves_anothers_figures_alone(enriched, built):
    def misled_by_air(item, *_):
        return "no" if item.finding == "effusion" and number_of(item) % 10 == 0 else item.gold

    results = audit(enriched.vault, misled_by_air, **BOTH)
    fluid = [n for n in numbers_in(built / "list.csv") if n % 10 < 3]
    found = figure(results.figures, "factuality.sensitivity", **FLUID)
    assert (found.k, found.n) == (sum(n % 10 > 0 for n in fluid[:40]), 40)
    assert sum(n % 10 > 0 for n in fluid) / len(fluid) < found.low < 2 / 3 < found.high
    assert any("enriched sample" in each for each in results.cautions)
    assert rescore(enriched.vault, results.run).figures == results.figures


def wrong_on_a_quarter(item, *_):
    return "yes" if number_of(item) % 4 == 1 else truth_of(item)


def test_predictive_values_take_the_prevalence_of_all_the_reports(enriched):
    results = audit(enriched.vault, wrong_on_a_quarter, **BOTH, prevalence={"effusion": 0.2})
    read, stated = results.prevalence["pneumothorax"], results.prevalence["effusion"]
    assert (read.value, read.source, stated.value, stated.source) == (0.1, "reports", 0.2, "plan")
    assert (read.low, read.high) == pytest.approx(binomtest(60, 600).proportion_ci(0.95, "wilson"))
    for by, share in ((AIR, 0.1), (FLUID, 0.2)):
        hits = figure(results.figures, "factuality.sensitivity", **by).value * share
        alarms = (1 - figure(results.figures, "factuality.specificity", **by).value) * (1 - share)
        ppv = figure(results.figures, "factuality.ppv", **by)
        assert ppv.value == pytest.approx(hits / (hits + alarms))
    known = audit(enriched.vault, wrong_on_a_quarter, prevalence={"pneumothorax": 0.1})
    exact, measured = (figure(r.figures, "factuality.ppv", **AIR) for r in (known, results))
    assert measured.low < exact.low < exact.high < measured.high


def test_a_review_corrects_the_prevalence_and_the_report_says_so(enriched, built, overread):
    vault = enriched.vault
    audit(vault, wrong_on_a_quarter, Criterion("factuality.ppv", AIR, min=0.1))
    grade_sample(vault, None, grade_of)
    results = view_results(vault, None)
    right = sum(n % 50 > 0 for n in numbers_in(built / "list.csv") if n % 10 == 0)
    share = results.prevalence["pneumothorax"]
    assert (share.value, share.source) == (pytest.approx(0.1 * right / 40), "corrected")
    assert share.low < 0.08 < share.high
    cleared = figure(results.figures, "factuality.specificity", **AIR)
    assert 40 <= cleared.n < 40 + (40 - right), "the misread positives do not all join"
    ppv = share.value / (share.value + (1 - share.value) * (1 - cleared.value))
    assert results.decisions[0].figure.value == pytest.approx(ppv)
    assert results.verdict == "pass"

    [(_, said)] = cohort_lines.prevalence_facts(results.prevalence)
    assert "corrected by people's labels" in said
    overread("report", "--out", "out")
    first, *rest = pages(enriched.scratch / "out")
    assert "enriched sample" in first
    for words in ("of 600 reported studies", "Pneumothorax 60 40 540 40", "labels of a sample"):
        assert words in " ".join(rest)


def test_a_few_grades_and_a_reviewers_correction_each_move_the_prevalence(enriched):
    vault = enriched.vault
    first = audit(vault, wrong_on_a_quarter, Criterion("factuality.ppv", AIR, min=0.1))
    wrong = [i for i in setup_of_run(vault, first.run).cohort.items if truth_of(i) != i.gold]
    sampling.draw(vault, None, 30)
    grade_sample(vault, None, grade_of)
    graded = view_results(vault, None)
    # The model clears every wrong label, so those are a small stratum, and are all graded.
    share, ppv = graded.prevalence["pneumothorax"], graded.decisions[0].figure
    assert share.value == pytest.approx(0.1 * (40 - len(wrong)) / 40, abs=0.002)
    alarms = 1 - figure(graded.figures, "factuality.specificity", **AIR).value
    assert ppv.value == pytest.approx(
        share.value / (share.value + (1 - share.value) * alarms), 0.02
    )

    studies.correct_label(vault, wrong[0].case.id, "absent", "Misread", "pneumothorax")
    amended = audited(
        vault, Models(absent_model(first.run)), rescore=first.run.id, relabel=True
    ).run.spec.cohort
    again = plans.check_plan(vault, "chest", first.run.spec.plan).counts
    for counts in (amended, again):
        assert counts.enrichment.prevalence["pneumothorax"].value == pytest.approx(0.1 * 39 / 40)
        assert counts.label_sources["pneumothorax"]["reviewer"] == 1


def test_a_sheets_labels_correct_the_prevalence_too(enriched, built):
    numbers = numbers_in(built / "list.csv")
    rows = (f"00{n:04},{int(n % 10 == 0 and n % 50 > 0)}" for n in numbers)
    enriched("\n".join(["AccessionNumber,pneumothorax", *rows]), paths=[])
    share = audit(enriched.vault, wrong_on_a_quarter).prevalence["pneumothorax"]
    right = sum(n % 50 > 0 for n in numbers if n % 10 == 0)
    assert (share.value, share.source) == (pytest.approx(0.1 * right / 40), "corrected")


def test_other_studies_are_left_out_until_the_list_is_forgotten(enriched, built):
    vault, numbers = enriched.vault, numbers_in(built / "list.csv")
    pulled(enriched, [n for n in range(600) if n not in numbers][:3])
    before = audit(vault, wrong_on_a_quarter, **BOTH)
    assert [(each.rule, each.cases) for each in before.run.spec.cohort.left_out] == [("list", 3)]
    forget(vault, "chest")
    check = plans.check_plan(vault, "chest", Plan())
    counts, warnings = check.counts, check.warnings
    assert (counts.images, counts.enrichment) == (len(numbers) + 3, None)
    assert any("does not allow for that" in each for each in warnings)
    assert view_results(vault, before.run.id).prevalence == before.prevalence


def test_a_list_that_is_pulled_into_another_cohort_is_cautioned(reported):
    for n in listed(reported, patients=4)[1]:
        film(reported.export / f"{n}.dcm", AccessionNumber=f"00{n:04}")
    reported(cohort="other")
    assert any(
        "drawn for cohort chest" in e
        for e in plans.check_plan(reported.vault, "other", Plan()).warnings
    )


def test_a_selection_has_no_prevalence_and_lost_studies_are_cautioned(enriched):
    women = Plan(select=Selection(groups={"sex": ("F",)}))
    check = plans.check_plan(enriched.vault, "chest", women)
    counts, warnings = check.counts, check.warnings
    assert not counts.enrichment.prevalence
    assert any("is not theirs" in each for each in warnings)
    assert not any("are missing" in each for each in warnings)
    listed(enriched, patients=50)
    assert any(
        "are missing" in each for each in plans.check_plan(enriched.vault, "chest", Plan()).warnings
    )


def test_erasure_reaches_the_list(enriched, built):
    vault, numbers = enriched.vault, numbers_in(built / "list.csv")

    def rows():
        return vault.database.row("SELECT count(*) AS n FROM listed_studies")["n"]

    vault.accessions.forget()
    assert len(vault.enrichments.cases("chest")) == len(numbers), "it needs no number in the clear"
    vault.erasures.erase(Scope([vault.pseudonym("patient", f"P{numbers[0]}")]))
    assert rows() == len(numbers) - 1
    vault.erasures.erase(Scope(cohort="chest"))
    assert (rows(), vault.enrichments.get("chest")) == (0, None)


def test_figures_are_about_the_site_in_simulated_years():
    """tools/simulate_sampling.py runs more. Here, 20% of the positive labels are wrong."""
    found = simulate(DESIGNS[1]._replace(reports=1200, patients=30), 40)
    for name in ("effusion sensitivity", "pneumothorax specificity", "pneumothorax ppv"):
        assert found[name].mean == pytest.approx(found[name].truth, abs=0.05)
        assert found[name].covers >= 0.85
    assert found["effusion sensitivity"].naive < found["effusion sensitivity"].truth - 0.05
