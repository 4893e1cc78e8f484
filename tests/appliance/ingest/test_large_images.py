"""Large images are rendered in strips, and few are in hand at once. Memory is counted by NumPy."""

import io
import threading
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from overread.core import strips
from overread.core.cohort import ImageRef, Perturbation
from overread.ingest import parallel, scan
from overread.ingest.images import slices
from overread.ingest.images.edits import render_image
from overread.ingest.images.pictures import render_picture
from overread.ingest.images.render import render
from overread.ingest.synthetic import radiograph, write_cohort
from overread.services.audit.stand_ins import drawings
from overread.services.cohorts.ingest import ingest

SIDE = 600
RANDOM = np.random.default_rng(0)
GREYS = RANDOM.random((SIDE, SIDE))
COLOURS = RANDOM.integers(0, 256, (SIDE, SIDE, 4), dtype=np.uint8)


def film(**attributes):
    dataset = radiograph(GREYS)
    dataset.update(attributes)
    return dataset


def in_colour(photometric):
    dataset = film()
    dataset.set_pixel_data(COLOURS[..., :3].copy(), photometric, 8)
    return dataset


def png(pixels):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG", compress_level=0)
    return stream


def shown(dataset):
    return render(dataset).view()


def as_slice(dataset):
    return slices.read_values(dataset, 0).picture([(0, 4000)])


def noisy(image):
    return render_image(ImageRef("film", Perturbation("noise", amount=0.1)), lambda _: image)


WIDE = {"BitsAllocated": 32, "PixelData": (GREYS * 99).astype("u4").tobytes()}
WAYS = {
    "12 bits": (film, shown, 4),
    "padding": (lambda: film(PixelPaddingValue=0), shown, 4),
    "32 bits": (lambda: film(**WIDE), shown, 7),
    "RGB": (lambda: in_colour("RGB"), shown, 4),
    "YBR": (lambda: in_colour("YBR_FULL"), shown, 7),
    "a slice": (film, as_slice, 7),
    "a 16-bit PNG": (
        lambda: png((GREYS * 9999).astype("u2")),
        lambda s: render_picture(s).view(),
        2,
    ),
    "a PNG with alpha": (lambda: png(COLOURS), lambda s: render_picture(s).view(), 1),
    "noise": (lambda: Image.fromarray(COLOURS[..., 0].copy()), noisy, 2),
}


@pytest.mark.parametrize(("make", "work", "bytes_a_pixel"), WAYS.values(), ids=WAYS)
def test_strips_take_little_memory_and_change_no_pixel(monkeypatch, make, work, bytes_a_pixel):
    monkeypatch.setattr(strips, "STRIP_PIXELS", SIDE * SIDE)
    at_once, given = work(make()), make()
    monkeypatch.setattr(strips, "STRIP_PIXELS", 7 * SIDE)
    tracemalloc.start()
    try:
        in_strips, (_, peak) = work(given), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert in_strips == at_once
    assert peak < bytes_a_pixel * SIDE * SIDE


def test_jobs_in_hand_stay_within_the_bound_and_a_larger_one_goes_alone(monkeypatch):
    monkeypatch.setattr(parallel, "PIXELS_IN_FLIGHT", 10)
    monkeypatch.setattr(parallel.os, "sched_getaffinity", lambda _: range(8))
    sizes, in_hand = [3, 3, 3, 3, 50, 50, 4, 4, 4], []

    def handing_out():
        for place in range(len(sizes)):
            yield place
            in_hand.append(sizes[len(done) : place + 1])

    done = []
    for place in parallel.in_parallel(lambda job: job, handing_out(), sizes.__getitem__):
        done.append(place)
    assert done == list(range(9))
    assert in_hand == [[3], [3, 3], [3, 3, 3], [3, 3, 3], [50], [50], [4], [4, 4], [4, 4]]


@pytest.mark.parametrize("as_png", [False, True])
def test_an_ingest_renders_large_images_one_at_a_time(
    folders, vault, tmp_path, monkeypatch, as_png
):
    write_cohort(tmp_path, 0 if as_png else 4, side=64)
    for n in range(4 * as_png):
        (tmp_path / "dicom").mkdir(exist_ok=True)
        Image.fromarray(COLOURS[n : n + 64, :64, 0].copy()).save(tmp_path / f"dicom/{n}.png")
    monkeypatch.setattr(parallel, "PIXELS_IN_FLIGHT", 2 * 64 * 64 - 1)
    read, stored_before = scan.read, []

    def counting(source, frame):
        assert threading.current_thread() is not threading.main_thread()
        stored_before.append(vault.database.row("SELECT count(*) AS n FROM images")["n"])
        return read(source, frame)

    monkeypatch.setattr(scan, "read", counting)
    ingest(folders, vault, "large", [tmp_path / "dicom"])
    assert stored_before == [0, 1, 2, 3]


def test_the_drawing_that_stands_in_for_a_huge_film_takes_a_byte_a_pixel():
    small, huge = drawings([(64, 48), (4001, 4000)]).values()
    assert [(each.mode, each.size) for each in (small, huge)] == [
        ("RGB", (64, 48)),
        ("L", (4001, 4000)),
    ]
