"""A case is a study: its films, its prior, its date and its indication."""

from datetime import date
from itertools import permutations

import pytest

from exports import film, lettered, reasons
from overread.battery.presentation import present
from overread.core.errors import LabelError, OverreadError
from overread.core.plan import Plan
from overread.core.profile import Profile
from overread.ingest.burned_in.lettering import Box
from overread.ingest.picking import RuleChoice
from overread.ingest.redaction import Identifiers
from overread.ingest.sheets.columns import ColumnRole
from overread.ingest.sheets.labels import Hints
from overread.services.admin import erasing, maintenance
from overread.services.cohorts import held
from support import Scripted, run_plan
from whole_studies import WHOLE, radiographs, study_attributes, write_export

NAMED = "SMITH JOHN 0012345"


def priors(site):
    return {case.date: case.prior and case.prior.date for case in site.cohort.cases}


def described(description, part=""):
    return {"StudyDescription": description, "BodyPartExamined": part}


def count(vault, table):
    return vault.database.row(f"SELECT count(*) AS n FROM {table}")["n"]


def test_the_flag_adds_films_volumes_and_priors_and_a_repeat_adds_nothing(site):
    export = write_export(site.scratch)
    plain = site(export.labels, paths=[export.dicom], cohort="plain")
    parts = {"films": 0, "volumes": 0, "priors": 0, "dates": 10, "indications": 10}
    assert plain.as_json()["study_parts"] == parts
    whole = site(export.labels, paths=[export.dicom], rule=WHOLE)
    assert whole.as_json()["study_parts"] == parts | {"films": 6, "volumes": 2, "priors": 4}
    assert (whole.images, whole.added, whole.excluded, whole.unmatched_rows) == (10, 10, [], 0)
    assert whole.findings == plain.findings
    for item in site.cohort.items:
        if prior := item.case.prior:
            assert prior.labels == (("effusion", "no" if item.gold == "yes" else "yes"),)
    before = site.cohort
    assert site(export.labels, paths=[export.dicom]).added == 0
    assert site.cohort == before
    with pytest.raises(OverreadError, match="without --whole-studies"):
        site(paths=[export.dicom], cohort="plain", rule=WHOLE)
    with pytest.raises(OverreadError, match="--pick all"):
        site(paths=[export.dicom], cohort="new", rule=RuleChoice("all", whole_studies=True))


def test_a_dry_run_counts_whole_studies_and_leaves_out_no_film(site):
    export = write_export(site.scratch)
    preview = site(export.labels, paths=[export.dicom], rule=WHOLE, dry_run=True)
    assert (preview.images, preview.excluded, preview.findings["effusion"].positive) == (10, [], 5)


def test_only_films_that_were_read_are_kept(site):
    radiographs(site.export, "A", "P", "20210101", ("LL", "PA"))
    study = study_attributes("A", "P", "20210101") | {"ViewPosition": "AP"}
    for name, attributes in {
        "marked": {"SeriesDescription": "AI results heatmap"},
        "bone": {"SeriesDescription": "Bone suppression"},
        "raw": {"PresentationIntentType": "FOR PROCESSING"},
        "rejected": {"ImageComments": "REJECTED"},
        "derived": {"ImageType": ["DERIVED", "PRIMARY"]},
    }.items():
        film(site.export / name, **study, **attributes)
    assert len(site(rule=WHOLE).excluded) == 5
    [case] = site.cohort.cases
    assert (case.view, [each.view for each in case.films]) == ("PA", ["LL"])


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_prior_is_the_latest_earlier_study_in_any_order_of_arrival(site, order):
    for n in order:
        site(paths=radiographs(site.export, f"A{n}", "P", f"2021030{n + 1}", ["PA"]), rule=WHOLE)
    assert list(map(priors(site).get, sorted(priors(site)))) == [None, "2021-03-01", "2021-03-02"]


@pytest.mark.parametrize(
    ("patient", "earlier", "later", "has_prior"),
    [
        ("P", {"Modality": "DX", "BodyPartExamined": "THORAX"}, {}, True),
        ("P", {"BodyPartExamined": "KNEE"}, {}, False),
        ("P", {"StudyDate": ""}, {}, False),
        ("P", {"StudyDate": "19000101"}, {}, False),
        ("P", {"StudyDate": "20210302"}, {"StudyTime": "1000"}, False),
        ("P", {"StudyDate": "20210302", "StudyTime": "0900"}, {"StudyTime": "1000"}, True),
        ("P", {"IssuerOfPatientID": "NORTH"}, {"IssuerOfPatientID": "SOUTH"}, False),
        ("P", {"BurnedInAnnotation": "YES"}, {}, False),
        ("P", {"StudyDate": "20210302", "StudyTime": "095920"}, {"StudyTime": "1000"}, False),
        ("P", {"PatientAge": "031Y"}, {"PatientAge": "058Y"}, False),
        ("P", {"PatientAge": "057Y"}, {"PatientAge": "058Y"}, True),
        ("P", described("XR FEMUR"), described("XR FOREARM"), False),
        ("P", described("XR FEMUR"), described("XR Femur"), True),
        ("P", described("Knie links"), described("Knie rechts"), False),
        ("P", described("Genou gauche"), described("KNEE LT"), True),
        ("P", described("Hand", "EXTREMITY"), described("Foot", "EXTREMITY"), False),
        ("ANON", {}, {}, False),
        ("0000", {"PatientSex": "F"}, {"PatientSex": "F"}, False),
        ("", {}, {}, False),
    ],
)
def test_a_study_has_no_prior_where_that_is_in_doubt(site, patient, earlier, later, has_prior):
    usual = {"BodyPartExamined": "CHEST", "StudyTime": ""}
    radiographs(site.export, "A", patient, "20210301", ["PA"], **usual | earlier)
    radiographs(site.export, "B", patient, "20210302", ["AP"], **usual | later)
    site(rule=WHOLE)
    assert [case.view for case in site.cohort.cases if case.prior] == ["AP"] * has_prior


def test_a_frontal_that_comes_after_its_lateral_takes_over_the_labels(site):
    lateral, frontal = radiographs(site.export, "A", "P", "20210301", ("LL", "PA"))
    site("accession,effusion\nA,1\n", paths=[lateral], rule=WHOLE)
    site(paths=[frontal])
    [item] = site.cohort.items
    assert (item.gold, item.case.view, len(item.case.films)) == ("yes", "PA", 1)


def test_an_indication_that_only_the_lateral_carries_is_the_studys(site):
    radiographs(site.export, "A", "P", "20210301", ["PA"])
    radiographs(site.export, "A", "P", "20210301", ["LL"], ReasonForVisit="Cough")
    site("accession,effusion\nA,1\n", rule=WHOLE)
    assert [(case.view, case.indication) for case in site.cohort.cases] == [("PA", "Cough")]


@pytest.mark.parametrize("known", ["12345678", "1234-5678"])
@pytest.mark.parametrize("written", ["12345678", "1234-5678", "123 456 78"])
def test_a_number_is_cut_however_it_is_grouped(known, written):
    said = Identifiers(numbers=(known,)).cut_from(f"ID {written}: 12 days of cough")
    assert said == "ID [removed]: 12 days of cough"


def test_identifiers_are_cut_from_a_headers_indication_and_a_sheets(site):
    who = {"PatientName": "Smith^John", "PatientBirthDate": "19560304", "PatientAge": "065Y"}
    said = "john smith, MRN0012345, 4 Mar 1956, 04/03/1956, ACC77: mr smith coughs"
    radiographs(site.export, "ACC77", "0012345", "20210301", ["PA"], **who)
    radiographs(site.scratch, "ACC77", "0012345", "20210301", ["PA"], ReasonForVisit=said, **who)
    site(f'accession,indication\nACC77,"{said}"\n')
    site(paths=[site.scratch / "ACC77-PA.dcm"], cohort="header")
    cut = "[removed], MRN[removed], [removed], [removed], [removed]: mr [removed] coughs"
    for cohort in ("chest", "header"):
        [case] = site.vault.cohorts.load(cohort).cases
        assert (case.indication, case.date, case.age) == (cut, "2021-03-01", 65)
    site("accession,history\nACC77,Fever in 0012345\n", paths=[])
    assert site.cohort.cases[0].indication == "Fever in [removed]"


def test_a_sheets_dates_give_priors_unless_day_and_month_are_in_doubt(site):
    for accession in "AB":
        radiographs(site.export, accession, "P", "", ["PA"])
    doubtful = "accession,study date,effusion\nA,03/04/2021,1\nB,04/03/2021,0\n"
    assert any("YYYY-MM-DD" in each for each in site(doubtful, rule=WHOLE).warnings)
    assert priors(site) == {"": None}
    with pytest.raises(LabelError, match="day and month"):
        site(doubtful, hints=Hints({"study date": ColumnRole.DATE}))
    site(doubtful.replace("04/03", "14/03"), paths=[])
    assert priors(site) == {"2021-03-14": None, "2021-04-03": "2021-03-14"}


def test_a_held_film_or_prior_is_shown_only_once_it_is_masked(site):
    radiographs(site.export, "B", "P", "20210302", ["PA"])
    for accession, day, view, at in (("A", "20210301", "PA", 12), ("B", "20210302", "LL", 20)):
        study = study_attributes(accession, "P", day)
        film(site.export / accession, lettered(NAMED, at=(at, 12)), ViewPosition=view, **study)
    summary = site(rule=WHOLE)
    assert (summary.held, reasons(summary)) == (2, {"A": "burned_in", "B": "burned_in"})
    [case] = site.cohort.cases
    assert (case.films, case.prior) == ((), None)
    for each in held.list_held(site.vault, "chest"):
        held.mask(site.vault, "chest", each.id, [Box(0, 0, 300, 20 + len(site.cohort.cases) * 20)])
    [case] = (each for each in site.cohort.cases if each.prior)
    assert len(case.films) == 1
    assert count(site.vault, "images") == len(set(case.digests)) == 3


def test_discarding_a_main_image_discards_its_study(site):
    radiographs(site.export, "A", "P", "20210301", ["PA"], BurnedInAnnotation="YES")
    radiographs(site.export, "A", "P", "20210301", ["LL"])
    site(rule=WHOLE)
    held.discard(site.vault, "chest", [each.id for each in held.list_held(site.vault, "chest")])
    assert (site().images, count(site.vault, "images")) == (0, 0)


def audit(vault):
    profile = Profile(show=("prior", "frontal", "lateral", "volume"))
    plan = Plan(probes=("factuality",), profile=profile)
    return run_plan(vault, plan, Scripted(lambda _: "yes").handle)


def test_erasure_reaches_every_image_of_a_patient_and_every_reply_that_saw_one(site):
    export, vault = write_export(site.scratch, patients=2), site.vault
    site(export.labels, paths=[export.dicom], rule=WHOLE)
    audit(vault)
    patients = erasing.find_patients(vault, {"films": "P0", "scan": "Q0"}, {})
    theirs = {d for case in site.cohort.cases if case.patient in patients for d in case.digests}

    def replies():
        requests = [row["request"] for row in vault.database.rows("SELECT request FROM exchanges")]
        return [any(digest in request for digest in theirs) for request in requests]

    before = replies()
    gone = erasing.erase(vault, patients=patients)
    assert (gone.images, gone.replies, gone.runs) == (len(theirs), sum(before), ["r-0001"])
    assert len(theirs) == 6
    assert replies() == [False] * before.count(False)
    assert [count(vault, each) for each in ("slices", "study_slices", "slice_values")] == [6] * 3
    maintenance.check(vault)
    erasing.erase(vault, cohort="chest")
    tables = ("images", "slice_values", "study_slices", "further_images", "case_images")
    assert [count(vault, each) for each in tables] == [0] * 5


def test_erasure_reaches_a_prior_that_was_once_filed_under_another_patient(site):
    radiographs(site.export, "A", "", "20210301", ["PA"])
    radiographs(site.export, "B", "", "20210302", ["PA"])
    site("accession,patient id,effusion\nA,P,\nB,P,1\n", rule=WHOLE)
    audit(site.vault)
    [erased] = (each for each in site.vault.cohorts.instances("chest") if not each.case.prior)
    gone = erasing.erase(site.vault, patients=[erased.id])
    assert (gone.images, gone.runs, priors(site)) == (1, ["r-0001"], {"2021-03-02": None})
    for table, column in (("cases", "record"), ("exchanges", "request")):
        rows = site.vault.database.rows(f"SELECT {column} FROM {table}")
        assert not any(erased.original in row[column] for row in rows)


@pytest.mark.parametrize(
    ("frontal", "lateral", "lacking"),
    [
        (("CHEST", ""), ("KNEE", ""), ("lateral",)),
        (("KNEE", "L"), ("KNEE", "R"), ("lateral",)),
        (("KNEE", "L"), ("KNEE", ""), ()),
        (("CHEST", ""), ("", ""), ()),
    ],
)
def test_the_lateral_is_of_the_frontals_body_part(site, frontal, lateral, lacking):
    for view, (part, side) in {"AP": frontal, "LL": lateral}.items():
        radiographs(site.export, "A", "P", "", [view], BodyPartExamined=part, Laterality=side)
    site(rule=WHOLE)
    [case] = site.cohort.cases
    assert len(case.films) == 1
    assert present(case, Profile(show=("frontal", "lateral"))).lacking == lacking


@pytest.mark.parametrize(
    ("born", "seen", "age"),
    [
        ("19000101", "20190101", None),
        ("20000101", "20000101", None),
        ("20210304", "20210304", 0),
        ("19700101", "20210304", 51),
    ],
)
def test_a_dummy_birth_date_gives_no_age(site, born, seen, age):
    radiographs(site.export, "A", "P", seen, ["PA"], PatientBirthDate=born, PatientAge="")
    site()
    assert site.cohort.cases[0].age == age


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("MUELLER^ANNE", "M\u00fcller"),
        ("M\u00fcller^Anne", "MULLER"),
        ("OBRIEN^ANNE", "O'Brien"),
        ("O'Brien^Anne", "OBrien"),
        ("GARCIA^JOSE", "Jos\u00e9"),
        ("GARCIA^JOSE", "4th March 1956"),
    ],
)
def test_an_identifier_is_cut_however_it_is_spelt(name, written):
    known = Identifiers((name,), born=date(1956, 3, 4))
    assert known.cut_from(f"{written}: a cough") == "[removed]: a cough"
