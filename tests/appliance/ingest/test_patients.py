"""Which studies are one patient's, when IDs are shared, missing or in paths."""

from dataclasses import replace

import pytest

from exports import film, picture, shades
from overread.analysis.cautions.cohort_cautions import cautions_about
from overread.core.plan import Plan
from overread.ingest import patients as grouping
from overread.ingest.images.people import is_placeholder, patient_in_path
from overread.services.admin import erasing
from overread.services.admin.erasing import find_patients
from support import DATA

FIELD = DATA / "field-cases"
KEYWORDS = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "IssuerOfPatientID")
ANN, BOB = "7|Ode^Ann|19500203|F|NORTH", "7|Ray^Bob|19710405|M|SOUTH"


def merged_in(summary):
    return summary.case_notes.get("patient_merged", 0)


def export(site, people):
    """Write a study for each person, who is the values of KEYWORDS with bars between them."""
    for n, person in enumerate(people):
        values = dict(zip(KEYWORDS, person.split("|"), strict=False))
        film(site.export / f"{n}.dcm", AccessionNumber=f"A{n}", **values)


@pytest.mark.parametrize(
    ("name", "patients", "merged"),
    [
        ("one_id_for_everyone", 2, 6),
        ("one_id_but_sheet_has_patients", 4, 0),
        ("same_id_two_issuers", 2, 0),
        ("chexpert_patients_in_paths", 3, 0),
    ],
)
def test_field_cases(site, name, patients, merged):
    folder = FIELD / name
    sheet = next(folder.glob("labels.csv"), None)
    for labels in (sheet, None):
        summary = site(labels, paths=[folder / "export"])
        assert (summary.patients, merged_in(summary)) == (patients, merged)
    assert any("Every interval rests" in each for each in summary.warnings) == bool(merged)
    cautions = [each.fact for each in cautions_about(summary, Plan(), [])]
    assert any("several people" in each for each in cautions) == bool(merged)


@pytest.mark.parametrize(
    ("people", "patients", "merged"),
    [
        (["7|Ode^Ann|19500203|F|NORTH", "7|Ode^Ann^B|19500203|F", "7"], 1, 0),
        (["7|Ode^Ann|19500203|F|NORTH", "7|ODE^ANN|19500203|F|SOUTH"], 1, 0),
        (["7||||NORTH", "7||||SOUTH"], 2, 0),
        (["7||||NORTH", "7||||SOUTH", "7"], 2, 2),
        (["7|Ode^Ann|19500203|F", "7|Wed^Ann|19500203|F"], 1, 0),
        (["7|Ode^Ann|19500203|F", "7|Ode^Ann|19500302|F"], 1, 2),
        (["7|Ode^Ann|19500203|F", "7|Ray^Bob|19710405|M"], 2, 0),
        ([*(f"7|Case{n}" for n in range(4)), *"2345"], 5, 4),
        (["ANON|Ode^Ann", "ANON|Ray^Bob", "ANON|Ode^Ann"], 2, 0),
        (["ANON|Anonymous|19000101", "ANON|Anonymous|19000101"], 1, 2),
        (["ANON|Trial|19700101|F", "ANON|Trial|19700101|M"], 1, 2),
        ([f"TRIAL||195{n}0203" for n in range(4)], 4, 0),
        (["TRIAL"] * 4, 1, 4),
        (["7|Ode^Ann||F", "7|Wed^Ann||O"], 1, 2),
        (["7|Ode^Ann|19500203|F", "7|Doe^Jane|19700101|F", "7|Trauma^Kilo|19600101"], 1, 3),
        ([*(f"7|Case{n}|19700101" for n in range(4)), *"2345"], 5, 4),
    ],
)
def test_people_are_told_apart_only_on_good_evidence(site, people, patients, merged):
    export(site, people)
    summary = site()
    assert (summary.patients, merged_in(summary)) == (patients, merged)
    assert "Ode" not in summary.as_text()


def test_a_sheet_that_repeats_the_dummy_id_settles_nothing(site):
    export(site, ["0000", "0000"])
    assert merged_in(site("Accession,Patient ID,Mass\nA0,0000,1\nA1,0000,0\n")) == 2
    summary = site("Accession,Patient ID,Mass\nA0,0,1\nA1,1,0\n", paths=[])
    assert (summary.patients, merged_in(summary)) == (2, 0)


def test_pictures_that_name_no_patient_are_cautioned(site):
    for name in "ab":
        picture(site.export / f"{name}.png")
    summary = site()
    assert (summary.case_notes["patient_unstated"], "too narrow" in summary.warnings[0]) == (
        2,
        True,
    )
    assert "too narrow" in next(cautions_about(summary, Plan(), [])).effect


def test_patients_in_paths_and_placeholders():
    paths = {
        "/x/train/patient00017/study2/view1_frontal.jpg": "patient00017",
        "/x/files/p10/p10000032/s50414267/02aa804e.jpg": "p10000032",
        "/x/images/00000005_003.png": "00000005",
        "/x/sub-S0312/ses-1/sub-S0312_run-1.png": "sub-S0312",
        "/x/outpatient2020/hepat3/pt1/1.png": "",
    }
    assert {path: patient_in_path(path, path[3:]) for path in paths} == paths
    assert patient_in_path("/patient2024/x/1.png", "1.png") == ""
    assert patient_in_path("/x/patient00017/study2/1.jpg", "1.jpg") == "patient00017"
    ids = ("Anonymized", "000000", "N/A", "ANON001", "100", "Patient 7")
    assert [is_placeholder(each) for each in ids] == [True] * 3 + [False] * 3


def test_a_sheet_overrules_a_dummy_id_name_and_birth_date(site):
    export(site, ["R1|Research^Study|19700101"] * 4)
    summary = site("Accession,Patient ID,Mass\nA0,a,1\nA1,b,0\nA2,c,0\nA3,a,0\n")
    assert (summary.patients, merged_in(summary)) == (3, 0)


def test_a_folder_named_like_a_patient_is_not_silently_one(site):
    for name in "abcd":
        picture(site.export / "patient1" / f"{name}.png")
    assert site().case_notes == {"patient_from_path": 4, "patient_merged": 4}


@pytest.mark.parametrize("dummy", [False, True])
def test_a_patient_keeps_a_pseudonym_whoever_comes_later(site, dummy):
    people = [BOB, "7|Ray^Bob||M", "7|Ode^Ann||F|NORTH", ANN]
    export(site, [each.replace("7|", "ANON|", dummy) for each in people])

    def filed(cohort, *numbers):
        site(paths=[site.export / f"{n}.dcm" for n in numbers], cohort=cohort)
        return {case.image: case.patient for case in site.vault.cohorts.load(cohort).cases}

    seen = [filed("chest", n) for n in (2, 1, 0, 3)]
    assert list(seen[0].values()) == [site.vault.pseudonym("patient", "ANON" if dummy else "7")]
    assert all(each.items() <= seen[-1].items() for each in seen)
    assert len(set(seen[-1].values())) == 2
    assert filed("chest", 0, 1, 2, 3) == filed("other", 0, 1, 2, 3) == seen[-1]


def test_erasure_reaches_all_of_a_shared_id_or_one_person_by_a_study(site):
    export(site, [ANN, BOB, ANN, "8", ANN, BOB])
    site(paths=[site.export / f"{n}.dcm" for n in range(4)])
    site(paths=[site.export / "4.dcm"], cohort="ann")
    site(paths=[site.export / "5.dcm"], cohort="bob")

    def erase(ids=None, accession=None, dry_run=True):
        keys = {"The study": ("accession", accession)} if accession else {}
        patients = find_patients(site.vault, ids or {}, keys)
        return erasing.erase(site.vault, patients=patients, dry_run=dry_run).cohorts

    assert erase({"The ID": "7"}) == {"chest": 3, "ann": 1, "bob": 1}
    assert erase(accession="A1") == erase(accession="A5") == {"chest": 1, "bob": 1}
    assert erase(accession="A0", dry_run=False) == {"chest": 2, "ann": 1}
    assert erase({"The ID": "7"}) == {"chest": 1, "bob": 1}


def erased(site, *, patient=None, accession=None):
    ids = {"The ID": patient} if patient else {}
    keys = {"The study": ("accession", accession)} if accession else {}
    return erasing.erase(
        site.vault, patients=find_patients(site.vault, ids, keys), dry_run=True
    ).cohorts


@pytest.mark.parametrize("person", ["ANON", "ANON|Trial|19700101", "R1|Research^Study|19700101"])
def test_a_cohort_with_no_sheet_does_not_widen_an_erasure(site, person):
    export(site, [person] * 5)
    sheet = "Accession,Patient ID,Mass\nA0,a,1\nA1,b,0\nA2,c,0\nA3,a,0\n"
    site(sheet, paths=[site.export / f"{n}.dcm" for n in range(4)])
    site(cohort="bare")
    assert erased(site, accession="A0") == erased(site, patient="a") == {"chest": 2, "bare": 2}


@pytest.mark.parametrize(
    ("here", "there", "is_theirs"),
    [
        (["ANON|Ode^Ann"], "ANON|Ray^Bob", False),
        (["ANON|Ray^Bob", "ANON|Ode^Ann|19500203"], "ANON|Ode^Ann|19500203", True),
        ([BOB, ANN], "7|Wed^Ann|19500203|F", True),
        ([BOB, ANN], BOB, False),
    ],
)
def test_erasure_by_a_study_follows_the_person_into_another_cohort(site, here, there, is_theirs):
    export(site, [*here, there])
    for n in range(len(here)):
        site(paths=[site.export / f"{n}.dcm"])
    site(paths=[site.export / f"{len(here)}.dcm"], cohort="other")
    expected = {"chest": 1, "other": 1} if is_theirs else {"chest": 1}
    assert erased(site, accession=f"A{len(here) - 1}") == expected


def test_erasure_reaches_the_rest_of_a_study_that_no_sheet_named(site):
    study = {"PatientID": "ANON", "StudyInstanceUID": "1.2.3", "AccessionNumber": "A"}
    site("Accession,Patient ID,Mass\nA,a,1\n", paths=[film(site.export / "pa", **study)])
    site(paths=[film(site.export / "lateral", **study)], cohort="other")
    assert erased(site, patient="a") == {"chest": 1, "other": 1}


@pytest.mark.parametrize("patient", ["turned", "stripped"])
def test_erasure_reaches_a_copy_that_was_not_turned(site, patient):
    site(paths=[film(site.export / "turned", shades(0), PatientOrientation=["R", "F"])])
    site(paths=[film(site.export / "stripped", shades(0))], cohort="other")
    assert erased(site, patient=patient) == {"chest": 1, "other": 1}


@pytest.mark.parametrize(("patient", "others"), [("ANON", 0), ("TRIAL", 200)])
def test_many_names_with_one_birth_date_are_not_compared_in_pairs(
    site, monkeypatch, patient, others
):
    export(site, [f"{patient}|Case|19700101"])
    site()
    [one] = site.vault.cohorts.instances("chest")

    def another(n):
        person = replace(one.identity.person, name=str(n))
        filed = str(n) if n < others else one.identity.patient
        identity = replace(one.identity, study=str(n), patient=filed, person=person)
        return replace(one, id=str(n), identity=identity)

    compared, conflicts = [], grouping._conflicts
    monkeypatch.setattr(grouping, "_conflicts", lambda *two: compared.append(1) or conflicts(*two))
    cohort = [another(n) for n in range(200 + others)]
    grouping.assign_patients(cohort, cohort)
    assert len(compared) < 2000
