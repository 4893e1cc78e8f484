"""Films that are stored mirrored, turned or behind a shutter."""

import numpy as np
import pytest
from PIL import Image
from pydicom.pixels import pack_bits

from exports import film, lettered, shades
from overread.ingest.burned_in.lettering import Box
from overread.ingest.images import render as rendering
from overread.ingest.images.render import render
from overread.ingest.scan import load
from overread.ingest.synthetic import radiograph
from overread.services.cohorts import held
from support import DATA

UPRIGHT = 0.2 + 0.8 * shades(1)[:, :20]
ROWS, COLUMNS = np.ogrid[1:25, 1:21]
BOX = {
    "ShutterLeftVerticalEdge": 3,
    "ShutterRightVerticalEdge": 12,
    "ShutterUpperHorizontalEdge": 5,
    "ShutterLowerHorizontalEdge": 20,
}
IN_BOX = (COLUMNS >= 3) & (COLUMNS <= 12) & (ROWS >= 5) & (ROWS <= 20)
DISC = {"CenterOfCircularShutter": [10, 12], "RadiusOfCircularShutter": 6}
IN_DISC = np.hypot(ROWS - 10, COLUMNS - 12) <= 6


def rendered(density=UPRIGHT, **attributes):
    dataset = radiograph(np.ascontiguousarray(density))
    dataset.update(attributes)
    return render(dataset)


@pytest.mark.parametrize(
    ("name", "note"), [("mirrored_film", "turned"), ("shutter_hides_white_border", "shuttered")]
)
def test_field_cases(site, name, note):
    folder = DATA / "field-cases" / name
    assert site(paths=[folder / "export"]).case_notes == {note: 1}
    shown = site.vault.cohorts.image(site.cohort.cases[0].image)
    assert (
        np.abs(np.asarray(shown, float) - np.asarray(Image.open(folder / "right.png"))).max() <= 1
    )


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        ("LF", UPRIGHT),
        ("RF", UPRIGHT[:, ::-1]),
        ("LH", UPRIGHT[::-1]),
        ("RH", UPRIGHT[::-1, ::-1]),
        ("FL", UPRIGHT.T),
        ("HL", UPRIGHT.T[:, ::-1]),
        ("FR", UPRIGHT.T[::-1]),
        ("HR", UPRIGHT.T[::-1, ::-1]),
        ("AF", UPRIGHT),
        ("PF", UPRIGHT),
        ("PH", UPRIGHT[::-1, ::-1]),
        ("FP", UPRIGHT.T[::-1]),
        ("HA", UPRIGHT.T[:, ::-1]),
    ],
)
def test_a_chest_is_shown_upright(orientation, stored):
    assert rendered(stored, PatientOrientation=list(orientation)).view() == rendered().view()


@pytest.mark.parametrize(
    ("attributes", "is_doubtful"),
    [
        ({"PatientOrientation": ["R", "F"], "Modality": "CT"}, False),
        ({"PatientOrientation": ["R", "H"], "BodyPartExamined": "HAND"}, False),
        ({"PatientOrientation": ["R", "F"], "ViewPosition": "LL"}, True),
        ({"PatientOrientation": ["P", "FL"], "Modality": "MG", "ImageLaterality": "R"}, False),
        ({"PatientOrientation": ["P", "R"], "Modality": "MG", "ImageLaterality": "L"}, True),
        ({"PatientOrientation": ["A", "F"], "ViewPosition": "PA"}, True),
        ({"PatientOrientation": ["L", "F"], "FieldOfViewHorizontalFlip": "YES"}, False),
        ({"FieldOfViewHorizontalFlip": "YES"}, True),
        ({"ImageRotation": 180}, True),
        ({"PatientOrientation": ["R", "F"], "Modality": "OT"}, True),
    ],
)
def test_other_images_are_shown_as_stored(attributes, is_doubtful):
    shown = rendered(**attributes)
    assert shown.view() == rendered().view()
    assert shown.notes == (("orientation_doubtful",) if is_doubtful else ())


@pytest.mark.parametrize(
    ("attributes", "visible"),
    [
        ({"ShutterShape": "RECTANGULAR", **BOX}, IN_BOX),
        ({"ShutterShape": "CIRCULAR", **DISC}, IN_DISC),
        ({"ShutterShape": ["RECTANGULAR", "CIRCULAR"], **BOX, **DISC}, IN_BOX & IN_DISC),
        (
            {
                "ShutterShape": "POLYGONAL",
                "VerticesOfThePolygonalShutter": [5, 3, 5, 12, 20, 12, 20, 3],
            },
            IN_BOX,
        ),
    ],
)
def test_a_shutter_hides_what_lies_outside_it(attributes, visible):
    expected = np.where(visible, rendered().image, 0)
    assert np.array_equal(rendered(**attributes).image, expected)
    mirrored = rendered(PatientOrientation=["R", "F"], **attributes)
    assert np.array_equal(mirrored.image, expected[:, ::-1])


@pytest.mark.parametrize("edges", [(1, 20, 1, 24), (0, 19, 0, 23), (0, 20, 0, 24)])
def test_a_shutter_that_is_wide_open_changes_nothing(edges):
    shown = rendered(ShutterShape="RECTANGULAR", **dict(zip(BOX, edges, strict=True)))
    assert (shown.view(), shown.notes) == (rendered().view(), ())


def test_a_bitmap_shutter_takes_its_presentation_value():
    dataset = radiograph(UPRIGHT)
    dataset.ShutterShape, dataset.ShutterOverlayGroup = "BITMAP", 0x6002
    dataset.ShutterPresentationValue = 0x1000
    for element, value in {0x10: 24, 0x11: 20, 0x100: 1, 0x102: 0}.items():
        dataset.add_new((0x6002, element), "US", value)
    dataset.add_new((0x6002, 0x3000), "OW", pack_bits(np.uint8(~IN_DISC)))
    assert np.array_equal(render(dataset).image, np.where(IN_DISC, rendered().image, 16))


@pytest.mark.parametrize("edges", [{}, dict.fromkeys(BOX, 0)])
def test_a_faulty_shutter_is_not_applied(edges):
    shown = rendered(ShutterShape="RECTANGULAR", **edges)
    assert (shown.view(), shown.notes) == (rendered().view(), ("shutter_ignored",))


def test_a_name_that_reads_only_as_stored_is_still_held(site):
    writing = lettered("SMITH JOHN 12345678", side=256)
    film(site.export / "a", writing, PatientOrientation=["F", "R"])
    assert site().held == 1


def test_a_film_that_was_stored_unturned_stays_one_case_with_its_labels(site, monkeypatch):
    mirrored = {"PatientOrientation": ["R", "F"]}
    path = film(site.export / "a", AccessionNumber="A", **mirrored)
    film(site.export / "masked", BurnedInAnnotation="YES", **mirrored)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(rendering, "turn_for", lambda dataset: None)
        site("Accession,Mass\nA,1\n")
    [waiting] = held.list_held(site.vault, "chest")
    masked = held.mask(site.vault, "chest", waiting.id, [Box(0, 0, 9, 9)]).view()
    for _ in range(2):
        summary = site()
        assert (summary.images, summary.added, summary.excluded) == (2, 0, [])
        assert summary.case_notes == {"turned": 1, "orientation_doubtful": 1}
        assert summary.findings["mass"].positive == 1
        assert {case.image for case in site.cohort.cases} == {load(path)[1].view(), masked}
    assert not site.vault.cohorts.has_image(load(path)[1].as_stored.digest)


def test_a_film_that_was_released_unturned_is_not_held_again(site, monkeypatch):
    path = film(site.export / "a", BurnedInAnnotation="YES", PatientOrientation=["R", "F"])
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(rendering, "turn_for", lambda dataset: None)
        site()
    held.release(site.vault, "chest", [each.id for each in held.list_held(site.vault, "chest")])
    assert site().held == 0
    assert site.cohort.cases[0].image == load(path, show_held=True)[1].view()
