import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Generate, Request, Turn
from overread.core.model_info import Gpu
from overread.core.progress import unwatched
from overread.core.provenance import ParityPass
from overread.services.models import workers
from overread_models import loading
from overread_models.parity import EXACT
from overread_models.workers import pool as pools
from overread_models.workers import worker
from overread_models.workers.pool import FATAL, Pool, WorkerSlot
from overread_models.workers.worker import WorkerSpec
from support import Scripted, as_local, audit_as_ordered

TESTS = str(Path(__file__).parents[2])


def frail(fault="", identity="frail"):
    path = os.pathsep.join([TESTS, os.environ.get("PYTHONPATH", TESTS)])
    return WorkerSlot("Frail", "frail_worker", [identity], {"FAULT": fault, "PYTHONPATH": path})


@pytest.fixture
def pool():
    def started(*faults):
        made = stack.enter_context(closing(Pool([frail(fault) for fault in faults])))
        made.start(unwatched)
        return made

    with ExitStack() as stack:
        yield started


def ask(model, *prompts, view=None):
    requests = [
        Request((Turn("user", prompt),), Generate(1)).with_image(view) for prompt in prompts
    ]
    return model.answer(requests, {view: Image.new("L", (5, 7))} if view else {})


def texts(replies):
    return [reply.text for reply in replies]


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_pixels_reach_a_worker_and_a_second_turn_reaches_the_same_one(pool):
    model = pool("", "")
    ask(model, "no image")
    [first], [second] = (ask(model, turn, view=ImageRef("film")) for turn in ("one", "two"))
    assert first.scores == second.scores
    assert first.scores[1:] == (5, 7)


def test_a_killed_worker_is_replaced_and_loses_nothing(pool):
    model = pool("")
    [before] = ask(model, "a")
    os.kill(before.scores[0], signal.SIGKILL)
    assert texts(ask(model, "b", "c")) == ["b", "c"]


@pytest.mark.slow
def test_a_worker_that_hangs_is_replaced_and_loses_nothing(pool, monkeypatch):
    model = pool("")
    [before] = ask(model, "a")
    os.kill(before.scores[0], signal.SIGSTOP)
    monkeypatch.setattr(pools, "CALL_TIMEOUT", 2)
    monkeypatch.setattr(pools, "TIMEOUT_PER_REQUEST", 0)
    assert texts(ask(model, "b", "c")) == ["b", "c"]
    assert not is_running(before.scores[0])


def test_a_worker_that_hangs_while_it_starts_is_given_up(monkeypatch):
    monkeypatch.setattr(pools, "START_TIMEOUT", 0.1)
    model = Pool([frail("stuck")], {"frail"})
    with closing(model), pytest.raises(ModelError, match=r"No worker is left.*starting"):
        ask(model, "a")


def test_work_that_exhausts_memory_is_done_in_smaller_packs(pool):
    model = pool("cramped")
    assert texts(ask(model, *"abcde")) == list("abcde")
    assert model.halved_batches == 2  # five into two and three, and three into one and two
    ask(model, "halve")
    assert model.halved_batches == 3


def test_a_worker_gives_each_reply_as_it_finishes_and_its_death_loses_none(pool):
    model = pool("")
    prompts = ("a", "halve", "b", "poison")
    requests = [Request((Turn("user", prompt),), Generate(1)) for prompt in prompts]
    with closing(model.stream(requests, {})) as abandoned:
        assert next(abandoned)[1].text == "a"
    assert model.halved_batches == 0  # it had not come to the second
    replies = [reply for _, reply in model.stream(requests, {})]
    assert texts(replies) == [*prompts[:3], FATAL.text]
    assert (len({reply.scores for reply in replies[:3]}), model.halved_batches) == (1, 1)


def test_each_worker_meets_the_largest_shape_and_one_that_ends_is_named(pool):
    requests = [Request((Turn("user", prompt),), Generate(1)) for prompt in "abc"]
    replies = pool("", "cramped").answer_everywhere(requests, {})
    assert texts(replies) == [*"abc", *["Frail ended. It ran out of memory."] * 3]


def test_a_request_that_kills_every_worker_is_one_error(pool):
    model = pool("", "")
    assert texts(ask(model, "a", "poison", "b")) == ["a", FATAL.text, "b"]
    assert texts(ask(model, "c")) == ["c"]


@pytest.mark.parametrize(("fault", "prompt"), [("small", "large"), ("brittle", "break")])
def test_what_one_worker_cannot_answer_another_does(pool, fault, prompt):
    assert texts(ask(pool(fault, ""), "a", prompt)) == ["a", prompt]


def test_a_worker_with_another_identity_gets_no_work():
    model = Pool([frail(identity="another GPU")], {"frail"})
    with closing(model), pytest.raises(ModelError, match=r"No worker is left.*no longer has"):
        ask(model, "a")


def test_a_worker_is_told_of_no_secret_and_dies_with_its_parent():
    program = f"""
from overread_models.workers.pool import *
from overread.core.messages import *
(pool := Pool([{frail()!r}])).start(lambda *_: None)
print(pool.answer([Request((Turn("user", "a"),), None, Generate(1))], {{}})[0].scores[0])
input()"""
    with subprocess.Popen(
        [sys.executable, "-uc", program],
        env={**os.environ, "OVERREAD_PASSPHRASE_FILE": "secret", "OVERREAD_HOME": "site"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as parent:
        child = int(parent.stdout.readline())
        assert "OVERREAD_" not in Path(f"/proc/{child}/environ").read_text()
        os.kill(child, signal.SIGSTOP)  # so that it is not waiting at its pipe
        parent.kill()
    os.kill(child, signal.SIGCONT)
    deadline = time.monotonic() + 60
    while is_running(child):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_worker_refuses_another_artifact(tiny_artifact):
    job = WorkerSpec(tiny_artifact.folder, "cpu", artifact="0" * 64)
    with pytest.raises(ModelError, match=r"Node 1: .* is not the model that is to be audited"):
        Pool([WorkerSlot("Node 1", worker.MODULE, [job])]).start(unwatched)


@pytest.mark.slow
def test_workers_give_the_figures_of_one_process_which_loads_once(
    folders, vault, chest, tiny, monkeypatch
):
    settings = {"probes": ("factuality", "reliance", "uncertainty"), "limit": 6}
    spread = audit_as_ordered(folders, vault, settings=settings, model="tiny", workers=2)
    with vault.database.transaction() as db:  # or the second run would only use them again
        db.execute("UPDATE exchanges SET key = 'was ' || key")
    loads, graphs = [], loading._ort_graphs
    monkeypatch.setattr(loading, "_ort_graphs", lambda *given: loads.append(1) or graphs(*given))
    alone = audit_as_ordered(folders, vault, settings=settings, model="tiny")

    assert len(loads) == 1
    assert spread.requests == alone.requests
    assert spread.run.spec.model.identity == alone.run.spec.model.identity
    assert [each.parity.result for each in spread.run.spec.model.workers] == ["pass"] * 2
    for ours, theirs in zip(spread.figures, alone.figures, strict=True):
        assert (ours.id, ours.by, ours.n, ours.k) == (theirs.id, theirs.by, theirs.n, theirs.k)
        assert ours.value == pytest.approx(theirs.value, abs=1e-5)


@pytest.mark.parametrize(
    ("choice", "cause"),
    [({"gpus": [0]}, "would run on the CPU"), ({"workers": 2, "device": "cuda"}, "is for CPUs")],
)
def test_flags_for_the_other_kind_of_device_are_refused(folders, vault, chest, tiny, choice, cause):
    with pytest.raises(ModelError, match=cause):
        audit_as_ordered(folders, vault, model="tiny", **choice)


def test_each_visible_gpu_gets_a_worker_that_sees_no_other(monkeypatch):
    def seen(visible, asked=None):
        monkeypatch.setattr(workers, "visible_gpus", lambda: visible)
        slots = workers.local_slots(WorkerSpec(Path(), "cuda"), asked, None)
        return [slot.environment["CUDA_VISIBLE_DEVICES"] for slot in slots]

    assert seen(["2", "5", "7"]) == ["2", "5", "7"]
    assert seen(["2", "5", "7"], [1]) == ["5"]
    assert seen(["2"]) == []
    with pytest.raises(ModelError, match="no GPU 3"):
        seen(["2", "5", "7"], [3])


def on(name, shift=0.0, **versions):
    counts = dict.fromkeys(("requests", "errors", "changed_answers", "changed_texts"), 0)
    shifts = dict.fromkeys(
        ("max_margin_shift", "mean_margin_shift", "max_log_probability_shift"), shift
    )
    parity = ParityPass(
        runtime="tensorrt", identity=name, limits=EXACT, first_error=None, **counts, **shifts
    )
    model = as_local(
        Scripted(None),
        identity=name,
        versions={"tensorrt": "11", "engines": name, **versions},
        gpu=Gpu(name, "uuid", "8.0", len(name), "13"),
        parity=parity,
    )
    return worker.Started(info=model.handle.info, seal="namespace")


def test_unlike_gpus_have_one_identity_of_their_own_and_the_worst_parity():
    both = workers.describe_pool("01", [on("A100", 0.1), on("L4", 0.3)])
    assert both.identity not in ("A100", "L4")
    assert both.gpu == Gpu("A100 + L4", "uuid", "8.0", 2, "13")
    assert both.parity.max_margin_shift == 0.3

    run = SimpleNamespace(spec=SimpleNamespace(model=both))
    assert workers.with_locked_identity(on("L4").info, run).identity == both.identity
    another = workers.describe_pool("01", [on("A100"), on("H100")])
    assert workers.with_locked_identity(another, run).identity != both.identity
    with pytest.raises(ModelError, match="differs from 0 in: tensorrt"):
        workers.describe_pool("01", [on("A100"), on("L4", tensorrt="12")])
