"""A plan's requests are held to a local model's context and template before there is a run."""

from dataclasses import replace

import pytest

from overread.battery.presentation import present
from overread.battery.probe import Setup
from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Generate, ModelHandle, Request, Turn
from overread.core.plan import Plan
from overread.core.profile import Profile
from overread.core.study import Film, Prior
from overread.services.audit.request_limits import check_requests
from overread.services.audit.stand_ins import drawings, with_stand_ins
from overread_models import parity
from overread_models.artifact import open_artifact
from overread_models.loading import from_artifact
from overread_models.prompt_size import RequestShape
from support import audit_as_ordered

IMAGES = parity.images()
WIDE, TALL = IMAGES
SIZES = (IMAGES[WIDE].size, IMAGES[TALL].size)
TURNS = (Turn("system", "Be brief."), Turn("user", "Before:", WIDE, "Now:", TALL, "Changed?"))
WITH_PRIOR = Profile(show=("prior", "frontal", "indication"))

_PARTS = "{% for p in turn.content %}{{ p.text or '<image>' }}{% endfor %}"
_IMAGES_FIRST = (
    "{% for p in turn.content if not p.text %}<image>{% endfor %}"
    "{% for p in turn.content %}{{ p.text }}{% endfor %}"
)
_SWITCH = "{{ 'Answer:' if enable_thinking is false }}"


def template(parts=_PARTS, only="true", switch=_SWITCH):
    turn = "{{ turn.role }}:" + parts
    return f"{{% for turn in messages if {only} %}}{turn}{{% endfor %}}{switch}"


def loaded(artifact, **settings):
    config = replace(artifact.runtime_config, **settings)
    return from_artifact(replace(artifact, runtime_config=config)).load()


@pytest.mark.parametrize("want", [Generate(7), parity.requests()[0].want])
def test_the_count_is_the_context_that_the_request_needs(tiny_artifact, want):
    request = Request(TURNS, want)
    shapes = [RequestShape(request.with_image(WIDE), SIZES[:1]), RequestShape(request, SIZES)]
    found = (model := loaded(tiny_artifact)).measure(shapes)
    assert (found.images, model.network.work) == (2, {})
    needed = found.prompt_tokens + found.reply_tokens
    for context in (needed, needed - 1):
        [reply] = loaded(tiny_artifact, context=context).answer([request], IMAGES)
        assert reply.failed == (context < needed)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (template(), []),
        (template(switch=""), ["ignores `enable_thinking`"]),
        (template(only="turn.role != 'system'"), ["no system role"]),
        (template(_IMAGES_FIRST), ["moves images"]),
    ],
)
def test_what_a_template_ignores_is_a_caution(tiny_artifact, source, said):
    request = Request(TURNS, Generate(1), reasoning=False)
    model = loaded(tiny_artifact, template=source)
    cautions = model.measure([RequestShape(request, SIZES)]).cautions
    assert all(words in caution for words, caution in zip(said, cautions, strict=True))
    assert "Be brief." in model.chat.template.render(TURNS, False, has_image=True)


def test_the_reasoning_switch_reaches_the_template(tiny_artifact):
    model = loaded(tiny_artifact, template=template())
    asked = [Request(TURNS, parity.requests()[0].want, reasoning=r) for r in (None, True, False)]
    default, on, off = model.answer(asked, IMAGES)
    assert default == on != off


def test_a_template_that_drops_an_image_is_refused(tiny_artifact):
    model = loaded(tiny_artifact, template=template(_PARTS.replace("content", "content[:2]")))
    cause, _ = model.measure([RequestShape(Request(TURNS, Generate(1)), SIZES)]).refusal
    assert "leaves out" in cause


@pytest.fixture
def with_priors(chest):
    """Only the last case has a prior, and an indication."""
    prior = Prior(Film(chest.cases[0].image.digest), "2020-01-01")
    last = replace(chest.cases[-1], prior=prior, indication="Okapi bite")
    items = tuple(replace(i, case=last) if i.case.id == last.id else i for i in chest.items)
    cohort = replace(chest, cases=(*chest.cases[:-1], last), items=items)
    return Setup(cohort, Plan(probes=("factuality",), profile=WITH_PRIOR))


def handle(artifact, record=None, **settings):
    info = from_artifact(artifact).info.replace(parity=record or artifact.parity)
    return ModelHandle(info, lambda: loaded(artifact, **settings))


def test_the_one_case_that_overflows_is_found(vault, with_priors, tiny_artifact):
    assert check_requests(vault, with_priors, handle(tiny_artifact)).cautions == []
    with pytest.raises(ModelError, match="with 2 images") as raised:
        check_requests(vault, with_priors, handle(tiny_artifact, context=50))
    assert "fewer parts" in raised.value.remedy


def test_earlier_replies_count_at_their_full_length(vault, chest, tiny_artifact):
    plan = Plan(probes=("uncertainty",), closed_tokens=5000)
    with pytest.raises(ModelError, match="replies up to 10,000 more"):
        check_requests(vault, Setup(chest, plan), handle(tiny_artifact))


def test_a_released_conversion_runs_one_image_and_no_more(vault, with_priors, tiny_artifact):
    released = handle(tiny_artifact, tiny_artifact.parity.replace(requests=15))
    swap = replace(with_priors, plan=Plan(probes=("swap",)))
    assert check_requests(vault, swap, released).cautions == []
    with pytest.raises(ModelError, match="covered only one"):
        check_requests(vault, with_priors, released)


@pytest.mark.parametrize("workers", [None, 1])
def test_an_overflow_costs_no_run(chest, vault, folders, tiny, workers):
    context = open_artifact(tiny).runtime_config.context
    settings = {"limit": 1, "closed_tokens": context}
    with pytest.raises(ModelError, match=f"context of {context:,} tokens"):
        audit_as_ordered(folders, vault, model="tiny", workers=workers, settings=settings)
    assert vault.runs.all() == []


def test_stand_ins_leave_nothing_of_the_patient(with_priors):
    request = present(with_priors.cohort.cases[-1], WITH_PRIOR).request("Is it?", Generate(1))
    masked = with_stand_ins(request, images := drawings(SIZES), with_priors)
    assert ("Okapi" in request.prompt, "Okapi" in masked.prompt) == (True, False)
    assert (len(masked.prompt), masked.images) == (len(request.prompt), list(images))
    assert {image.stored for image in images} == {ImageRef("")}
