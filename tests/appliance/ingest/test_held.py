"""Images that may show identifiers reach no model until someone has decided."""

from importlib import metadata
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from exports import film, lettered, reasons
from overread.core.errors import ModelError, OverreadError
from overread.ingest.burned_in import ocr
from overread.ingest.burned_in.identifiers import suspect_text
from overread.ingest.burned_in.lettering import Box, lines_of
from overread.services.cohorts import held
from support import DATA

NAME = "QUARRELSOME, INA  0048211937"
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "BurnedInAnnotation": None}


def image_of(density):
    return Image.fromarray(np.uint8(density * 255))


@pytest.mark.parametrize(
    ("attributes", "hold"),
    [
        ({"BurnedInAnnotation": "YES"}, ["declared"]),
        ({"BurnedInAnnotation": None, "Modality": "US"}, ["ultrasound"]),
        ({"BurnedInAnnotation": "NO", "Modality": "US"}, []),
        ({**CAPTURE, "ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, ["screen_capture"]),
        ({**CAPTURE, "ConversionType": "SD"}, ["screen_capture"]),
        ({**CAPTURE, "ConversionType": "WSD"}, []),
    ],
)
def test_the_header_can_hold_an_image(site, attributes, hold):
    film(site.export / "a", **attributes)
    assert site().images == 1 - len(hold)
    assert [line.hold for line in held.list_held(site.vault, "chest")] == hold


@pytest.mark.slow
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"size": 10},
        {"side": 2048, "size": 48},
        {"at": (150, 470), "ink": 0},
        {"at": (4, 496), "size": 12},
    ],
)
def test_a_name_and_a_number_are_found(how):
    assert suspect_text(image_of(lettered(NAME, **how)))


@pytest.mark.parametrize(
    "text",
    [
        "EXAMPLE, ANNA\n904177335",
        "JANE ROE",
        "4821193",
        "PORTABLE 03/04/1950",
        "4 MAR 1950",
        "ROE^JO",
    ],
)
def test_a_short_name_number_or_date_is_read(text):
    assert suspect_text(image_of(lettered(text, size=18)))


def test_much_writing_that_cannot_be_read_is_suspect(monkeypatch):
    monkeypatch.setattr(ocr, "read", lambda *_: None)
    assert suspect_text(image_of(lettered(NAME)))
    assert not suspect_text(image_of(lettered("PORTABLE")))


def test_two_builds_of_onnx_runtime_stop_the_reading_rather_than_weaken_it(monkeypatch):
    ocr._recogniser.cache_clear()
    monkeypatch.setattr(
        metadata, "distributions", lambda name: [SimpleNamespace(name=name, version=1)]
    )
    with pytest.raises(ModelError, match="both installed"):
        suspect_text(image_of(lettered(NAME)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "marker",
    [
        "",
        "L",
        "PORTABLE",
        "R  AP PORTABLE",
        "PORTABLE\nSEMI-ERECT",
        "PORTABLE SEMI-UPRIGHT",
        "AP SUPINE JMK 18:30",
        "POST LINE PLACEMENT\n110 kVp 2.5 mAs",
    ],
)
@pytest.mark.parametrize("size", [12, 28])
def test_markers_are_no_identifiers(marker, size):
    assert not suspect_text(image_of(lettered(marker, size=size)))


@pytest.mark.parametrize("spread", [10, 40, 80])
def test_noise_is_no_writing(spread):
    noise = np.random.default_rng(0).normal(128, spread, (768, 768))
    assert not suspect_text(Image.fromarray(np.uint8(noise.clip(0, 255))))


@pytest.fixture
def waiting(site):
    """The id of a labelled film with a name on it that its header denies."""
    film(site.export / "a", lettered(NAME), AccessionNumber="A")
    summary = site("Accession,Mass\nA,1\n")
    assert (reasons(summary), summary.held, site.cohort.items) == ({"a": "burned_in"}, 1, ())
    [line] = held.list_held(site.vault, "chest")
    return line.id


def pictures(site):
    return len(list(site.vault.database.rows("SELECT digest FROM images")))


def test_a_released_image_is_a_case_with_its_labels(site, waiting):
    assert site.vault.exclusions.counts("chest") == {"burned_in": 1}
    held.release(site.vault, "chest", [waiting])
    assert [item.gold for item in site.cohort.items] == ["yes"]
    assert (site().excluded, site.vault.exclusions.counts("chest")) == ([], {})


def test_a_mask_erases_the_writing_for_good(site, waiting):
    before, boxes = held.view_image(site.vault, "chest", waiting)
    with pytest.raises(OverreadError, match="inside the image"):
        held.mask(site.vault, "chest", waiting, [Box(600, 0, 700, 20)])
    held.mask(site.vault, "chest", waiting, boxes)
    assert (site().added, pictures(site)) == (0, 1)
    [item] = site.cohort.items
    after = np.asarray(site.vault.cohorts.image(item.image))
    assert (item.gold, lines_of(Image.fromarray(after))) == ("yes", [])
    assert not after[lettered(NAME) != lettered("")].any()
    assert np.array_equal(after[60:], np.asarray(before)[60:])


def test_a_discarded_image_stays_out_and_another_cohort_keeps_its_own(site, waiting):
    site(cohort="other")
    held.discard(site.vault, "chest", [waiting])
    assert pictures(site) == 1
    held.discard(site.vault, "other", [held.list_held(site.vault, "other")[0].id])
    summary = site()
    assert (summary.images, summary.held, pictures(site)) == (0, 0, 0)
    with pytest.raises(OverreadError, match="not the id"):
        held.release(site.vault, "chest", [waiting])


@pytest.mark.slow
def test_the_commands(overread, site):
    site(paths=[DATA / "dicom-cases/files/burned_in_declared"])
    cohort = ("--cohort", "chest")
    [line] = overread.json("held", "list", *cohort)["held"]
    shown = overread("held", "show", line["id"], *cohort, "--out", "look.png")
    assert "--box" in shown.stdout
    overread("held", "mask", line["id"], *cohort, "--box", "8,11,180,42")
    assert overread.json("held", "release", "--all", *cohort) == {"released": []}
    image = site.vault.cohorts.image(site.cohort.cases[0].image)
    assert Image.open(overread.scratch / "look.png").crop((8, 11, 180, 42)).getbbox()
    assert image.crop((8, 11, 180, 42)).getbbox() is None
    assert {"image.view", "image.mask"} <= {entry.action for entry in site.vault.log.entries()}
