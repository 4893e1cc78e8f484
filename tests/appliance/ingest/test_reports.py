"""Reports in a cohort: which version stands, whose it is, and the labels that it gives."""

import itertools
import json

import pytest

from exports import film
from hospital_reports import EFFUSION, NORMAL, PNEUMOTHORAX, oru, structured
from overread.core.cohort_counts import LabelCounts
from overread.core.errors import LabelError, OverreadError
from overread.ingest.picking import RuleChoice
from overread.services.admin import erasing, maintenance
from overread.services.cohorts.reports.taking import ReportOptions
from overread.vault import store
from support import PASSPHRASE, Scripted, run_audit

FINDINGS = ("pneumothorax", "effusion")


@pytest.fixture
def take(site):
    """Ingests messages, with the images of the export only if asked."""

    def with_messages(
        *messages, images=False, findings=FINDINGS, dry_run=False, cohort="chest", **options
    ):
        (path := site.scratch / "reports.hl7").write_text("".join(messages), newline="")
        reports = ReportOptions([path] if messages else [], findings, **options)
        return site(paths=None if images else [], reports=reports, dry_run=dry_run, cohort=cohort)

    return with_messages


def study(site, number, **attributes):
    stated = {"AccessionNumber": number, "PatientID": f"P{number}", **attributes}
    return film(site.export / number, **stated)


def labels(site, cohort="chest"):
    """Each label, by its study's accession number and its finding."""
    vault = site.vault
    numbers = {
        e.case.id: vault.accessions.of_image(e.identity) for e in vault.cohorts.instances(cohort)
    }
    return {(numbers[e.case.id], e.finding): e.gold for e in vault.cohorts.load(cohort).items}


def positives(site, cohort="chest"):
    return {key for key, gold in labels(site, cohort).items() if gold == "yes"}


def contents(vault):
    tables = vault.database.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
    return {
        e["name"]: list(vault.database.rows(f"SELECT * FROM {e['name']}")) for e in list(tables)
    }


def test_each_label_keeps_its_source_and_its_sentence_into_a_run(site, take):
    study(site, "A101")
    history = "HISTORY: Pneumothorax?"
    take(
        oru("A101", history, "FINDINGS: Small left effusion. There is no", "pneumothorax."),
        images=True,
    )
    said = {
        item.finding: (item.gold, [item.case.report[slice(*mark)] for mark in item.origin.marks])
        for item in site.cohort.items
    }
    assert said == {
        "effusion": ("yes", ["Small left effusion."]),
        "pneumothorax": ("no", ["There is no\npneumothorax."]),
    }
    before = site.cohort.items
    run_audit(site.vault, Scripted(lambda _: "no"), probes=("factuality",))
    take(oru("A101", PNEUMOTHORAX, status="C", at="202503021200"))
    assert positives(site) == {("A101", "pneumothorax")}
    kept = site.vault.cohorts.load_part("chest", site.vault.runs.subjects("r-0001")).items
    assert kept == before
    assert {(e.origin.source, bool(e.origin.reader)) for e in kept} == {("report", True)}


def test_uncertain_is_not_negative_and_silence_is_absent_unless_the_site_says_not(site, take):
    texts = {
        "A101": "FINDINGS: Possible small left pneumothorax.",
        "A102": "FINDINGS: The heart is enlarged.",
        "A103": "Please see the scanned document.",
        "A104": "Befund: Kein Pneumothorax, kein Erguss.",
        "A105": "Stable chest. No change.",
    }
    for number in texts:
        study(site, number)
    summary = take(*itertools.starmap(oru, texts.items()), images=True, findings=["Pneumothorax"])
    assert labels(site) == {("A102", "pneumothorax"): "no"}
    assert summary.findings == {"pneumothorax": LabelCounts(positive=0, negative=1, unlabelled=4)}
    assert summary.study_reports.readings["pneumothorax"] == {
        "present": 0,
        "absent": 0,
        "uncertain": 1,
        "not_mentioned": 1,
        "unreadable": 3,
    }
    take(findings=(), unmentioned="unlabelled")
    assert labels(site) == {}


@pytest.mark.parametrize(
    ("name", "sentence", "label"),
    [
        ("Okapi", "Mr Okapi has a small pneumothorax.", "yes"),
        ("Okapi", "Small pneumothorax, see A101.", "yes"),
        ("Long", "LONG STANDING PNEUMOTHORAX.", "yes"),
        ("No", "No pneumothorax.", "no"),
        ("Free", "Free of pneumothorax.", "no"),
    ],
)
def test_cutting_an_identifier_changes_no_label(site, take, name, sentence, label):
    study(site, "A101")
    take(oru("A101", f"FINDINGS: Normal heart. {sentence}", name=f"{name}^Xavier"), images=True)
    [item] = (each for each in site.cohort.items if each.finding == "pneumothorax")
    assert item.gold == label
    assert item.origin.marks == ((len("FINDINGS: Normal heart. "), len(item.case.report)),)


def test_a_finding_that_the_judge_does_not_know_is_refused(site, take):
    with pytest.raises(LabelError, match="does not know this as a finding: pnuemothorax"):
        take(oru("A101", PNEUMOTHORAX), findings=["pnuemothorax"])
    assert site.vault.cohorts.names() == []


def test_the_latest_final_version_stands_with_its_addenda_in_any_order(site, take):
    versions = [
        oru("A101", PNEUMOTHORAX, at="202503011000"),
        oru("A101", NORMAL, status="C", at="202503011100")
        + oru("A101", PNEUMOTHORAX, status="P", at="202503011400"),
        oru("A101", ("&ADT", "There is a small left pleural effusion."), at="202503011200"),
    ]
    study(site, "A101")
    for n, order in enumerate(itertools.permutations(versions)):
        for message in order:
            take(message, images=True, cohort=f"c{n}")
        [case] = site.vault.cohorts.load(f"c{n}").cases
        assert case.report == f"{NORMAL}\n\nADDENDUM:\nThere is a small left pleural effusion."
        assert positives(site, f"c{n}") == {("A101", "effusion")}


def test_a_preliminary_report_is_used_only_on_request(site, take):
    study(site, "A101")
    summary = take(oru("A101", EFFUSION, status="P"), images=True)
    assert (labels(site), summary.study_reports.not_used) == ({}, {"not_final": 1})
    assert take(preliminary=True).study_reports.preliminary == 1
    assert positives(site) == {("A101", "effusion")}
    take(preliminary=False)
    assert (labels(site), site.cohort.cases[0].report) == ({}, "")


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (oru("A101", status="X", at="202503021200"), "cancelled"),
        (oru("A101", NORMAL), "conflicting"),
        (oru("A101", NORMAL, status="C", at=""), "conflicting"),
    ],
    ids=["cancelled", "another text at the same time", "a correction with no time"],
)
def test_a_report_that_no_longer_stands_takes_its_labels_back(site, take, second, reason):
    study(site, "A101")
    take(oru("A101", EFFUSION), images=True)
    assert take(second).study_reports.not_used == {reason: 1}
    assert (labels(site), site.cohort.cases[0].report) == ({}, "")


def test_reports_and_images_may_come_in_any_order(site, take):
    messages = oru("A101", EFFUSION), oru("A102", PNEUMOTHORAX), oru("A103", NORMAL)
    study(site, "A101"), study(site, "A102")
    take(*messages, images=True, cohort="together")
    site(cohort="images")
    take(*messages, cohort="images")
    early = take(*messages, cohort="reports")
    assert (early.images, early.findings["effusion"].negative) == (0, 2)
    late = site(cohort="reports", rule=RuleChoice(whole_studies=True))
    assert late.findings["effusion"] == LabelCounts(positive=1, negative=1, unlabelled=0)
    assert (late.study_reports.studies, late.study_reports.with_images) == (3, 2)
    for cohort in ("together", "images", "reports"):
        assert len(labels(site, cohort)) == 4
        assert positives(site, cohort) == {("A101", "effusion"), ("A102", "pneumothorax")}


def test_the_same_reports_again_change_nothing_and_a_dry_run_stores_nothing(site, take):
    study(site, "A101"), study(site, "A102")
    before = contents(site.vault)
    preview = take(oru("A101", EFFUSION), images=True, dry_run=True)
    assert contents(site.vault) == before
    summary, cohort = take(oru("A101", EFFUSION), images=True), site.cohort
    assert (preview.findings, preview.study_reports) == (summary.findings, summary.study_reports)
    assert take(oru("A101", EFFUSION), images=True).reports_read.added == 0
    assert site.cohort == cohort


@pytest.mark.parametrize("sheet_first", [True, False])
def test_a_sheets_label_beats_a_machines_and_a_blank_does_not(site, take, sheet_first):
    study(site, "A101")
    steps = [
        lambda: site("Accession,Effusion,Pneumothorax\nA101,0,\n"),
        lambda: take(oru("A101", EFFUSION), images=True),
    ]
    for step in steps[:: 1 if sheet_first else -1]:
        step()
    assert {e.finding: (e.gold, e.origin.source) for e in site.cohort.items} == {
        "effusion": ("no", "sheet"),
        "pneumothorax": ("no", "report"),
    }


def test_the_accession_number_is_in_the_field_that_fits_the_images(site, take):
    messages = [
        oru(f"F{n}", EFFUSION, patient=f"PA10{n}", f18=f"X{n}", f2=f"A10{n}") for n in (1, 2)
    ]
    assert "--accession-field" in take(*messages).warnings[-1]
    study(site, "A101"), study(site, "A102")
    summary = site()
    assert (summary.reports_read.accession_fields, len(positives(site))) == (["OBR-2"], 2)
    assert "No report fits an image" in take(accession_field="obr-3").warnings[-1]
    assert labels(site) == {}
    with pytest.raises(LabelError, match="cannot be read from PID-3"):
        take(accession_field="PID-3")


def test_a_report_finds_its_study_by_uid_or_without_leading_zeros(site, take):
    study(site, "000771"), study(site, "A102", StudyInstanceUID="1.2.3.4")
    by_uid = oru("Z9", PNEUMOTHORAX, patient="PA102") + "ZDS|1.2.3.4\r"
    take(oru("771", EFFUSION, patient="P000771"), by_uid, images=True)
    assert positives(site) == {("000771", "effusion"), ("A102", "pneumothorax")}


def test_another_patients_report_is_not_attached(site, take):
    study(site, "A101")
    summary = take(oru("A101", EFFUSION, patient="M777"), images=True)
    assert (labels(site), summary.study_reports.not_used) == ({}, {"other_patient": 1})
    assert any("--no-match-patients" in warning for warning in summary.warnings)
    take(match_patients=False)
    assert positives(site) == {("A101", "effusion")}


def test_a_structured_report_in_the_export_is_taken_too(site):
    study(site, "A101")
    structured(site.export / "sr", "A101", EFFUSION)
    assert site().study_reports.with_images == 1
    assert (site.cohort.cases[0].report, labels(site)) == (EFFUSION, {})
    site(paths=[], reports=ReportOptions(findings=FINDINGS))
    assert positives(site) == {("A101", "effusion")}


def test_a_name_that_only_the_images_know_is_cut_when_they_come(site):
    (site.scratch / "A101.txt").write_text(f"Wendeline Okapi, M55123.\n{EFFUSION}")
    site(paths=[], reports=ReportOptions([site.scratch / "A101.txt"], FINDINGS))
    study(site, "A101", PatientName="OKAPI^WENDELINE", PatientID="M55123")
    site()
    assert positives(site) == {("A101", "effusion")}
    stored = str(contents(site.vault)).lower()
    assert [each for each in ("okapi", "wendeline", "m55123") if each in stored] == []


def turn_off_accession_numbers(site):
    (site.folders.home / "settings.toml").write_text("keep_accession_numbers = false\n")


def test_an_accession_number_lies_in_one_table_unless_the_site_says_none(site, take):
    def holding(number):
        return [name for name, rows in contents(site.vault).items() if number in str(rows)]

    study(site, "ACC101")
    take(oru("ACC101", f"ACC101. {EFFUSION}"), oru("ACC102", NORMAL), images=True)
    assert holding("ACC101") == holding("ACC102") == ["accession_numbers"]

    turn_off_accession_numbers(site)
    study(site, "ACC103")
    summary = take(oru("ACC103", EFFUSION), images=True)
    assert (holding("ACC103"), summary.findings["effusion"].positive) == ([], 2)
    assert "still holds accession numbers" in maintenance.check(site.vault).due[-1]
    maintenance.rotate(site.vault)
    assert holding("ACC") == []
    assert not any("accession" in due for due in maintenance.check(site.vault).due)

    (site.folders.home / "settings.toml").unlink()
    site()
    assert positives(site) == {("ACC101", "effusion"), ("ACC103", "effusion")}


def test_a_setting_that_is_not_true_or_false_stops_the_ingest(site, take):
    (site.folders.home / "settings.toml").write_text('keep_accession_numbers = "no"\n')
    with pytest.raises(OverreadError, match=r"settings\.toml is not valid"):
        take(oru("A101", NORMAL))
    assert site.vault.accessions.count() == 0


@pytest.mark.parametrize(
    ("ids", "keys"),
    [
        ({"it": "M777"}, {}),
        ({}, {"it": ("accession", "ACC101")}),
        ({}, {"it": ("accession", "ACC102")}),
    ],
    ids=["by ID", "by a study with images", "by a study without"],
)
def test_erasing_a_patient_reaches_all_their_reports(site, take, ids, keys):
    study(site, "ACC101", PatientID="M777"), study(site, "ACC103")
    theirs = [oru(n, f"{EFFUSION} Zebroid.", patient="M777") for n in ("ACC101", "ACC102")]
    take(*theirs, oru("ACC103", PNEUMOTHORAX), images=True)
    (site.scratch / "ACC101.txt").write_text(f"{EFFUSION} Zebroid.")
    site(paths=[], reports=ReportOptions([site.scratch / "ACC101.txt"]), cohort="other")

    erased = erasing.erase(site.vault, patients=erasing.find_patients(site.vault, ids, keys))
    assert (erased.reports, erased.cohorts) == (3, {"chest": 1})
    stored = str(contents(site.vault))
    assert [each for each in ("Zebroid", "ACC101", "ACC102") if each in stored] == []
    assert take().study_reports.studies == 1
    assert positives(site) == {("ACC103", "pneumothorax")}


def test_erasing_a_cohort_of_reports_leaves_the_others(site, take):
    take(oru("ACC101", f"{EFFUSION} Zebroid."), oru("ACC102", NORMAL))
    take(oru("ACC102", NORMAL), cohort="other")
    assert erasing.erase(site.vault, cohort="chest").reports == 2
    stored = str(contents(site.vault))
    assert [each for each in ("Zebroid", "ACC101", "ACC102") if each in stored] == ["ACC102"]
    assert take(cohort="other").study_reports.studies == 1


def test_a_backup_holds_the_reports_and_none_lies_in_the_clear(site, take, tmp_path):
    take(oru("ACC101", f"{EFFUSION} Zebroid."))
    maintenance.back_up(site.vault, tmp_path / "backup")
    files = [
        each for folder in (site.folders.home, tmp_path / "backup") for each in folder.iterdir()
    ]
    assert not [
        e
        for e in files
        if e.is_file() and (b"Zebroid" in e.read_bytes() or b"ACC101" in e.read_bytes())
    ]
    maintenance.restore(tmp_path / "backup", tmp_path / "restored", None, lambda: PASSPHRASE)
    site.vault = store.unlock(tmp_path / "restored", "ada", PASSPHRASE)
    study(site, "ACC101")
    site()
    assert positives(site) == {("ACC101", "effusion")}
    site.vault.close()


@pytest.mark.slow
def test_the_command_counts_the_labels_and_what_it_passed_over(overread, site):
    (folder := site.scratch / "ris").mkdir()
    (folder / "year.hl7").write_text(oru("A101", EFFUSION) + "MSH|broken\r" + oru("A102", NORMAL))
    (folder / "A103.pdf").write_bytes(b"%PDF-1.4")
    said = overread.json(
        "ingest", "--reports", folder, "--findings", "effusion", "--cohort", "chest"
    )
    assert said["findings"] == {"effusion": {"positive": 1, "negative": 1, "unlabelled": 0}}
    assert said["reports_read"]["passed_over"] == {"damaged": 1, "attachment": 1}
    assert said["reports_read"]["files_passed_over"] == [
        {"file": "A103.pdf", "reason": "attachment"}
    ]
    assert "okapi" not in json.dumps(said).lower()
    failed = overread("ingest", "--reports", folder / "A103.pdf", "--cohort", "chest", code=2)
    assert "No file gives a report" in failed.stderr
    assert not any(overread.temporary.iterdir())
