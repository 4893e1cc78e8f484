"""A selection and a profile, from dated DICOM studies to the results, a comparison and the PDF."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from overread.cli.output.results import show_results
from overread.core.errors import PlanError
from overread.core.plan import Criterion, Plan
from overread.core.profile import Profile
from overread.core.selection_rules import Selection
from overread.report.document import Context, document
from overread.services.audit.comparing import compare
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.services.reports import signatures
from overread.services.reports.signatures import Signing
from overread.vault import store
from support import PASSPHRASE, Scripted, pages, rescore, resume, run_plan
from whole_studies import WHOLE, radiographs

PROMPT = 'Be *brief*. #panic("x") $a_b$ <b> // kept'
PROFILE = Profile(
    name="Vendor 2",
    system_prompt=PROMPT,
    question_template="{question} Say yes or no.",
    show=("prior", "frontal", "lateral"),
)
ADULTS = Plan(
    probes=("factuality",),
    select=Selection(min_age=18, first_date="2024-01-01"),
    profile=PROFILE,
    criteria=(Criterion("factuality.accuracy", min=0.8),),
)
STUDIES = [
    *[("20240117", "040Y")] * 14,
    *[("20240219", "050Y")] * 2,
    *[("20240321", "060Y")] * 12,
    *[("20240321", "017Y")] * 3,
    *[("20231123", "040Y")] * 11,
    ("", "040Y"),
]
"""A patient each. The first 2 have no lateral, and the first 12 a prior, a case too."""


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("period"), ["accession,effusion"]
    for n, (date, age) in enumerate(STUDIES):
        views = ("PA",) if n < 2 else ("PA", "LL")
        radiographs(root / "dicom", f"A{n}", f"P{n}", date, views, PatientAge=age)
        if n < 12:
            radiographs(root / "dicom", f"B{n}", f"P{n}", "20200505", ("PA",))
        rows.append(f"A{n},{n % 2}")
    (sheet := root / "labels.csv").write_text("\n".join(rows))
    vault, _ = store.create(root / "site", "ada", PASSPHRASE)
    ingest(Folders(root / "site", root), vault, "chest", [root / "dicom"], labels=sheet, rule=WHOLE)
    model = Scripted(lambda _: "yes")
    plain = run_plan(vault, replace(ADULTS, profile=None), model.handle)
    results = run_plan(vault, ADULTS, model.handle)
    signed = signatures.write(vault, None, root / "out", Signing("rejected"), compare_with="r-0001")
    yield SimpleNamespace(
        vault=vault, plain=plain, results=results, report=signed.content, pages=pages(root / "out")
    )
    vault.close()


def test_the_results_give_exact_counts_and_name_the_profile(audits, capsys):
    found = audits.results.as_record().as_json()
    assert found["cohort"]["period"]["months"] == {"2024-01": 14, "2024-02": 2, "2024-03": 12}
    assert found["profile"]["name"] == "Vendor 2"
    show_results(audits.results)
    said = " ".join(capsys.readouterr().out.split())
    for text in (
        "Profile Vendor 2 (",
        "27 of 55 cases: 23 outside the period 1 whose date is not known 3 of another age",
        "Without a prior 16 of 28 cases",
        "Without a lateral 2 of 28 cases",
        "2024 14 2 12 .",
    ):
        assert text in said


def test_the_report_gives_months_but_no_day_and_no_small_count(audits):
    cohort, text = audits.report["cohort"], " ".join(audits.pages)
    assert [each["cases"] for each in cohort["left_out"]] == [23, None, None]
    assert cohort["out_of"] is None
    assert "Jan 2024 14" in text
    assert "Feb 2024 to Mar 2024 14" in text
    assert "2 of 28" not in text.replace("12 of 28", "")
    for day in ("2024-01-17", "2024-02-19", "2024-03-21", "2023-11-23", "2020-05-05"):
        assert day not in json.dumps(audits.report) + text
    assert "limited to: studies from 2024-01-01; ages 18 and over" in audits.pages[0]
    assert "a prior (16 of 28)" in audits.pages[0]


def test_the_report_prints_the_profile_as_plain_text_or_says_that_there_is_none(audits):
    assert PROMPT in " ".join(audits.pages)
    assert "No profile was given" not in audits.pages[0]
    plain = document(audits.plain, Context(audits.vault.cohorts.load("chest")))
    assert plain["profile"] is None
    assert any("No profile was given" in each["fact"] for each in plain["summary"]["cautions"])


def test_attempts_and_a_comparison_say_that_the_profiles_differ(audits):
    [change] = audits.results.changes
    assert change.startswith("profile: no profile -> Vendor 2 (")
    assert "differ in profile" in compare(audits.vault, "r-0001", "r-0002").warnings[0]
    assert "which had no profile" in audits.pages[0]


def test_an_amendment_keeps_the_selection_and_cannot_change_it(audits, tmp_path):
    run, file = audits.results.run, tmp_path / "plan.toml"
    file.write_text("[select]\nmin_age = 50")
    with pytest.raises(PlanError, match="changes select"):
        rescore(audits.vault, run, plan=file)
    file.write_text("margin = 0.1")
    again = rescore(audits.vault, run, plan=file).run.spec
    assert (again.plan.select, again.cohort) == (ADULTS.select, run.spec.cohort)


def test_a_resumed_run_keeps_its_selection(audits):
    def stop(request):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_plan(audits.vault, ADULTS, Scripted(stop, "other").handle)
    resumed = resume(audits.vault, model := Scripted(lambda _: "no", "other"))
    assert len({request.case for request in model.asked if request.images}) == 28
    assert resumed.run.spec.cohort == audits.results.run.spec.cohort


def test_cases_that_are_picked_once_the_replies_are_known_are_not_fixed_in_advance(audits):
    def is_flagged(**rules):
        plan = replace(ADULTS, select=Selection(**rules))
        cautions = run_plan(audits.vault, plan, Scripted(lambda _: "yes").handle).cautions
        return "not fixed in advance" in " ".join(cautions)

    assert not is_flagged(last_date="2023-12-31")  # none of these cases has been asked about
    assert is_flagged(min_age=50)
