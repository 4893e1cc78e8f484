"""The parity gate meets a run's largest shape, and measures how far answers depend on others."""

import numpy as np
import pytest

from overread.battery.probe import Setup
from overread.core.errors import ModelError, ParityError
from overread.core.messages import ModelHandle
from overread.core.model_info import Gpu
from overread.core.plan import Plan
from overread.core.profile import Profile
from overread.ingest.synthetic import write_cohort
from overread.services.audit import shape_gate
from overread.services.audit.cost_estimate import WorkCounter
from overread.services.audit.preparing import Models, PreparedAudit, checked, forecast
from overread.services.audit.request_limits import check_requests
from overread.services.cohorts.ingest import ingest
from overread_models import largest_shape, neighbours
from overread_models.artifact import open_artifact
from overread_models.backends.failures import OutOfMemory
from overread_models.backends.ort import OrtGraph
from overread_models.decoding.generation import BatchGenerator
from overread_models.decoding.network import Network
from overread_models.loading import from_artifact
from overread_models.prompt_size import RequestShape
from support import audit_as_ordered, run_plan

GPU = Gpu("L40S", "GPU-1", "8.9", 48 * 2**30, "13.0")
ABILITIES = frozenset({"questions", "errors", "finding"})
DRAFTS = Plan(probes=("drafting",), profile=Profile(draft_tokens=40))


def wrap_decoder(monkeypatch, change):
    """Let a function alter the hidden states that each real decoder graph gives."""
    run = OrtGraph.run

    def wrapped(*arguments, **options):
        outputs = dict(run(*arguments, **options))
        if "next_hidden" in outputs:
            outputs["next_hidden"] = change(np.asarray(outputs["next_hidden"]))
        return outputs

    monkeypatch.setattr(OrtGraph, "run", wrapped)


class Watched:
    """A real decoder that keeps each call's requests, with their lengths in tokens."""

    def __init__(self, artifact, **info):
        runnable = from_artifact(artifact)
        self.model, self.calls = runnable.load(), []
        self.measure, self.close = self.model.measure, lambda: None
        about = runnable.info.replace(parity=artifact.parity, **info)
        self.handle = ModelHandle(about, lambda: self)

    def answer(self, requests, images):
        shapes = [RequestShape(r, tuple(images[i].size for i in r.images)) for r in requests]
        found = self.measure(shapes)
        self.calls.append((len(requests), len(images), found.prompt_tokens, found.reply_tokens))
        return self.model.answer(requests, images)


def test_in_fp32_neighbours_change_nothing(tiny_artifact):
    found = tiny_artifact.parity.neighbours
    assert (found.questions, found.texts) == (24, 6)
    assert (found.changed_answers, found.changed_texts) == (0, 0)
    assert found.max_margin_shift < 1e-3


def test_a_graph_that_mixes_the_rows_of_a_pass_is_found_out(tiny_artifact, monkeypatch):
    def shift(weight):
        with monkeypatch.context() as patch:
            wrap_decoder(patch, lambda rows: rows + weight * rows.mean(axis=1, keepdims=True))
            return neighbours.measure(from_artifact(tiny_artifact).load(), "onnx-cpu")

    slight, gross = shift(0.02), shift(2)
    assert 1e-3 < slight.max_margin_shift < gross.max_margin_shift / 10
    assert slight.mean_margin_shift < slight.max_margin_shift
    assert gross.changed_texts > 0


def test_a_graph_that_is_wrong_alike_in_every_pack_has_no_shift(tiny_artifact, monkeypatch):
    wrap_decoder(monkeypatch, lambda rows: rows + np.float32(0.5))
    found = neighbours.measure(from_artifact(tiny_artifact).load(), "onnx-cpu")
    assert found.max_margin_shift < 1e-3


def test_a_gpu_meets_the_fullest_batch_at_full_length(chest, vault, tiny_artifact):
    model = Watched(tiny_artifact, gpu=GPU)
    shape = check_requests(vault, Setup(chest, DRAFTS, ABILITIES), model.handle).shape
    assert shape.pictures == (vault.cohorts.image(chest.cases[0].image).size,)
    assert [(asked, images, reply) for asked, images, _, reply in model.calls] == [
        (16, 16, 2),
        (16, 16, 40),
    ]
    # The filler is a word of up to four tokens.
    assert all(0 <= shape.tokens - prompt - reply < 4 for *_, prompt, reply in model.calls)


def test_a_cpu_meets_that_length_in_one_call_of_two_tokens(chest, vault, tiny_artifact):
    model = Watched(tiny_artifact)
    shape = check_requests(vault, Setup(chest, DRAFTS, ABILITIES), model.handle).shape
    [(asked, images, prompt, reply)] = model.calls
    assert (asked, reply) == (16, 2)
    assert images <= 1
    assert 0 <= shape.tokens - prompt - reply < 4


def test_a_picture_larger_than_the_exams_is_shown_even_on_a_cpu(tiny_artifact, chest, vault):
    model = Watched(tiny_artifact)
    shape = check_requests(vault, Setup(chest, DRAFTS, ABILITIES), model.handle).shape
    shape = shape.replace(pictures=((50, 60),) * 2, largest_picture=(90, 70))
    calls = largest_shape.calls_of(model, shape, on_gpu=False, has_seen_picture=False)
    sizes = [[image.size for image in images.values()] for _, images in calls]
    assert sizes == [[(90, 70)], [(50, 60)] * 2]


def test_memory_that_fails_only_at_that_shape_costs_no_run(
    chest, vault, folders, tiny, monkeypatch
):
    def cramped(rows):
        if rows.shape[1] > 150:
            raise OutOfMemory("ONNX Runtime", on_gpu=True)
        return rows

    wrap_decoder(monkeypatch, cramped)
    settings = {"limit": 1, "probes": ("factuality",), "closed_tokens": 600}
    with pytest.raises(ModelError, match=r"as large as this plan's: 1 image.*out of memory"):
        audit_as_ordered(folders, vault, model="tiny", settings=settings)
    assert vault.runs.all() == []


def test_memory_that_fails_in_the_exam_is_not_called_a_difference(tiny_artifact, monkeypatch):
    def full(_):
        raise OutOfMemory("ONNX Runtime", on_gpu=True)

    wrap_decoder(monkeypatch, full)
    with pytest.raises(ParityError, match=r"could not answer.*out of memory"):
        from_artifact(tiny_artifact).check()


def test_a_batch_that_fits_only_in_halves_is_a_caution(chest, vault, tiny_artifact, monkeypatch):
    runnable, allocate = from_artifact(tiny_artifact), Network.allocate

    def cramped(network, slots, columns):
        if slots > 8:
            raise OutOfMemory("ONNX Runtime", on_gpu=False)
        return allocate(network, slots, columns)

    monkeypatch.setattr(Network, "allocate", cramped)
    handle = ModelHandle(runnable.info.replace(parity=tiny_artifact.parity), runnable.load)
    found = check_requests(vault, Setup(chest, DRAFTS, ABILITIES), handle)
    assert found.cautions == [shape_gate.HALVED]


def test_the_check_and_the_estimate_play_the_trials_once(chest, vault, tiny_artifact, monkeypatch):
    plays, play = [], WorkCounter.play
    monkeypatch.setattr(WorkCounter, "play", lambda *both: plays.append(1) or play(*both))
    audit = PreparedAudit("chest", Plan(("factuality",)), Models(Watched(tiny_artifact).handle))
    assert (forecast(vault, checked(vault, audit)).new, len(plays)) == (48, 1)


def test_a_shape_is_met_once_and_a_larger_one_again(chest, vault, folders, tiny, monkeypatch):
    met, exercise = [], shape_gate.exercise
    monkeypatch.setattr(shape_gate, "exercise", lambda *a: met.append(a[2]) or exercise(*a))
    for tokens in (4, 4, 2, 6):
        settings = {"limit": 1, "probes": ("factuality",), "closed_tokens": tokens}
        found = audit_as_ordered(folders, vault, model="tiny", settings=settings)
    assert [shape.reply_tokens for shape in met] == [4, 6]
    assert found.run.spec.model.largest_shape == met[-1]


@pytest.mark.parametrize("layout", ["qwen2_5_vl", "idefics3"])
def test_the_exam_has_a_picture_as_large_as_the_model_takes(converted, layout):
    artifact = converted(layout)
    model = from_artifact(artifact).load()
    examined = largest_shape.picture_tokens(model, artifact.parity.largest_picture)
    sizes = [(3000, 3000), (3000, 2500), (700, 500)]
    assert examined == max(largest_shape.picture_tokens(model, size) for size in sizes)


def test_an_audit_keeps_32_drafts_of_different_studies_advancing(
    vault, folders, tiny, tmp_path, monkeypatch
):
    sheet = write_cohort(tmp_path / "studies", 48, side=32)
    ingest(folders, vault, "many", [sheet.parent], labels=sheet)
    busy, advance = [], BatchGenerator._advance

    def counted(generator):
        busy.append(len(generator._slots))
        return advance(generator)

    monkeypatch.setattr(BatchGenerator, "_advance", counted)
    runnable = from_artifact(open_artifact(tiny))
    plan = Plan(probes=("drafting",), profile=Profile(draft_tokens=12))
    results = run_plan(vault, plan, ModelHandle(runnable.info, runnable.load), cohort="many")
    assert (results.requests["computed"], results.requests["errors"]) == (48, 0)
    assert max(busy) == 32
    assert len(busy[busy.index(32) :]) <= 2 * 11  # one at a time would take up to 48 * 11 passes
