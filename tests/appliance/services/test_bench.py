import json
import shutil
from dataclasses import replace

import pytest
import torch
from click.testing import CliRunner
from torch.utils.flop_counter import FlopCounterMode

from overread.cli.bench import bench
from overread.core.cohort import YES_NO
from overread.core.errors import OverreadError
from overread.core.messages import Generate, NextToken, Reply, Request, Turn
from overread.services.bench import baseline_runs
from overread.services.bench.baseline_runs import Baseline
from overread.services.bench.benchmark import BenchmarkSpec, measure
from overread.services.bench.scratch_site import Call
from overread_models import parity
from overread_models.decoding.decode import Decoder
from overread_models.export import roofline
from overread_models.export.baselines import CachedPrefixBaseline
from overread_models.export.checkpoint import load_checkpoint
from overread_models.export.reference import Reference
from overread_models.weights import Weights
from support import FAILURE, Scripted

IMAGES = parity.images()
WIDE, _ = IMAGES


def ask(text, want=None, image=WIDE):
    return Request((Turn("user", text),), want or NextToken(YES_NO)).with_image(image)


@pytest.fixture
def run(folders, tiny, tiny_weights, monkeypatch):
    """The command, in this process."""
    monkeypatch.setattr(roofline, "_TRIES", 1)
    monkeypatch.setenv("OVERREAD_HOME", str(folders.home))
    monkeypatch.setenv("OVERREAD_MODELS", str(folders.models))
    usual = ["--model", "tiny", "--weights", tiny_weights, "--images", 1, "--rounds", 1]
    threads = torch.get_num_threads()
    yield lambda *flags: CliRunner().invoke(bench, list(map(str, [*usual, *flags])))
    torch.set_num_threads(threads)


@pytest.mark.slow
def test_closed_questions_are_timed_on_every_side_and_nothing_is_left(run, folders, studies):
    done = run("--work", "closed", "--films", studies / "dicom", "--json")
    [work] = json.loads(done.stdout)["work"]
    # Each question has six wordings and is also asked with no image, for scores and for text.
    assert (done.exit_code, work["requests"]) == (0, 2 * 7 * (6 + 1))
    assert [(p["name"], p["scaled"], p["agrees"]) for p in work["peers"]] == [
        ("generate", True, True),
        ("generate, batches of 4", True, True),
        ("cached prefix, one batch a film", False, True),
    ]
    assert [(p["timed"], p["margins"]) for p in work["peers"] if p["fair"]] == [(49, 49)]
    for peer in work["peers"]:
        theirs = peer["seconds"]["median"]
        assert peer["ratio"]["median"] == theirs / work["seconds"]["median"]
        assert peer["process_ratio"]["median"] == theirs / work["process_seconds"]["median"]
    assert [path.name for path in folders.home.iterdir()] == ["models"]


@pytest.mark.slow
def test_drafts_are_timed_with_their_judging_against_one_batch(run):
    done = run("--work", "drafts", "--images", 3, "--json")
    [work] = json.loads(done.stdout)["work"]
    [peer] = work["peers"]
    assert (done.exit_code, work["requests"], bool(work["judge"])) == (0, 3, True)
    assert (peer["name"], peer["compared"], peer["agrees"]) == ("generate, one batch", 3, True)
    assert peer["process_ratio"]["median"] == (
        peer["seconds"]["median"] / work["process_seconds"]["median"]
    )


@pytest.mark.parametrize("family", ["idefics3", "gemma3", "llava", "qwen2_5_vl", "qwen3_vl"])
def test_the_fair_peer_scores_as_generate_does_one_at_a_time(published, family):
    checkpoint = load_checkpoint(Weights(published(family)), "fp32")
    threads = torch.get_num_threads()
    peer = CachedPrefixBaseline(checkpoint)
    torch.set_num_threads(threads)
    for image in (WIDE, None):
        batch = [ask(text, image=image) for text in ("Is it?", "Is there a large effusion?")]
        replies = peer.replies(batch, peer.logits(batch, IMAGES))
        for request, reply in zip(batch, replies, strict=True):
            alone = Reference(checkpoint).answer(request, IMAGES).reply
            assert reply.scores == pytest.approx(alone.scores, abs=1e-4)


@pytest.mark.slow
def test_a_speed_up_that_changes_answers_fails_the_benchmark(run, monkeypatch):
    def hasty(model, requests, images):
        return [Reply("yes", (-1.0, -1.0) * isinstance(r.want, NextToken)) for r in requests]

    monkeypatch.setattr(Decoder, "answer", hasty)
    monkeypatch.setattr(roofline.Arithmetic, "of", lambda *_: {"vision": 1})
    done = run("--work", "battery", "--sample", 1, "--batch", 2)
    assert "scaled up to them all" in done.stdout
    assert "answer differently from overread: generate" in str(done.exception)


def test_other_weights_and_too_few_films_are_refused(
    folders, tiny, tiny_weights, studies, tmp_path
):
    other = shutil.copytree(tiny_weights, tmp_path / "other")
    (other / "generation_config.json").write_text("{}")
    order = BenchmarkSpec(
        "tiny", str(tiny_weights), films=next((studies / "dicom").iterdir()), images=3
    )
    for changed, cause in (
        ({"model": "absent"}, "not a converted model"),
        ({"weights": None}, "published weights"),
        ({"weights": str(other)}, "not converted from those"),
        ({}, "the benchmark needs 3"),
    ):
        with pytest.raises(OverreadError, match=cause):
            measure(folders, replace(order, **changed))


def test_a_sample_is_scaled_kind_by_kind(monkeypatch):
    replies = {ask(str(n)): Reply(scores=(0, -1)) for n in range(90)}
    replies |= {ask(str(n), Generate(96)): Reply("word " * 20) for n in range(7)}
    replies |= {ask(str(n), image=None): Reply(scores=(0, -1)) for n in range(3)}
    clock = [0.0]

    def answer(batch, images):
        clock[0] += sum(10 if replies[r].text else 2 if r.image else 0.5 for r in batch)
        return [replies[request] for request in batch]

    monkeypatch.setattr(baseline_runs.time, "perf_counter", lambda: clock[0])
    peer = Baseline("peer")
    baseline_runs.time_sample(peer, answer, [Call(replies, IMAGES)], sample=10, batch=1, seed=0)
    assert peer.seconds == [pytest.approx(90 * 2 + 7 * 10 + 3 * 0.5)]
    assert (peer.timed, peer.scaled, peer.differing) == (9 + 1 + 1, True, 0)


def test_a_server_gets_every_request_and_a_failure_counts_against_it():
    replies = {ask(text, Generate(4)): Reply(f" {text}") for text in ("same", "other", "fails")}
    said = {"same": "same", "other": "another", "fails": Reply("fails", finish="error")}
    server, peer = Scripted(lambda request: said[request.turns[0].text]), Baseline("server")
    baseline_runs.time_server(peer, server, [Call(replies, {WIDE: IMAGES[WIDE]})], scores=True)
    assert (peer.timed, peer.scaled, peer.compared, peer.differing) == (3, False, 3, 2)


@pytest.mark.parametrize(
    ("closed", "written", "agrees"),
    [
        (Reply(scores=(-0.1, -2.1)), Reply("Another text."), True),
        (Reply(scores=(-0.1, -3.0)), Reply("A text."), False),
        (Reply(scores=(float("nan"), -2.0)), Reply("A text."), False),
        (Reply(scores=(-0.1, -2.0)), FAILURE, False),
        (Reply("No."), Reply("Another text."), None),
    ],
)
def test_in_half_precision_only_a_margin_shows_agreement(closed, written, agrees):
    ours = {ask("Is it?"): Reply(scores=(-0.1, -2.0)), ask("What?", Generate(4)): Reply("A text.")}
    peer = Baseline("peer")
    peer.time(lambda *_: [closed, written], ours, IMAGES)
    assert peer.agrees(parity.limits("fp16", on_gpu=True)) is agrees


def test_a_server_with_no_probabilities_is_timed_on_one_token_for_an_option():
    server, peer = Scripted(lambda _: "Yes"), Baseline("server")
    call = Call({ask("Is it?"): Reply(scores=(0, -1))}, {WIDE: IMAGES[WIDE]})
    baseline_runs.time_server(peer, server, [call], scores=False)
    assert (server.asked, peer.agrees(parity.EXACT)) == ([ask("Is it?", Generate(1))], None)


def test_the_roofline_counts_what_torch_counts_less_the_work_that_is_not_needed(published):
    checkpoint = load_checkpoint(Weights(published("llava")), "fp32")
    request, model = ask("Is it?", Generate(1)), checkpoint.model
    inputs = Reference(checkpoint).inputs([request], IMAGES)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(**inputs, logits_to_keep=1)
    counted = {name.rpartition(".")[2]: sum(n.values()) for name, n in counter.flop_counts.items()}
    call = Call({request: Reply(finish="length")}, {WIDE: IMAGES[WIDE]})
    needed = roofline.Arithmetic(checkpoint).of([call, call])

    tokens, text = inputs["input_ids"].shape[1], model.config.get_text_config()
    attention = 4 * text.hidden_size  # for each token and each that it sees
    a_layer = sum(
        counter.flop_counts[
            next(n for n in counter.flop_counts if n.endswith("language_model.layers.0"))
        ].values()
    )
    weights = (a_layer - attention * tokens**2) / tokens
    earlier = weights * tokens + attention * tokens * (tokens + 1) / 2
    assert (
        needed["decoder"] == (text.num_hidden_layers - 1) * earlier + weights + attention * tokens
    )
    assert needed["head"] == counted["lm_head"]
    assert 0 < needed["vision"] <= counted["vision_tower"] + counted["multi_modal_projector"]
