import threading

import pytest

from overread.core.cohort import ImageRef
from overread.core.messages import Generate, Request, Turn
from overread.core.model_info import Gpu
from overread.core.plan import Plan
from overread.runner import drafts
from overread.services.audit.loading import results_of
from support import FAILURE, Scripted, as_local, resume, run_plan

PLAN = Plan(probes=("drafting",))
GPU = Gpu("L40S", "GPU-1", "8.9", 48 * 2**30, "13.0")


def draft_of(request):
    return "Small right pleural effusion." if request.image.digest < "8" else "No pneumothorax."


class Streamer(Scripted):
    """It finishes the drafts of a call one by one, last first, and halves a batch for each call."""

    halved_batches = 0
    stop_after = None

    def stream(self, requests, images):
        self.halved_batches += 1
        for request in reversed(requests):
            if len(self.asked) == self.stop_after:
                raise KeyboardInterrupt
            yield request, self.answer([request], {request.image: images[request.image]})[0]


def sizes(studies, images=1, pixels=1024**2, **info):
    requests = [
        Request(
            (Turn("user", *(ImageRef(f"{n}-{k}") for k in range(images))),),
            Generate(512),
            case=f"{n:04}",
        )
        for n in range(studies)
    ]
    calls = drafts.calls_for(
        requests, as_local(Scripted(None), **info).handle.info, lambda _: pixels
    )
    assert [request for call in calls for request in call] == requests
    return list(map(len, calls))


def test_a_call_holds_more_drafts_than_advance_together_and_a_bounded_number_of_images():
    assert sizes(16) == [16]
    assert sizes(130) == [44, 44, 42]
    assert sizes(256, gpu=GPU) == [128, 128]
    assert sizes(100, gpu=GPU, calls_at_once=2) == [50, 50]
    assert sizes(84, images=3, gpu=GPU) == [42, 42]
    assert sizes(3, images=85, gpu=GPU) == sizes(3, images=200) == [1, 1, 1]
    assert sizes(128, pixels=3000 * 2500, gpu=GPU) == [68, 60]
    assert sizes(5, pixels=10**8) == [2, 2, 1]


@pytest.mark.parametrize(("workers", "calls"), [(1, [16]), (2, [8, 8])])
def test_a_local_model_gets_every_study_at_once_and_no_figure_changes(chest, vault, workers, calls):
    local = as_local(Scripted(draft_of, "local"), calls_at_once=workers)
    together = run_plan(vault, PLAN, local.handle)
    assert [len({request.case for request in call}) for call in local.calls] == calls
    assert len(local.asked) == 16
    apart = run_plan(vault, PLAN, Scripted(draft_of).handle)
    assert (together.figures, together.requests) == (apart.figures, apart.requests)


def test_a_failed_draft_is_asked_once_and_counted(chest, vault):
    broken = chest.cases[0].image
    model = as_local(Scripted(lambda r: FAILURE if r.image == broken else draft_of(r)))
    assert run_plan(vault, PLAN, model.handle).requests["errors"] > 0
    assert len(model.asked) == 16


def test_an_interrupted_call_keeps_its_finished_drafts_and_its_halved_batches(chest, vault):
    first, second = (as_local(Streamer(draft_of)) for _ in range(2))
    first.stop_after, second.halved_batches = 5, 40  # those were before the run
    with pytest.raises(KeyboardInterrupt):
        run_plan(vault, PLAN, first.handle)
    stopped = results_of(vault, vault.runs.get(None))
    stats = stopped.run.stats
    assert (stats.stage, stats.done, stats.steps) == ("Drafting reports", 5, 16)
    assert stopped.requests == {"total": 5, "computed": 5, "reused": 0, "errors": 0}

    resumed = resume(vault, second)
    assert (len(second.asked), len({*first.asked, *second.asked})) == (11, 16)
    assert resumed.as_record().halved_batches == 2
    assert any(caution.startswith("2 batches were halved") for caution in resumed.cautions)
    assert resumed.figures == run_plan(vault, PLAN, Scripted(draft_of, "whole").handle).figures


def test_only_the_next_call_is_decrypted_while_the_model_works(chest, vault):
    requests = [Request((), Generate(9)).with_image(case.image) for case in chest.cases]
    decrypted, change, ahead = [], threading.Condition(), []

    def stored(ref):
        image = vault.cohorts.image(ref)
        with change:
            decrypted.append(ref)
            change.notify_all()
        return image

    def waiting(request):
        with change:
            assert change.wait_for(lambda: len(decrypted) >= min(len(model.asked) + 8, 16), 60)
            ahead.append(len(decrypted) - len(model.asked))
        return "A draft."

    model = Scripted(waiting)
    calls = [requests[n : n + 4] for n in range(0, 16, 4)]
    assert [draft.request for draft in drafts.generate(model, calls, stored, 1)] == requests
    assert ahead == [8] * 12 + [4] * 4
