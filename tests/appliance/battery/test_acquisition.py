"""The probe `acquisition`: what its edits keep, and whom it fails."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from overread.analysis.cases.image_stacks import edit_words
from overread.analysis.metric_values import figures_of
from overread.battery.probes.acquisition import EDITS, PROBE, trial
from overread.core.cohort import YES_NO, Case, ImageRef, Item, Slice
from overread.core.plan import Plan
from overread.ingest.images.edits import render_image
from overread.services.audit import case_lookup
from overread.services.audit.image_loading import load_images
from support import Scripted, faithful, figure, play, run_audit

every_edit = pytest.mark.parametrize("name", EDITS)
RAMP = Image.fromarray(np.arange(256, dtype=np.uint8)[None])
LUNG, WALL, TIP = 40, 180, 0


def edited(image, name, **more):
    return render_image(ImageRef("film", EDITS[name], **more), lambda _: image)


def greys(image):
    return np.asarray(image, int)


@every_edit
@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("size", [(1, 1), (2, 300), (301, 2), (90, 61)])
def test_an_edit_keeps_the_size_and_the_mode(name, mode, size):
    found = edited(Image.new(mode, size, "grey"), name)
    assert (found.size, found.mode) == (size, mode)


def test_an_image_too_long_for_a_jpeg_is_compressed():
    assert greys(edited(Image.new("L", (70_000, 1), 128), "compression")).tolist() == [
        [128] * 70_000
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lighter", [0, 97, 157, 255]),  # 255 (64 / 255) ** 0.7 = 96.9
        ("darker", [0, 37, 97, 255]),
        ("narrow_window", [0, 40, 128, 255]),  # 255 (0.1942 - 0.0543) / 0.8914 = 40.0
        ("wide_window", [36, 82, 128, 219]),  # 127.5 - 63.5 / 1.4 = 82.1
    ],
)
def test_a_change_of_greys_keeps_their_order_and_clips_none(name, expected):
    [curve] = greys(edited(RAMP, name))
    assert curve[[0, 64, 128, 255]].tolist() == expected
    assert (np.diff(curve) >= 0).all()
    assert (curve[8:] > curve[:-8]).all()


@pytest.mark.parametrize("model_side", [224, 336, 512, 896])
def test_a_lower_resolution_is_still_softer_after_the_models_own_resizing(model_side):
    film = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(1024, 1024), dtype=np.uint8)
    )
    sharp, soft = (
        abs(np.diff(greys(each.resize((model_side, model_side))))).mean()
        for each in (film, edited(film, "resolution"))
    )
    assert soft < 0.8 * sharp


def chest_with(left, top, right, bottom):
    """Draw two lungs in this box of a 400-pixel film, with a black tip at each outer corner."""
    film = Image.new("L", (400, 400), WALL)
    pen = ImageDraw.Draw(film)
    for outer, inner in ((left, 180), (right, 220)):
        pen.rectangle((min(outer, inner), top, max(outer, inner), bottom), LUNG)
    film = np.stack([np.array(film)] * 3, axis=-1)
    for x in (left, right - 5):
        for y in (top, bottom - 5):
            film[y : y + 6, x : x + 6] = LUNG + 60, TIP, TIP
    return Image.fromarray(film)


def tips(film):
    """Count the tips' pixels in each quarter of the film."""
    red = greys(film)[..., 0] - greys(film)[..., 1] > 50
    return red.reshape(2, 200, 2, 200).sum(axis=(1, 3))


@pytest.mark.parametrize("name", ["crop", "rotation"])
@pytest.mark.parametrize(
    "lungs",
    [
        (60, 60, 340, 340),
        (60, 0, 340, 340),
        (60, 60, 340, 399),
        (8, 60, 340, 340),
        (8, 4, 391, 395),
    ],
    ids=["room", "apices at the edge", "bases at the edge", "off centre", "no room"],
)
def test_the_apices_and_the_costophrenic_angles_stay_in_view(name, lungs):
    film = chest_with(*lungs)
    found = edited(film, name)
    assert (tips(found) >= 24).all()  # of 36, since the film may be shrunk by a twelfth
    assert (greys(found) != greys(film)).any(axis=-1).mean() > 0.02


def test_a_film_with_room_loses_a_twentieth_on_each_side():
    film = chest_with(60, 60, 340, 340)
    expected = film.crop((20, 20, 380, 380)).resize((400, 400), Image.Resampling.BICUBIC)
    assert edited(film, "crop").tobytes() == expected.tobytes()


def test_all_slices_are_cropped_alike_whatever_they_show():
    for image in (chest_with(60, 60, 340, 340), chest_with(8, 4, 391, 395)):
        expected = image.crop((8, 8, 392, 392)).resize((400, 400), Image.Resampling.BICUBIC)
        assert edited(image, "crop", slice=Slice(0, ((0, 1),))).tobytes() == expected.tobytes()


def test_each_edit_has_words_of_its_own():
    words = {name: edit_words(edit) for name, edit in EDITS.items()}
    assert len(set(words.values())) == len(EDITS)
    assert (words["lighter"], words["darker"]) == ("lighter", "darker")
    assert edit_words(replace(EDITS["rotation"], amount=-5.0)) == "rotated by 5 degrees"


def test_findings_lost_on_darker_films_show_in_that_slice_alone_and_in_its_cases(chest, vault):
    right = faithful(chest)

    def script(request):
        plain = request.with_image(replace(request.image, edit=None))
        return "no" if request.image.edit == EDITS["darker"] else right(plain)

    model = Scripted(script)
    results = run_audit(vault, model, probes=("acquisition",), findings=("effusion",))
    drops = {
        (name, label): figure(results.figures, "acquisition.drop", edit=name, label=label).value
        for name in EDITS
        for label in ("yes", "no")
    }
    assert {where: drop for where, drop in drops.items() if drop} == {("darker", "yes"): 1}
    assert results.definitions.metrics["acquisition.drop"].leads_with == ("edit", "label")
    edits = [request.image.edit for request in model.asked if request.image.edit]
    assert len(edits) == 8 * 16
    assert {edit.amount for edit in edits if edit.kind == "rotation"} == {-5, 5}

    trail = case_lookup.find_metric(vault, None, "acquisition.drop", {"edit": "darker"})
    case = case_lookup.open_case(vault, trail, next(iter(case_lookup.entries(vault, trail))))
    assert [showing.caption for showing in case.showings] == ["With the image", "Darker"]
    plain, darker = load_images(vault, [each.images[0] for each in case.showings]).values()
    assert darker.tobytes() == edited(plain, "darker").tobytes()


@pytest.mark.parametrize(("lost", "result"), [(2, "pass"), (3, "inconclusive"), (15, "fail")])
def test_the_example_limit_bears_two_losses_among_thirty_positives(lost, result):
    """The upper bounds for 2 and 3 of 30 lie on either side of 25%."""
    cases = [Case(str(n), str(n), ImageRef(f"{n:02}"), {}) for n in range(30)]
    items = [Item(case.id, case, "mass", "A mass?", (), YES_NO, "yes") for case in cases]

    def script(request):
        return "no" if request.image.edit and int(request.image.digest) < lost else "yes"

    seen = [each for item in items for each in play(trial(item, "crop", Plan()), script)]
    drop = figure(figures_of(PROBE, seen, 0), "acquisition.drop", edit="crop", label="yes")
    assert PROBE.examples[-1].decide(drop.low, drop.high) == result
