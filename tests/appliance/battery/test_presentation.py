"""What a model is sent of a study, under a profile."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from overread.battery.answers.closed import closed_question, lettered, likeliest
from overread.battery.answers.free_text import draft_request, open_request
from overread.battery.presentation import evenly_spaced, present
from overread.core.cohort import YES_NO, Case, Framing, ImageRef, Item, Perturbation, Slice
from overread.core.messages import Generate, Request, Turn
from overread.core.plan import Plan
from overread.core.profile_format import parse_profile
from overread.core.stored_requests import key_of, parse_request, request_as_json
from overread.core.study import Film, Prior, Volume
from overread.core.windowing import windowed
from overread.ingest.images.edits import render_image

PA, LL, OLD, OBLIQUE = map(ImageRef, ("pa", "ll", "old", "oblique"))
FILMS = Case(
    *("c", "p", PA, {"view": "PA"}, "DX"),
    films=(Film("ll", "LL"), Film("oblique", "OBLIQUE")),
    prior=Prior(Film("old", "AP"), "2020-01-01"),
    indication="Cough",
)
CT = Case("c", "p", ImageRef("middle"), {}, "CT", volume=Volume("v", 10, (0.0, 80.0), True))
ASK = "Answer the question with yes or no.\nAny mass?"


def item(case):
    return Item("i", case, "mass", "Any mass?", (), YES_NO, "yes")


def plan(**settings):
    return Plan(profile=parse_profile(settings))


def parts(case, **settings):
    return closed_question(item(case), plan(**settings)).turns[-1].parts


def test_with_no_profile_or_an_empty_one_a_request_is_as_released():
    released = Request((Turn("user", PA, ASK),), Generate(64))
    assert closed_question(item(FILMS), Plan()) == closed_question(item(FILMS), plan()) == released


def test_the_parts_come_in_the_order_of_show():
    assert parts(FILMS, show=["indication", "prior", "frontal", "lateral", "other"]) == (
        *("Indication: Cough\nPrior study:", OLD, "Frontal view:", PA, "Lateral view:", LL),
        *("Another view:", OBLIQUE, ASK),
    )
    assert parts(FILMS, show=["prior", "frontal"], labels={"prior": "", "frontal": ""}) == (
        *(OLD, PA, ASK),
    )


def test_a_study_is_run_without_what_it_lacks():
    bare = replace(FILMS, films=(), prior=None, indication="")
    show = ["frontal", "lateral", "other", "prior", "indication"]
    assert parts(bare, show=show) == (PA, ASK)
    assert present(bare, plan(show=show).profile).lacking == ("lateral", "prior", "indication")


@pytest.mark.parametrize(
    ("case", "show"),
    [
        (replace(FILMS, groups={"view": "LL"}, films=()), "frontal"),
        (FILMS, "volume"),
        (CT, "frontal"),
    ],
)
def test_a_study_with_none_of_the_asked_images_is_never_asked_blind(case, show):
    assert parts(case, show=[show]) == (case.image, ASK)
    assert present(case, plan(show=[show]).profile).lacking == (show,)


def test_a_lateral_that_is_the_main_image_is_not_sent_as_the_frontal():
    case = replace(FILMS, image=LL, groups={"view": "LL"}, films=(Film("pa", "PA"),))
    assert parts(case, show=["frontal"]) == (PA, ASK)


def test_templates_replace_the_instruction_and_other_braces_stay():
    worded = plan(
        system_prompt="Be brief.",
        question_template='{question} Reply as {"answer": "yes or no"}',
        open_template="Q: {question}",
        draft_prompt="Report.",
        draft_tokens=300,
    )
    request = closed_question(item(FILMS), worded, before="Hurry.")
    assert request.turns == (
        Turn("system", "Be brief."),
        Turn("user", PA, 'Hurry.\nAny mass? Reply as {"answer": "yes or no"}'),
    )
    with_letters = closed_question(lettered(item(FILMS), ("Mild", "Severe"), "Mild"), worded)
    assert with_letters.prompt.startswith("Answer the question with the letter")
    assert open_request("Describe {it}.", FILMS, worded).prompt == "Q: Describe {it}."
    draft = draft_request(FILMS, worded)
    assert (draft.prompt, draft.want) == ("Report.", Generate(300))


def test_reasoning_adds_its_budget_only_while_it_is_on():
    on, off = (plan(reasoning=each, reasoning_tokens=500) for each in ("on", "off"))
    asked = [closed_question(item(FILMS), each) for each in (on, off, plan())]
    assert [(r.want.max_tokens, r.reasoning) for r in asked] == [
        (564, True),
        (64, False),
        (64, None),
    ]
    assert len({key_of("m", replace(r, want=likeliest(item(FILMS)))) for r in asked}) == 3


def test_a_volume_follows_its_recipe():
    recipe = {"slices": 3, "windows": [[-160, 240]], "instruction": "A CT.", "label": "S {number}"}
    first, middle, last = (ImageRef("v", slice=Slice(n, ((-160, 240),))) for n in (0, 5, 9))
    sent = parts(CT, show=["volume"], volume=recipe)
    assert sent == ("A CT.", first, "S 1", middle, "S 2", last, f"S 3\n{ASK}")
    assert parts(CT, show=["volume"], volume={**recipe, "reverse": True})[1:3] == (last, "S 1")
    mr = replace(CT, volume=Volume("v", 1, (3.0, 900.0), False))
    assert parts(mr, show=["volume"], volume=recipe)[1].slice == Slice(0, ((3, 900),))


@pytest.mark.parametrize(("count", "most"), [(300, 85), (86, 85), (85, 85), (28, 85), (7, 2)])
def test_slices_are_evenly_spaced(count, most):
    ideal = np.linspace(0, count - 1, min(count, most))
    places = evenly_spaced(count, most)
    assert len(set(places)) == len(ideal)
    assert np.abs(np.array(places) - ideal).max() <= 0.5 + 1e-9


def test_windows_become_red_green_and_blue():
    values = np.array([[-2000, 0, 20, 3000]], np.int16)
    image = windowed(values, [(-1024, 1024), (-135, 215), (0, 80)])
    assert np.asarray(image).tolist() == [[[0, 0, 0], [128, 98, 0], [130, 113, 64], [255] * 3]]


def test_an_image_is_edited_then_padded_then_shrunk():
    film = Image.fromarray(np.array([[10, 20, 30, 40]] * 2, np.uint8))
    mirrored = ImageRef("f", Perturbation("mirror"), framing=Framing(pad_to_square=True))
    rows = np.asarray(render_image(mirrored, lambda _: film)).tolist()
    assert rows == [[0] * 4, [40, 30, 20, 10], [40, 30, 20, 10], [0] * 4]
    large = Image.new("L", (3000, 2500))
    sizes = [
        render_image(ImageRef("f", framing=framing), lambda _: large).size
        for framing in (Framing(True, 802816), Framing(False, 300_000), Framing(False, 10**7))
    ]
    assert sizes == [(896, 896), (600, 500), (3000, 2500)]


def test_each_slice_gets_its_own_noise():
    shown = present(CT, plan(show=["volume"]).profile).edited(Perturbation("noise", 0.1, 7))
    assert [image.edit.seed for image in shown.images] == list(range(7, 17))


def test_a_stored_request_is_read_back_whole():
    deployed = plan(show=["volume"], system_prompt="Hi.", reasoning="off", max_pixels=4096)
    request = closed_question(item(CT), deployed)
    assert parse_request(request_as_json(request)) == request
