"""A request's several images in a case's detail, in a blind review and in the annex."""

import subprocess
from dataclasses import replace

import pytest
from PIL import Image

from overread.analysis.cases.image_stacks import AS_CURRENT, AS_PRIOR, NOT_SHOWN, sent_stacks
from overread.core.cohort import ImageRef
from overread.core.errors import OverreadError
from overread.core.messages import Turn
from overread.services.audit import case_lookup
from overread.services.audit.image_loading import load_image
from overread.services.reports import annex
from overread.services.review import grading, offline, sampling
from shown_studies import SYSTEM, audit_films, audit_volumes


def first_case(vault, metric):
    found = case_lookup.find_metric(vault, None, metric, {})
    return found, case_lookup.open_case(vault, found, case_lookup.entries(vault, found)[0])


def annex_text(vault, path):
    made = annex.write_annex(vault, None, path)
    command = ["pdftotext", "-upw", made.passphrase, path, "-"]
    return " ".join(subprocess.check_output(command, text=True).split())


def test_films_are_shown_as_they_were_sent_and_named_for_what_they_are(folders, vault, tmp_path):
    audit_films(folders, vault)
    found, detail = first_case(vault, "factuality.accuracy")
    [showing] = detail.showings
    case = showing.case
    digests = [case.image.digest, case.films[0].digest, case.prior.film.digest]
    assert [image.digest for image in showing.images] == digests
    captions = ["[2] Current lateral (LL)", "[3] Prior frontal (PA), 2 months before"]
    assert [stack.caption for stack in showing.stacks[1:]] == captions
    system, prompt = showing.steps[0].messages
    opening = "Frontal view: [image 1] Lateral view: [image 2] Prior study: [image 3] Indication: "
    assert system == ("system", SYSTEM)
    assert prompt.text.startswith(f"{opening}Fever\n")

    case_lookup.write_images(vault, found, detail, tmp_path / "case.png")
    assert Image.open(tmp_path / "case.png").width >= 3 * 24
    text = annex_text(vault, tmp_path / "annex.pdf")
    assert [part for part in (SYSTEM, opening, captions[0]) if part not in text] == []

    swapped = Turn("user", ImageRef(digests[2]), "Prior study:", ImageRef(digests[0]))
    notes = [stack.notes[-1] for stack in sent_stacks([swapped], case, "Prior study:")]
    assert notes == [AS_CURRENT, AS_PRIOR]


def test_a_volume_is_its_sent_slices_and_its_size_is_bounded(folders, vault, tmp_path, monkeypatch):
    audit_volumes(folders, vault)
    sampling.ensure_drawn(vault, None, ())
    item = grading.next_item(vault, None)
    [sent], [stored] = item.stacks, item.study
    # Slices 0, 2, 4, 6 and 8 hold 20 n HU, and red's window is from 0 to 255.
    reds = [load_image(vault, ref).getpixel((0, 0))[0] for ref in sent.images]
    assert reds == [0, 40, 80, 120, 160]
    assert sent.position(1) == "slice 2 of 5 (3 of 9 in the series)"
    assert [NOT_SHOWN in stored.position(n) for n in range(3)] == [False, True, False]
    assert "secret-model" not in str([item.shown, sent.caption, stored.caption])
    assert "Axial CT, 5 of 9 slices" in annex_text(vault, tmp_path / "annex.pdf")

    monkeypatch.setattr(annex, "MOST_SLICES", 4)
    with pytest.raises(OverreadError, match="an annex takes 4"):
        annex.write_annex(vault, None, tmp_path / "large.pdf")
    monkeypatch.setattr(offline, "MOST_MEGABYTES", 0.001)
    with pytest.raises(OverreadError, match="over a page's limit"):
        offline.export(vault, None, tmp_path / "large.html")
    assert list(tmp_path.glob("large*")) == []
    monkeypatch.setattr(offline, "MOST_MEGABYTES", 0.008)  # one volume's five slices, but not ten
    page = offline.export(vault, None, tmp_path / "part.html")
    assert (page.replies, page.left_out) == (1, 1)


def test_marks_count_code_points_and_may_overlap_or_overrun():
    item = grading.ReviewItem(1, "label", "?", (("Report", "🫁 Clear.\r\nNo effusion. End"),), {})
    assert replace(item, marks=((13, 22), (10, 16), (23, 99))).passages == [
        ("🫁 Clear.\n", False),
        ("No effusion.", True),
        (" ", False),
        ("End", True),
    ]
