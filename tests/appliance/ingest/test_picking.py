"""Which image of a study becomes its case, and which never can."""

from dataclasses import replace

import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid
from pydicom.dataset import FileMetaDataset
from pynetdicom.presentation import build_context, negotiate_as_acceptor

from exports import encoded, film, picture, reasons, shades
from overread.core.errors import OverreadError
from overread.core.instance import ImageKind
from overread.ingest.images.header import read_header
from overread.ingest.images.views import view_in
from overread.ingest.picking import Filters, Rule, RuleChoice, views_named
from overread.ingest.receiver import transfer_syntaxes
from overread.ingest.scan import load
from overread.ingest.synthetic import radiograph
from overread.services.cohorts import held
from overread.services.cohorts.intake import Intake
from overread.services.cohorts.listen import ReceiverSession
from overread.services.cohorts.listing import describe_cohort
from support import DATA, Scripted, run_audit

FIELD = DATA / "field-cases"
STUDY = {"StudyInstanceUID": "1.2.3", "PatientID": "P", "AccessionNumber": "A"}
COPY = {"ImageType": ["DERIVED", "SECONDARY"]}
PROCESSED = {"ImageType": ["DERIVED", "PRIMARY", "POST_PROCESSED"]}
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ConversionType": "WSD"}
FRONTAL = Filters(views=views_named(("frontal",)))


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return [dataset]


def place(**attributes):
    dataset = radiograph(shades(0))
    dataset.update(attributes)
    return read_header(dataset).place


def rejection_note(image, code="113001"):
    note = Dataset()
    note.file_meta = FileMetaDataset()
    note.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    note.SOPClassUID, note.SOPInstanceUID = uid.KeyObjectSelectionDocumentStorage, "1.2.9"
    note.ConceptNameCodeSequence = item(CodeValue=code, CodingSchemeDesignator="DCM")
    listed = item(ReferencedSOPInstanceUID=dcmread(image).SOPInstanceUID)
    note.ContentSequence = item(ValueType="IMAGE", ReferencedSOPSequence=listed)
    return encoded(note)


def is_the_case(site, path):
    return [case.image for case in site.cohort.cases] == [load(path)[1].view()]


@pytest.mark.parametrize(
    ("name", "left_out", "warning"),
    [
        ("view_in_german", {"IM1.dcm": "not_picked"}, None),
        ("view_unstated_twice", {"IM2.dcm": "not_picked"}, "toss-up"),
        ("processing_only", {"IM2.dcm": "for_processing"}, "FOR PROCESSING"),
        ("ai_capture_two_pages", {"ai1.dcm": "marked_up", "ai2.dcm": "marked_up"}, None),
        ("bone_suppressed_copy", {"soft.dcm": "altered_copy"}, None),
    ],
)
def test_field_cases(site, name, left_out, warning):
    summary = site(paths=[FIELD / name / "export"])
    assert (summary.images, reasons(summary)) == (1, left_out)
    assert [warning in each for each in summary.warnings] == ([True] if warning else [])
    assert summary.case_notes == ({"toss_up": 1} if warning == "toss-up" else {})


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [
        ({"ImageType": ["DERIVED", "PRIMARY"], "DerivationDescription": "JPEG 10:1"}, "derived"),
        ({**CAPTURE, "SeriesDescription": "view: PA"}, "secondary"),
        ({**COPY, "DerivationDescription": "Burned-in annotation removed"}, "secondary"),
        ({**COPY, "DerivationDescription": "The result of lossy compression"}, "secondary"),
        ({"ImageComments": "Key image. Transplant rejection?"}, "original"),
        ({**COPY, "BodyPartExamined": "NECK", "SeriesDescription": "Soft tissue"}, "secondary"),
        ({**COPY, "Modality": "CT", "SeriesDescription": "Chest bone"}, "derived"),
        ({"QualityControlImage": "BOTH"}, "original"),
        ({**PROCESSED, "DerivationDescription": "G1.0E#1.60+0.20,MCF0.5AI0.6"}, "derived"),
        ({**PROCESSED, "DerivationDescription": "Processed for soft copy display"}, "derived"),
        ({**PROCESSED, "DerivationDescription": "Scatter subtraction"}, "derived"),
        ({**PROCESSED, "SeriesDescription": "Bone survey chest PA"}, "derived"),
        ({**PROCESSED, "ImageComments": "Chest pain, known CAD"}, "derived"),
        ({**PROCESSED, "SeriesDescription": "Chest CAD"}, "maybe_marked_up"),
        ({"SeriesDescription": "Ribs sup AP"}, "original"),
        ({"SeriesDescription": "PA rib supp"}, "altered"),
        ({**CAPTURE, "SeriesDescription": "KI-Befund"}, "marked_up"),
        ({**CAPTURE, "SeriesDescription": "Key Images"}, "maybe_marked_up"),
        ({**COPY, "Manufacturer": "Lunit"}, "marked_up"),
        ({"ImageType": ["DERIVED", "PRIMARY"], "Manufacturer": "Qure.ai"}, "marked_up"),
        ({"Manufacturer": "Gleamer"}, "maybe_marked_up"),
        ({**CAPTURE, "Manufacturer": "Newcomer AI"}, "maybe_marked_up"),
        ({**CAPTURE, "SeriesDescription": "Abnormality score"}, "maybe_marked_up"),
        ({**COPY, "ImageComments": "Exported for the AI study"}, "maybe_marked_up"),
        ({"ImageComments": "Known CAD"}, "original"),
        ({**COPY, "SeriesDescription": "PA BoneSupp"}, "altered"),
        ({"SeriesDescription": "Chest PA heatmap"}, "marked_up"),
        ({**CAPTURE, "SeriesDescription": "Dose Report"}, "marked_up"),
        ({**COPY, "SeriesDescription": "Thorax Knochenunterdrückung"}, "altered"),
        ({"ImageType": ["DERIVED", "PRIMARY", "SOFT_TISSUE"]}, "altered"),
        ({"DerivationCodeSequence": item(CodeValue="113097")}, "altered"),
        ({"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}, "for_processing"),
        ({"QualityControlImage": "YES"}, "rejected"),
        ({"ImageComments": "REJECTED: motion"}, "rejected"),
    ],
)
def test_a_header_tells_the_kind_of_image(attributes, kind):
    assert place(**attributes).kind == kind


def test_views_in_many_languages():
    said = {
        "PA": [
            "Thorax p.a.",
            "TÓRAX P-A",
            "chest_pa",
            "ChestPA",
            "postéro-antérieure",
            "PA frontal",
        ],
        "AP": ["Thorax a.p. liegend", "torace antero-posteriore", "AP_horizontal"],
        "FRONTAL": [
            "Thorax face",
            "tórax frente",
            "frontaal",
            "прямая",
            "胸部正面",
            "view1_frontal",
        ],
        "LATERAL": ["seitl.", "Thorax profil", "perfil", "Torace LL", "boczne", "боковая", "侧位"],
        "OBLIQUE": ["Rippen schräg"],
        "DECUBITUS": ["left lateral decubitus"],
        "": [
            "Chest PA and LAT",
            "Thorax face + profil",
            "Thorax 2 Ebenen",
            "Face",
            "apical",
            "正侧位",
            "på sal",
        ],
    }
    assert {view: {view_in(each) for each in texts} for view, texts in said.items()} == {
        view: {view} for view in said
    }


@pytest.mark.parametrize(
    ("attributes", "view"),
    [
        ({"ViewCodeSequence": item(CodeValue="399173006", CodeMeaning="vänster")}, "LL"),
        ({"ViewCodeSequence": item(CodeValue="R-10214"), "SeriesDescription": "lat"}, "PA"),
        ({"PatientOrientation": ["F", "R"]}, "FRONTAL"),
        ({"PatientOrientation": ["A", "F"], "SeriesDescription": "Chest PA"}, "LATERAL"),
        ({"Modality": "MG", "SeriesDescription": "L MLO"}, "MLO"),
        ({"Modality": "CT", "SeriesDescription": "Topogram AP"}, ""),
    ],
)
def test_a_header_tells_the_view(attributes, view):
    assert place(**attributes).view == view


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ({**CAPTURE, "ViewPosition": "PA"}, {}),
        ({**CAPTURE, "Modality": "OT"}, {"ViewPosition": "LL"}),
        ({**CAPTURE, "Modality": "OT", "ViewPosition": "PA"}, CAPTURE),
        ({"ViewPosition": "LL"}, {**CAPTURE, "ViewPosition": "PA"}),
        ({"ImageType": ["DERIVED", "PRIMARY"]}, {"ImageType": ["ORIGINAL", "PRIMARY"]}),
        (
            {"ViewPosition": "PA", "SourceImageSequence": item(ReferencedSOPInstanceUID="1.2.7")},
            {"ViewPosition": "AP", "ImageType": ["DERIVED", "PRIMARY"], "SOPInstanceUID": "1.2.7"},
        ),
    ],
)
def test_the_film_that_was_read_is_the_case(site, worse, better):
    film(site.export / "a", SeriesNumber=1, **STUDY, **worse)
    read = film(site.export / "b", SeriesNumber=2, **STUDY, **better)
    assert reasons(site()) == {"a": "not_picked"}
    assert is_the_case(site, read)


def test_a_capture_does_not_stand_in_for_a_damaged_film(site):
    damaged = film(site.export / "a", **STUDY)
    damaged.write_bytes(damaged.read_bytes()[:-100])
    film(site.export / "b", **STUDY, **CAPTURE)
    assert reasons(site()) == {"a": "truncated", "b": "not_picked"}


def test_colour_drawn_on_a_film_is_never_a_case_but_a_grey_film_in_rgb_is(site):
    for name in ("grey", "marked"):
        dataset = dcmread(path := film(site.export / name, Modality="OT", **CAPTURE))
        pixels = np.stack([np.uint8(shades(name) * 255)] * 3, axis=2)
        if name == "marked":
            pixels[5, 5:12] = (255, 0, 0)
        dataset.set_pixel_data(pixels, "RGB", 8)
        dataset.save_as(path)
    summary = site(rule=RuleChoice("all"))
    assert (summary.images, reasons(summary)) == (1, {"marked": "marked_up"})
    assert summary.studies_without_a_case == 1


@pytest.mark.parametrize("batches", [["ab"], ["ba"], ["a", "b"]])
@pytest.mark.parametrize("says_so", [False, True])
def test_a_marked_copy_with_the_films_own_uid_never_takes_its_case(site, batches, says_so):
    same = {"SOPInstanceUID": "1.2.7", **STUDY}
    read = film(site.export / "a", **same)
    dataset = dcmread(film(site.export / "b", SeriesDescription="Heatmap" * says_so, **same))
    pixels = np.stack([np.uint8(shades("b") * 255)] * 3, axis=2)
    pixels[5, 5:12] = (255, 0, 0)
    dataset.set_pixel_data(pixels, "RGB", 8, generate_instance_uid=False)
    dataset.save_as(site.export / "b")
    for names in batches:
        site(paths=[site.export / name for name in names])
    assert is_the_case(site, read)


def test_pick_all_takes_a_raw_image_with_a_warning(site):
    summary = site(paths=[FIELD / "processing_only/export"], rule=RuleChoice("all"))
    assert summary.images == 2
    assert "not what the radiologist read" in summary.warnings[0]


def test_a_rejection_note_withdraws_a_case_for_good(site):
    first = film(site.export / "a", ViewPosition="PA", **STUDY)
    (site.export / "of interest").write_bytes(rejection_note(first, "113000"))
    assert site().images == 1
    (note := site.scratch / "note").write_bytes(rejection_note(first))
    summary = site(paths=[note])
    assert (summary.images, "cases no longer: 1" in summary.warnings[1]) == (0, True)
    repeat = film(site.export / "b", ViewPosition="AP", **STUDY)
    assert (reasons(summary := site())["a"], summary.studies_without_a_case) == ("rejected", 0)
    assert is_the_case(site, repeat)


@pytest.mark.parametrize("order", ["nab", "abn"])
def test_the_receiver_heeds_a_rejection_note_whenever_it_comes(site, order):
    bad = film(site.export / "a", ViewPosition="PA", **STUDY)
    good = film(site.export / "b", ViewPosition="AP", **STUDY)
    marked = film(site.export / "c", SeriesDescription="AI results", **CAPTURE)
    sent = {"a": bad.read_bytes(), "b": good.read_bytes(), "n": rejection_note(bad)}
    site.vault.cohorts.create("chest", Rule())
    receiver = ReceiverSession(Intake(site.vault, "chest", Rule()), Filters(), lambda line: None)
    statuses = {receiver.store(each) for each in (*map(sent.get, order), marked.read_bytes())}
    assert (statuses, receiver.outcomes["marked_up"]) == ({0}, 1)
    assert site.vault.exclusions.counts("chest")["marked_up"] == 1
    assert site.vault.exclusions.studies_without_a_case("chest") == 1
    assert is_the_case(site, good)


def test_the_receiver_takes_lossless_when_offered_both():
    lossless = (uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless)
    lossy = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000)
    kind = uid.ComputedRadiographyImageStorage
    offers = [build_context(kind, [*lossy, each]) for each in lossless]
    for n, offer in enumerate(offers):
        offer.context_id = 2 * n + 1
    accepted, _ = negotiate_as_acceptor(offers, [build_context(kind, transfer_syntaxes())])
    assert tuple(each.transfer_syntax[0] for each in accepted) == lossless


def test_a_pictures_view_comes_from_the_sheet_and_then_its_name(site):
    folder = FIELD / "chexpert_view_from_sheet"
    summary = site(folder / "labels.csv", paths=[folder / "export"], filters=FRONTAL)
    assert (summary.images, summary.patients) == (5, 3)
    for name in ("a_frontal.png", "b_pa.png", "c.png", "d_lat.png"):
        picture(site.export / name)
    sheet = "File,View,Mass\na_frontal.png,seitlich,1\nb_pa.png,,1\nc.png,AP,0\nd_lat.png,,0\n"
    summary = site(sheet, cohort="named", filters=FRONTAL)
    assert reasons(summary) == {"a_frontal.png": "filtered", "d_lat.png": "filtered"}
    assert summary.groups["view"] == {"AP": 1, "PA": 1}


def test_a_filter_that_leaves_nothing_is_refused_and_makes_no_cohort(site):
    film(site.export / "a", **STUDY)
    film(site.export / "b", SeriesDescription="AI results", **STUDY, **CAPTURE)
    for dry_run in (True, False):
        with pytest.raises(OverreadError, match=r"leave no image.* 1 since it is of another"):
            site(filters=FRONTAL, dry_run=dry_run)
    assert site.vault.cohorts.names() == []


def test_an_image_that_only_hints_at_marks_waits_for_a_look(site):
    film(site.export / "a", SeriesDescription="Chest for AI study", **COPY)
    assert site().images == 0
    [waiting] = held.list_held(site.vault, "chest")
    assert waiting.hold == "marks"
    held.release(site.vault, "chest", [waiting.id])
    assert site().images == 1


@pytest.mark.parametrize(
    ("first", "second", "options", "note"),
    [
        ({"ViewPosition": "PA"}, {"ViewPosition": "PA"}, {}, "toss_up"),
        ({**CAPTURE, "Modality": "OT"}, {**CAPTURE, "Modality": "OT"}, {}, "toss_up"),
        ({"ViewPosition": "LL"}, {**CAPTURE, "ViewPosition": "PA"}, {}, "copy"),
        ({}, {**CAPTURE, "ViewPosition": "PA"}, {"filters": FRONTAL}, "copy"),
        ({}, CAPTURE, {"rule": RuleChoice("all")}, "copy"),
    ],
)
def test_a_doubtful_pick_is_counted(site, first, second, options, note):
    film(site.export / "a", **STUDY, **first)
    film(site.export / "b", **STUDY, **second)
    foreseen, summary = site(dry_run=True, **options), site(**options)
    assert summary.case_notes == {note: 1}
    assert foreseen.warnings == summary.warnings != []


def test_a_secondary_film_that_was_stored_with_no_kind_is_no_copy_of_itself(site):
    film(site.export / "a", **CAPTURE)
    site()
    [stored] = site.vault.cohorts.instances("chest")
    earlier = replace(stored, place=stored.place.of_kind(ImageKind.ORIGINAL))
    site.vault.cohorts.save("chest", earlier, "image.alias")
    assert site().warnings == []
    assert site.cohort.cases == (stored.case,)


def test_a_capture_with_the_films_own_uid_does_not_bar_it(site):
    same = {"SOPInstanceUID": "1.2.7", **STUDY}
    read = film(site.export / "a", **same)
    marked = film(site.export / "b", SeriesDescription="Heatmap", **same)
    assert site().warnings == site().warnings == []
    receiver = ReceiverSession(Intake(site.vault, "chest", Rule()), Filters(), lambda line: None)
    receiver.store(marked.read_bytes())
    assert is_the_case(site, read)


def test_what_was_left_out_or_guessed_reaches_the_cohort_and_its_runs(site):
    film(site.export / "a", PatientOrientation=["R", "F"], **STUDY)
    film(site.export / "b", PatientOrientation=["R", "F"], **STUDY)
    film(site.export / "c", AccessionNumber="C", QualityControlImage="YES")
    warnings = site("Accession,Mass\nA,1\n").warnings[:3]
    assert describe_cohort(site.vault, "chest").warnings == warnings
    cautions = " ".join(run_audit(site.vault, Scripted(lambda _: "yes")).cautions)
    for warning, words in zip(warnings, ("no diagnostic", "toss-up", "turned"), strict=True):
        assert words in warning
        assert warning.replace(": 1.", ": under 11.") in cautions
