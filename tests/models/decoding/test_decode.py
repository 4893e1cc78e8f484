import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Generate, NextToken, Request, Turn
from overread_models import parity
from overread_models.artifact import open_artifact
from overread_models.backends.ort import OrtGraph
from overread_models.decoding import image_cache
from overread_models.decoding.tree import Tree
from overread_models.export.checkpoint import load_checkpoint
from overread_models.export.reference import record_parity_suite
from overread_models.loading import from_artifact
from overread_models.parity import EXACT
from overread_models.weights import Weights

IMAGES = parity.images()
WIDE, TALL = IMAGES
YES_NO = NextToken(("yes", "no"))


def ask(text, want=YES_NO, image=WIDE):
    return Request((Turn("user", text),), want).with_image(image)


@pytest.fixture
def model(tiny_artifact):
    model = from_artifact(tiny_artifact).load()
    model.pack = model.config.pack  # as on a GPU
    return model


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
        "decoder_passes": 1,
        "decoder_tokens": len(prefixes),
        "logit_rows": 20,
    }
    model.answer([ask("Are you sure?")], IMAGES)
    assert model.network.work["vision_passes"] == 5


def test_a_later_turn_continues_from_the_images_shared_prefix(model):
    later = [ask("Are you sure?"), ask("Are you certain?", Generate(1))]
    expected = model.answer(later, IMAGES)
    afresh = model.network.work["decoder_tokens"]
    model.forget()
    first = [ask("Answer this: is it?"), ask("Answer this: is it not?")]
    model.answer([*first, ask("Is it?", image=TALL)], IMAGES)
    model.network.work.clear()
    assert (
        parity.ParitySuite(list(map(parity.Expected, later, expected)), IMAGES)
        .run(model, EXACT)
        .passed
    )
    image = 5 * model.config.preprocessing["tile_tokens"]
    assert model.network.work["decoder_tokens"] < afresh - image


def test_an_image_is_known_by_its_pixels_and_only_so_many_are_kept(model, monkeypatch):
    def passes(view, pixels):
        model.network.work.clear()
        model.answer([ask("Is it?", image=view)], {view: IMAGES[pixels]})
        return model.network.work["vision_passes"]

    assert [passes(WIDE, WIDE), passes(WIDE, TALL), passes(TALL, WIDE)] == [5, 5, 0]
    monkeypatch.setattr(image_cache, "MAX_BYTES", 0)
    monkeypatch.setattr(image_cache, "SETS_KEPT", 1)
    assert [passes(WIDE, WIDE), passes(TALL, TALL)] == [0, 5]


def test_generations_advance_together(model):
    asked = [
        ask(f"Describe {n}.", Generate(10), view) for n in range(3) for view in (*IMAGES, None)
    ]
    assert "length" in {reply.finish for reply in model.answer(asked, IMAGES)}
    assert model.network.work["decoder_passes"] <= 3 + 9  # one for each image's prompts


@pytest.fixture(scope="module")
def long_replies(source):
    asked = [
        ask(f"Describe {n}.", Generate(length), view)
        for n, length in enumerate((70, 40, 17, 2))
        for view in (*IMAGES, None)
    ]
    return record_parity_suite(source, requests=asked)


def test_a_reply_that_was_written_before_takes_fewer_passes(model, long_replies):
    passes = []
    for _ in range(3):
        model.network.work.clear()
        assert long_replies.run(model, EXACT).passed
        passes.append(model.network.work["decoder_passes"])
    assert passes[-1] < passes[0] / 2


def test_no_guess_changes_a_reply(model, long_replies, monkeypatch):
    """Each guess begins as the model has written, and then goes wrong, or stops, or is an image."""
    long_replies.run(model, EXACT)
    random, guess = np.random.default_rng(0), model.speculator.propose
    odd = [*model.config.stop_tokens, model.config.image_token, 40, 41]

    def wild(written, most, replies):
        return [*guess(written, most, 0)[: random.integers(4)], *random.choice(odd, 3)][:most]

    monkeypatch.setattr(model.speculator, "propose", wild)
    assert long_replies.run(model, EXACT).passed


@pytest.mark.parametrize("stored", [1, 2])
def test_models_of_earlier_formats_answer_as_before(stored, tmp_path):
    """The released model's own suite was recorded from transformers."""
    released = Path(__file__).parents[2] / "data/release-1/models/tiny"
    artifact = open_artifact(shutil.copytree(released, tmp_path / "tiny"))
    if stored == 1:
        files = {name: digest for name, digest in artifact.files.items() if "join" not in name}
        artifact = replace(artifact, files=files)
        with pytest.raises(ModelError, match="format 1"):
            from_artifact(artifact, "cuda")
    model, suite = from_artifact(artifact).load(), parity.read_parity_suite(artifact.folder)
    assert suite.run(model, EXACT).passed
    views = (*suite.images, None)
    asked = [ask(f"Describe {n}.", Generate(3 + 7 * n), views[n % 3]) for n in range(14)]
    alone = [model.answer([request], suite.images)[0] for request in asked]
    model.forget()
    model.network.work.clear()
    assert model.answer(asked, suite.images) == alone
    assert model.network.work["generation_passes"] < 3 + 7 * 13


def test_a_request_that_is_too_long_fails_alone(model):
    short, long = model.answer([ask("Is it?"), ask("Is it?", Generate(10**6))], IMAGES)
    assert (short.failed, long.failed) == (False, True)
    assert "context" in long.text


def test_work_past_the_longest_cache_is_split_and_never_cut(model, tiny_artifact, monkeypatch):
    requests = [
        ask(f"Describe part {n}.", want) for n in range(9) for want in (Generate(9), YES_NO)
    ]
    suite = parity.ParitySuite(
        list(map(parity.Expected, requests, model.answer(requests, IMAGES))), IMAGES
    )
    shapes, run = [], OrtGraph.run

    def watched(graph, feeds, *into):
        if "mask" in feeds:
            shapes.append((feeds["tokens"].shape[1], feeds["mask"].shape[3]))
        return run(graph, feeds, *into)

    monkeypatch.setattr(OrtGraph, "run", watched)
    cramped = replace(
        tiny_artifact, runtime_config=replace(tiny_artifact.runtime_config, context=90, pack=16)
    )
    assert suite.run(from_artifact(cramped).load(), parity.EXACT).passed
    assert (np.max(shapes, axis=0) <= (16, 90 + 16)).all()


def test_logits_that_are_not_finite_fail_their_own_request_only(model, source, monkeypatch):
    run, tilde = OrtGraph.run, source.processor.tokenizer.convert_tokens_to_ids("~")

    def overflowing(graph, feeds, *into):
        outputs = dict(run(graph, feeds, *into))
        if "hidden" in outputs:
            outputs["hidden"] = outputs["hidden"].numpy().copy()
            outputs["hidden"][feeds["tokens"] == tilde] = np.inf
        return outputs

    monkeypatch.setattr(OrtGraph, "run", overflowing)
    sound, spoilt = model.answer([ask("Is it?"), ask("Is it~?")], IMAGES)
    assert (sound.failed, spoilt.failed) == (False, True)
    assert "not finite" in spoilt.text
    assert model.halved_batches == 1
    assert model.answer([ask("Is it?")], IMAGES) == [sound]  # no NaN stays in a cache


def test_requests_that_share_leading_images_share_that_prefix(model):
    def tokens(*calls):
        model.forget()
        model.network.work.clear()
        for call in calls:
            model.answer([Request((Turn("user", *parts),), YES_NO) for parts in call], IMAGES)
        return model.network.work["decoder_tokens"]

    both, twice = (WIDE, "then", TALL, "Is it?"), (WIDE, "then", WIDE, "Is it?")
    shared = tokens([(WIDE, "then")]) - tokens([("",)])  # at least the first image
    apart = tokens([both]) + tokens([twice])
    assert tokens([both, twice]) == tokens([both], [twice]) <= apart - shared
    assert model.network.work["vision_passes"] == 2 * 5


def test_the_slices_of_a_volume_are_encoded_once_however_small_the_cache(model, monkeypatch):
    monkeypatch.setattr(image_cache, "MAX_BYTES", 0)
    slices = {ImageRef(str(n)): Image.new("L", (40, 9), n) for n in range(3 * 85)}
    sets = [list(slices)[start::3] for start in range(3)]
    model.config = replace(model.config, context=10**4)
    for shown in (*sets, sets[0]):
        [reply] = model.answer([Request((Turn("user", *shown, "Is it?"),), YES_NO)], slices)
        assert not reply.failed
    assert model.network.work["vision_passes"] == 3 * len(slices)  # two tiles, and the whole


def test_a_tree_of_22_000_tokens_takes_little_memory():
    tracemalloc.start()
    tree = Tree()
    end = tree.add(range(22_000), tree.root())
    branch = tree.add([1, 2], 600)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * 2**20  # a whole path for each node would take 970 MB
    assert tree.path(end).tolist() == list(range(22_000))
    assert tree.path(branch).tolist() == [*range(601), 22_000, 22_001]
