from dataclasses import replace

import numpy as np
import pytest

from overread.core.exchange import Generate, NextToken, Request, Turn
from overread_models import parity
from overread_models.graphs.ort import OrtGraph
from overread_models.loading import from_artifact
from overread_models.source.checkpoint import load_checkpoint
from overread_models.weights import Weights

IMAGES = parity.images()
WIDE, TALL = IMAGES
YES_NO = NextToken(("yes", "no"))


def ask(text, want=YES_NO, image=WIDE):
    return Request((Turn("user", text),), image, want)


@pytest.fixture
def model(tiny_artifact):
    return from_artifact(tiny_artifact).load()


@pytest.fixture(scope="module")
def source(tiny_weights):
    return load_checkpoint(Weights(tiny_weights), "fp32")


def test_an_image_is_encoded_once_and_shared_tokens_are_computed_once(model, source):
    texts = [f"Answer the question with yes or no. Is it {n}?" for n in range(20)]
    model.answer([ask(text) for text in texts], IMAGES)

    prefixes = set()
    for text in texts:
        content = [{"type": "image"}, {"type": "text", "text": text}]
        prompt = source.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        [ids] = source.processor(
            text=prompt, images=[IMAGES[WIDE]], add_special_tokens=False
        ).input_ids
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


def test_work_past_the_longest_cache_is_split_and_never_cut(model, tiny_artifact, monkeypatch):
    requests = [
        ask(f"Describe part {n}.", want) for n in range(9) for want in (Generate(9), YES_NO)
    ]
    exam = parity.Exam(list(map(parity.Expected, requests, model.answer(requests, IMAGES))), IMAGES)
    shapes, run = [], OrtGraph.run

    def watched(graph, feeds):
        shapes.append(feeds["mask"].shape[2:] if "mask" in feeds else (0, 0))
        return run(graph, feeds)

    monkeypatch.setattr(OrtGraph, "run", watched)
    cramped = replace(tiny_artifact, recipe=replace(tiny_artifact.recipe, context=90, pack=16))
    assert exam.sit(from_artifact(cramped).load(), parity.EXACT).passed
    assert (np.max(shapes, axis=0) <= (16, 90)).all()


def test_logits_that_are_not_finite_fail_their_own_request_only(model, source, monkeypatch):
    run, tilde = OrtGraph.run, source.processor.tokenizer.convert_tokens_to_ids("~")

    def overflowing(graph, feeds):
        outputs = run(graph, feeds)
        if "tokens" in feeds:
            outputs["embeds"][feeds["tokens"] == tilde] = np.inf
        return outputs

    monkeypatch.setattr(OrtGraph, "run", overflowing)
    sound, spoilt = model.answer([ask("Is it?"), ask("Is it~?")], IMAGES)
    assert (sound.failed, spoilt.failed) == (False, True)
    assert "not finite" in spoilt.text
