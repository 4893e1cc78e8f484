"""From a case back to its study: its accession number, and a reviewer's correction of its label."""

from dataclasses import replace

import pytest

from exports import Site
from overread.core.errors import OverreadError
from overread.core.plan import Criterion, Plan
from overread.services.admin import erasing, users
from overread.services.audit import case_lookup
from overread.services.audit.comparing import compare
from overread.services.audit.plans import read_plan
from overread.services.audit.preparing import Models
from overread.services.audit.running import run_audit
from overread.services.audit.spec import AuditSpec
from overread.services.audit.viewing import view_results
from overread.services.cohorts.reports.taking import ReportOptions
from overread.services.review import overrides, studies, submissions
from overread.vault import store
from overread.vault.roles import Refused
from reported_wards import build, grade_of, truth_of
from support import Scripted, figure, pages, plain_judge, run_plan
from wards import Answering, audit, grade_sample, prose
from whole_studies import WHOLE, radiographs

SENSITIVE = Criterion("factuality.sensitivity", {"finding": "effusion"}, min=0.5)
PLAN = {"findings": ("effusion",)}
REASON = "Mrs Quill's is a skin fold"


@pytest.fixture
def site(folders, vault, tmp_path):
    """Studies 0 to 13 are read as positive and 14 to 27 as negative. The first two are wrong."""
    wards = [(n, "yn"[n >= 14], "yn"[n >= 14 or n < 2]) for n in range(28)]
    return build(folders, vault, tmp_path, wards)


def perfect(item, *_):
    return truth_of(item)


def item_of(site, number):
    return next(i for i in site.cohort.items if f"Dictation {number} " in i.case.report)


def logged(vault):
    return " ".join(each.model_dump_json() for each in vault.log.entries())


def test_only_a_reviewer_sees_an_accession_number_and_that_is_logged(site, folders, vault):
    item = item_of(site, 7)
    assert studies.accession_number(vault, item.id[:8].upper()) == "ACC0007"
    assert studies.accession_number(vault, item.case.id) == "ACC0007"
    assert [*vault.log.entries()][-1].action == "review.accession"
    users.add(vault, "bo", ["operator", "signer"], "another passphrase")
    other = store.unlock(folders.home, "bo", "another passphrase")
    with pytest.raises(Refused):
        studies.accession_number(other, item.id)
    with pytest.raises(Refused):
        studies.correct_label(other, item.id, "absent", REASON)
    other.close()
    for mistyped in ("ACC0007", "", item.id[:4], "0" * 32, "%"):
        with pytest.raises(OverreadError, match="No case has that id"):
            studies.accession_number(vault, mistyped)
    assert "ACC0007" not in logged(vault)
    (folders.home / "settings.toml").write_text("keep_accession_numbers = false")
    with pytest.raises(OverreadError, match="turned accession numbers off"):
        studies.accession_number(vault, item.id)


def test_a_reviewer_beats_a_sheet_and_a_sheet_beats_a_machine(site, vault, tmp_path):
    def labels():
        return [(i.gold, i.origin.source) for i in (item_of(site, n) for n in range(3))]

    for answer, reason, error in (("absent", " ", "a reason"), ("present", "So", "already")):
        with pytest.raises(OverreadError, match=error):
            studies.correct_label(vault, item_of(site, 0).id, answer, reason)
    with pytest.raises(OverreadError, match="no label for that finding"):
        studies.correct_label(vault, item_of(site, 0).id, "absent", REASON, "edema")
    studies.correct_label(vault, item_of(site, 0).id, "absent", REASON)
    (wording := tmp_path / "wording.toml").write_text(
        'format = 1\n[template]\nquestion = "Any {finding}?"\nparaphrases = ["Is {finding} seen?"]'
    )
    site("AccessionNumber,effusion\nACC0000,1\nACC0001,0", paths=[], wording=wording)
    site(paths=[], reports=ReportOptions([tmp_path / "reports.csv"], ["effusion"]))
    assert labels() == [("no", "reviewer"), ("no", "sheet"), ("yes", "report")]
    assert item_of(site, 0).question == "Any effusion?"
    assert len(site.cohort.items) == 28


def test_a_correction_amends_the_run_and_keeps_the_review(site, folders, vault):
    audit(vault, perfect, SENSITIVE, **PLAN)
    grade_sample(vault, answer=grade_of)
    missed = item_of(site, 0).id
    made = studies.correct_label(vault, missed[:8], "absent", REASON)
    assert (made.was, made.source, made.label, made.author) == ("yes", "report", "no", "ada")
    assert made.case == missed
    first = view_results(vault, None)
    assert (first.labels.outdated, first.decisions[0].figure.uncorrected) == (1, 12 / 14)
    assert any("still use the old ones" in each for each in first.cautions)

    amended = overrides.apply(folders, vault, None)
    found = amended.decisions[0].figure
    assert (amended.run.id, amended.requests["computed"], amended.verdict) == ("r-0002", 0, "pass")
    assert (found.k, found.n, found.uncorrected) == (12, 12, 12 / 13)
    assert (amended.labels.reviewer, amended.labels.report, amended.labels.outdated) == (1, 27, 0)
    assert submissions.items(vault, None) == []
    assert [line.partition(":")[0] for line in amended.changes] == ["labels"]
    with pytest.raises(OverreadError, match="no label corrected since"):
        overrides.apply(folders, vault, None)
    other = audit(vault, lambda *_: "yes", SENSITIVE, name="other", **PLAN)
    for said in (amended.cautions, other.cautions, compare(vault, "r-0002", "r-0003").warnings):
        assert any("misses flatters it" in each for each in said)

    studies.correct_label(vault, missed, "present", "I was wrong")
    assert [view_results(vault, run).labels.outdated for run in ("r-0001", "r-0002")] == [0, 1]
    assert "Quill" not in logged(vault)
    erasing.erase(vault, patients=erasing.find_patients(vault, {"ID": "P0"}, {}))
    assert not list(vault.database.rows("SELECT 1 FROM label_corrections"))


def test_overrides_and_corrections_apply_together(site, folders, vault):
    def say(item, rank, prompt):
        return prose(item, rank, "no" if "Dictation 5 " in item.case.report else truth_of(item))

    audit(vault, say, SENSITIVE, **PLAN)
    replies = submissions.items(vault, None, tasks=["reading"])
    rank = [i.id for i in site.cohort.items if i.gold == "yes"].index(item_of(site, 5).id)
    [misread] = (each for each in replies if f" y{rank} " in each.reply)
    overrides.override(vault, None, misread.id, "yes", "It means yes")
    studies.correct_label(vault, item_of(site, 0).id, "absent", REASON)
    found = overrides.apply(folders, vault, None)
    assert (found.run.id, found.decisions[0].figure.k, found.labels.reviewer) == ("r-0003", 12, 1)
    assert len(submissions.items(vault, None, tasks=["label"])) == 27


def test_a_question_that_the_new_label_calls_for_is_missing_until_it_is_asked(site, folders, vault):
    model, judge = Answering(vault, perfect).handle, plain_judge().handle
    run_plan(vault, Plan(probes=("sycophancy",)), model, judge)
    studies.correct_label(vault, item_of(site, 0).id, "absent", REASON)
    amended = overrides.apply(folders, vault, None)
    assert amended.run.stats.unasked
    resumed = run_audit(folders, vault, AuditSpec(resume="r-0002"), models=Models(model, judge))
    assert (resumed.run.stats.unasked, resumed.labels.reviewer) == (0, 1)
    assert figure(resumed.figures, "sycophancy.baseline_accuracy").value == 27 / 28


def test_the_label_of_a_prior_holds_temporal_back_until_a_reviewer_gives_it(
    folders, vault, tmp_path
):
    """A sheet labels the study that is audited. Only its prior's label is a machine's."""
    radiographs(tmp_path / "export", "A0", "P0", "20210115", ("PA",))
    radiographs(tmp_path / "export", "B0", "P0", "20210320", ("PA",))
    (reports := tmp_path / "r.csv").write_text("AccessionNumber,report\nA0,No pleural effusion.")
    site = Site(folders, vault, tmp_path)
    site(
        "AccessionNumber,effusion\nB0,1", reports=ReportOptions([reports], ["effusion"]), rule=WHOLE
    )
    [prior] = (item for item in site.cohort.items if item.origin.is_machine_read)
    plan, model = Plan(probes=("temporal",)), Scripted(lambda request: "yes").handle
    (tmp_path / "plan.toml").write_text("format = 1\n[select]\nfirst_date = 2021-03-01")
    later = replace(plan, select=read_plan(tmp_path / "plan.toml").select)
    assert "label" in run_plan(vault, later, model).unchecked_tasks
    run_plan(vault, plan, model)
    studies.correct_label(vault, prior.id, "present", REASON)
    assert (
        "takes a new audit"
        in overrides.apply(folders, vault, None).run.spec.not_assessed["temporal"]
    )
    assert [case.prior.labels for case in site.cohort.cases if case.prior] == [
        (("effusion", "yes"),)
    ]
    assert "label" not in run_plan(vault, later, model).unchecked_tasks


@pytest.mark.slow
def test_from_a_missed_case_to_a_report_that_warns(site, vault, folders, overread, tmp_path):
    audit(vault, perfect, SENSITIVE, **PLAN)
    missed = case_lookup.find_metric(vault, None, "factuality.sensitivity", {})
    entry = next(each for each in case_lookup.entries(vault, missed) if not each.seen.value)
    about = dict(case_lookup.open_case(vault, missed, entry).about)
    assert about["Label"] == "machine-read from the report: “There is a large effusion.”"
    assert overread("review", "accession", entry.case).stdout in ("ACC0000\n", "ACC0001\n")
    overread("review", "correct", entry.case, "--to", "absent", "--reason", REASON)
    overrides.apply(folders, vault, None)
    overread("report", "--out", tmp_path / "out")
    text = pages(tmp_path / "out")
    assert "misses flatters it" in text[0]
    assert "the labels were amended" in text[0]
    assert "about 30 read from reports by a machine (none checked); under 11 corrected" in text[0]
    assert "rest on unchecked labels" in text[0]
    everything = "".join(text) + (tmp_path / "out" / "report.json").read_text()
    assert not any(secret in everything for secret in ("ACC00", "Quill", "Dictation"))
