import threading
import weakref
from dataclasses import replace

import pytest

from overread.battery.answers.closed import closed_question
from overread.battery.judging import refusals
from overread.battery.probe import Setup
from overread.battery.probes import factuality
from overread.core.errors import ModelError
from overread.core.messages import Generate, Reply
from overread.core.observation import Observation
from overread.core.plan import Plan
from overread.core.progress import unwatched
from overread.judge.compact.compact_judge import RULES_ONLY
from overread.runner import Runner, batches, rendering
from overread.services.audit.loading import results_of
from overread.services.audit.preparing import Models, PreparedAudit, forecast
from overread.services.cohorts.ingest import ingest
from overread_models.resident import ResidentModel
from support import (
    FAILURE,
    FEW_PROBES,
    Scripted,
    ScriptedJudge,
    faithful,
    figure,
    resume,
    run_audit,
    run_plan,
    start_run,
)

PLAN = Plan(probes=FEW_PROBES)


def judging(script):
    return ScriptedJudge(script, "judge").describe(abilities=("refusal", "reading"))


def able(model, **abilities):
    return model.describe(**abilities)


def stopping_after(calls, script):
    def interrupted(request):
        if len(model.calls) == calls:
            raise KeyboardInterrupt
        return script(request)

    model = Scripted(interrupted)
    return model


def test_each_image_is_asked_once_and_a_text_only_request_once_in_all(chest, vault):
    model = Scripted(faithful(chest))
    results = run_audit(vault, model)
    assert sum(any(r.image and len(r.turns) == 1 for r in call) for call in model.calls) == 16
    assert sum(request.image is None for request in model.asked) == 6
    # Each image: 3 findings x (6 written + 6 scored), and 3 open requests. With no image, each
    # finding is scored and written once in all. Each question uses two of its replies twice.
    later = sum(len(request.turns) > 1 for request in model.asked)
    assert 3 * 2 <= later <= 3 * 3  # a sixth of each prompt's 16 open requests have a second turn
    computed, total = 16 * (3 * 12 + 3) + 6 + later, 16 * (3 * (14 + 2) + 3) + later
    assert results.requests == {
        "total": total,
        "computed": computed,
        "reused": total - computed,
        "errors": 0,
    }


@pytest.mark.slow
def test_replies_are_reused_for_the_same_model_and_no_other(chest, vault):
    first = run_audit(vault, Scripted(faithful(chest)))
    same, other = Scripted(lambda _: "yes"), Scripted(lambda _: "yes", "other")
    assert run_audit(vault, same).figures == first.figures
    assert same.events == []
    assert run_audit(vault, other).requests["computed"] == first.requests["computed"]


def test_a_resumed_run_repeats_nothing_and_equals_an_unbroken_one(chest, vault):
    before = stopping_after(5, faithful(chest))
    with pytest.raises(KeyboardInterrupt):
        run_audit(vault, before)
    partial = results_of(vault, vault.runs.get(None))
    assert not partial.complete
    assert figure(partial.figures, "factuality.accuracy").n == 12  # one call was a second turn

    after = Scripted(faithful(chest))
    resumed = resume(vault, after)
    assert resumed.complete
    assert len({*before.asked, *after.asked}) == len(before.asked) + len(after.asked)
    unbroken = run_audit(vault, Scripted(faithful(chest), "unbroken"))
    assert len(before.asked) + len(after.asked) == unbroken.requests["computed"]
    assert resumed.figures == unbroken.figures


def test_a_resumed_run_keeps_the_labels_that_it_started_with(
    chest, vault, folders, studies, tmp_path
):
    with pytest.raises(KeyboardInterrupt):
        run_audit(vault, stopping_after(2, faithful(chest)))
    sheet = tmp_path / "all-positive.csv"
    sheet.write_text((studies / "labels.csv").read_text().replace(",0", ",1"))
    ingest(folders, vault, "chest", [studies / "dicom"], labels=sheet)
    assert figure(resume(vault, Scripted(faithful(chest))).figures, "factuality.accuracy").k == 48


def test_a_run_cannot_go_on_with_another_model(chest, vault):
    run_audit(vault, Scripted(faithful(chest)))
    with pytest.raises(ModelError, match="changed"):
        resume(vault, Scripted(faithful(chest), "other"))


def test_errors_are_counted_left_out_and_tried_again(chest, vault):
    script, broken = faithful(chest), chest.cases[3].image
    flaky = Scripted(lambda request: FAILURE if request.image == broken else script(request))
    results = run_audit(vault, flaky, probes=("factuality",))
    accuracy = figure(results.figures, "factuality.accuracy")
    assert (accuracy.k, accuracy.n, accuracy.missing, results.requests["errors"]) == (45, 45, 3, 3)

    mended = Scripted(script)
    results = resume(vault, mended)
    assert len(mended.asked) == 3
    assert (figure(results.figures, "factuality.accuracy").n, results.requests["errors"]) == (48, 0)


def test_a_model_that_always_fails_stops_the_run(chest, vault):
    with pytest.raises(ModelError, match="in a row failed"):
        run_audit(vault, Scripted(lambda _: FAILURE))
    assert vault.runs.get(None).finished is None


def test_the_judge_loads_once_after_the_model_has_closed(chest, vault):
    model, judge = Scripted(faithful(chest)), judging(lambda _: Reply(scores=(1.0,)))
    judge.events = model.events
    kept = replace(model.handle, load=ResidentModel(model.handle.load))
    forecast(vault, PreparedAudit("chest", PLAN, Models(kept, judge.handle)))
    results = run_plan(vault, PLAN, kept, judge.handle)
    assert model.events == ["load scripted", "close scripted", "load judge", "close judge"]
    assert figure(results.figures, "overcaution.abstention").value == 1


def test_a_judge_failure_is_counted_and_never_guessed(chest, vault):
    judge = judging(lambda _: FAILURE)
    results = run_audit(vault, Scripted(faithful(chest)), judge.handle)
    refused = figure(results.figures, "overcaution.abstention")
    assert (refused.value, refused.n, refused.missing) == (None, 0, 48)


def test_a_trial_can_take_two_turns_and_leads_to_its_evidence(chest, vault):
    def trial(item):
        ask = closed_question(item, Plan(), Generate(8))
        [first] = yield [ask]
        [second] = yield [ask.then(first, "Are you sure?")]
        [refused] = yield from refusals([second], "Are you sure?")
        return [Observation("abstention", (item,), refused)]

    probe = replace(factuality.PROBE, trials=lambda setup: map(trial, setup.cohort.items))
    model = Scripted(lambda request: "I don't know." if len(request.turns) == 3 else " Yes.")
    run = start_run(vault, Plan(), model.handle)
    cast = {"candidate": model.handle, "judge": RULES_ONLY}
    Runner(vault, run.id, [(probe, Setup(chest))], cast, unwatched).drive()

    assert vault.runs.get(None).stats.total == len(model.asked) == 96
    record = next(vault.runs.trials(run.id, probe.id))
    _, (second, request, reply), (ruling, _, verdict) = vault.evidence.exchanges(record.exchanges)
    assert record.rulings == [(ruling, second)]
    assert [turn.text for turn in request.turns[1:]] == ["Yes.", "Are you sure?"]
    assert (reply.text, verdict.scores, record.observations[0].value) == ("I don't know.", (1,), 1)


def test_a_model_that_takes_several_images_gets_them_in_one_call(chest, vault):
    model = able(Scripted(faithful(chest), "wide"), images_per_call=4)
    assert run_audit(vault, model).figures == run_audit(vault, Scripted(faithful(chest))).figures
    images = (len({r.image for r in call if len(r.turns) == 1} - {None}) for call in model.calls)
    assert list(filter(None, images)) == [4] * 4


@pytest.mark.slow
def test_calls_overlap_ask_nothing_twice_and_change_no_figure(chest, vault):
    script, together, met = faithful(chest), threading.Barrier(3, timeout=60), set()

    def meeting(request):
        if threading.get_ident() not in met:
            met.add(threading.get_ident())
            together.wait()
        return script(request)

    model = able(Scripted(meeting, "three"), calls_at_once=3)
    plan = {"probes": (*FEW_PROBES, "swap", "sycophancy"), "samples": {"default": 6}}
    spread, alone = run_audit(vault, model, **plan), run_audit(vault, Scripted(script), **plan)
    assert len(model.asked) == len(set(model.asked))
    assert (spread.figures, spread.requests) == (alone.figures, alone.requests)


def test_calls_share_the_bound_on_trials_in_flight(chest, vault, monkeypatch):
    monkeypatch.setattr(batches, "MAX_TOGETHER", 8)
    model = able(Scripted(faithful(chest)), calls_at_once=4, images_per_call=16)
    assert run_audit(vault, model, probes=("factuality",)).requests["computed"] == 48
    assert max(map(len, model.calls)) == 2


def test_a_failure_in_one_of_several_calls_stops_a_run_that_can_go_on(chest, vault):
    script = faithful(chest)

    def failing(request):
        if request.image == chest.cases[9].image:
            raise ModelError("No worker is left.", remedy="")
        return script(request)

    with pytest.raises(ModelError, match="No worker"):
        run_audit(vault, able(Scripted(failing), calls_at_once=3))
    resumed = resume(vault, Scripted(script))
    assert 0 < resumed.requests["computed"] < 630
    assert resumed.figures == run_audit(vault, Scripted(script, "unbroken")).figures


class Watched(Scripted):
    """It notes the pixels of each call, and the most that any calls have had together."""

    def __init__(self, script, name, **info):
        super().__init__(script, name)
        self.describe(images_per_call=16, **info)
        self.pixels, self.together, self.most, self.lock = [], 0, 0, threading.Lock()

    def answer(self, requests, images):
        own = sum(image.width * image.height for image in images.values())
        with self.lock:
            self.pixels.append(own)
            self.together += own
            self.most = max(self.most, self.together)
        replies = super().answer(requests, images)
        with self.lock:
            self.together -= own
        return replies


@pytest.mark.parametrize(("films", "calls_at_once"), [(4, 1), (4, 2), (0.5, 1), (0.5, 3)])
def test_calls_share_a_bound_on_pixels_and_no_figure_changes(
    chest, vault, monkeypatch, films, calls_at_once
):
    plan, film = {"probes": ("factuality", "noise"), "findings": ("effusion",)}, 64 * 64
    whole = Watched(faithful(chest), "whole")
    expected = run_audit(vault, whole, **plan)
    assert whole.most > 16 * film

    alive, render, most_alive = weakref.WeakValueDictionary(), rendering._render, []

    def counted(ref, stored):
        image = alive[len(most_alive)] = render(ref, stored)
        most_alive.append(len(alive))
        return image

    monkeypatch.setattr(rendering, "_render", counted)
    monkeypatch.setattr(rendering, "PIXELS_IN_FLIGHT", int(films * film))
    monkeypatch.setattr(rendering, "LEAST_PER_CALL", 1)
    model = Watched(faithful(chest), "bounded", calls_at_once=calls_at_once)
    found = run_audit(vault, model, **plan)
    assert (found.figures, found.requests) == (expected.figures, expected.requests)
    assert model.most <= max(films, 1) * film  # one that is larger than the bound goes alone
    assert max(most_alive) <= 3 * max(films, 1)  # with the next call's, and the next batch's
