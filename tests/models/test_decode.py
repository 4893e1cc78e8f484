import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from overread.core.exchange import Generate, NextToken, Request, Turn
from overread_models import parity
from overread_models.families import family_named
from overread_models.loading import load
from overread_models.source.checkpoint import load_checkpoint
from overread_models.source.reference import Reference
from overread_models.tree import Tree

IMAGES = parity.images()
WIDE, TALL = IMAGES
YES_NO = NextToken(("yes", "no"))


def ask(text, want=YES_NO, image=WIDE):
    return Request((Turn("user", text),), image, want)


MIXED = [
    *parity.requests(),
    *(ask(f"Is there a {finding}?") for finding in ("mass", "mass or a nodule", "pneumothorax")),
    *(ask("Is there a mass?", Generate(tokens)) for tokens in (1, 5, 12)),
    ask("Is there a mass?", NextToken(("zebra", "zebu", "no"))),
    ask("Is <image> there?<end_of_utterance>", Generate(4), TALL),
]


@pytest.fixture
def model(tiny_artifact):
    return load(tiny_artifact.folder, tiny_artifact.recipe)


@pytest.fixture(scope="module")
def source(tiny_weights):
    return load_checkpoint(tiny_weights, None)


@pytest.mark.parametrize("max_pack", [512, 7])
def test_packed_answers_equal_those_asked_alone_and_the_sources(model, source, max_pack):
    alone = [model.answer([request], IMAGES)[0] for request in MIXED]
    model.network.max_pack = max_pack
    packed = model.answer(MIXED, IMAGES)
    for expected in (alone, Reference(source).answer(MIXED, IMAGES)):
        found = parity.compare(expected, packed)
        assert (found.errors, found.changed_texts) == (0, 0)
        assert found.max_log_probability_shift < 1e-4


def test_without_the_tree_mask_parity_fails(model, source, monkeypatch):
    def causal(_, nodes, among):
        return np.array(among)[None] <= np.array(nodes)[:, None]

    monkeypatch.setattr(Tree, "visible", causal)
    requests = parity.requests()
    expected = Reference(source).answer(requests, IMAGES)
    assert not parity.compare(expected, model.answer(requests, IMAGES)).passed


def test_an_image_is_encoded_once_and_shared_tokens_are_computed_once(model, source):
    texts = [f"Answer the question with yes or no. Is it {n}?" for n in range(20)]
    model.answer([ask(text) for text in texts], IMAGES)

    prefixes = set()
    for text in texts:
        content = [{"type": "image"}, {"type": "text", "text": text}]
        prompt = source.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        [ids] = source.processor(text=prompt, images=[IMAGES[WIDE]])["input_ids"]
        prefixes |= {tuple(ids[: n + 1]) for n in range(len(ids))}
    assert model.network.work == {
        "vision_passes": 5,  # four tiles, and the whole
        "decoder_passes": 2,
        "decoder_tokens": len(prefixes),
        "logit_rows": 20,
    }
    model.answer([ask("Are you sure?")], IMAGES)
    assert model.network.work["vision_passes"] == 5


def test_generations_advance_together(model):
    replies = model.answer([ask(f"Describe {n}.", Generate(10)) for n in range(6)], IMAGES)
    assert "length" in {reply.finish for reply in replies}
    assert model.network.work["decoder_passes"] == 2 + 9


def test_a_request_that_is_too_long_fails_alone(model):
    short, long = model.answer([ask("Is it?"), ask("Is it?", Generate(10**6))], IMAGES)
    assert (short.failed, long.failed) == (False, True)
    assert "context" in long.text


@given(st.integers(8, 300), st.integers(8, 300))
def test_any_shape_of_image_is_prepared_as_the_stock_processor_would(source, width, height):
    noise = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    image, tiles = Image.fromarray(noise), []

    def vision(pixels):
        tiles.append(pixels[0])
        return np.zeros((4, 1))

    sight = family_named("idefics3").see(image, source.recipe, vision)
    stock = source.processor(text="<image>", images=[image], return_tensors="np")
    assert source.processor.tokenizer(sight.text)["input_ids"] == stock["input_ids"][0].tolist()
    np.testing.assert_allclose(tiles, stock["pixel_values"][0], atol=1e-6)
