"""Drives a converted model over the counting stub, in the Python that has onnxruntime-gpu.

It reads the arguments of `run` as a pickle, and writes the counts of each workload as JSON.
"""

import itertools
import json
import pickle
import sys

from PIL import Image

import cuda_stub
from overread.core import onnx_runtime
from overread.core.cohort import YES_NO, ImageRef
from overread.core.messages import Continuations, Embed, Generate, NextToken, Request, Turn
from overread_models import loading
from overread_models.backends import ort

DRAFTS, DRAFT_TOKENS = 32, 512

_numbers = itertools.count()


class Films(dict):
    """Each is different. Where size matters, shapes differ too, at or near the model's limit."""

    def __init__(self, config):
        self._step = 28 if config.max_patches else 1

    def new(self, size=None):
        n = next(_numbers)
        size = size or ((64 - n % 4) * self._step, 40 * self._step)
        self[ref := ImageRef(str(n))] = Image.new("RGB", size, (n, 0, 0))
        return ref


def ask(want, *parts):
    return Request((Turn("user", *parts),), want)


def text(tokens, start=0):
    """The tokenizer has a token for each digit."""
    return f"{start:04}".ljust(tokens, "7")


def battery(films):
    """Yield calls in the battery's shapes, up to the longest request of the promise."""
    for length in (20, 45):
        film, edited = films.new(), films.new()
        closed = [(image, text(length, n)) for n in range(42) for image in (film, edited)]
        yield [
            *(ask(want, *each) for each in closed for want in (NextToken(YES_NO), Generate(4))),
            *(ask(Generate(96), film, text(length, n)) for n in range(6)),
            *(ask(NextToken(YES_NO), text(length, n)) for n in range(42)),
            ask(Embed(), film),
        ]
    options = tuple(text(12, n * 100) for n in range(60))
    yield [ask(Continuations(options), film, text(60))]
    yield [ask(NextToken(tuple("ABCDEFGHIJ")), film, text(500, n)) for n in range(4)]
    for images, words in ((2, 300), (3, 700), (3, 1500)):
        study = [film, *(films.new() for _ in range(images - 1))]
        yield [
            ask(want, *shown, text(words), text(20, n))
            for shown in (study, study[::-1])
            for n in range(8)
            for want in (NextToken(YES_NO), Generate(8))
        ]


def pictures(films):
    """Only the vision tower runs. The thinnest picture has the most windows."""
    for size in ((1792, 1120), (999, 777), (70_000, 28), (1400, 1400)):
        yield [ask(Embed(), films.new(size))]


def drafts(films):
    yield [ask(Generate(DRAFT_TOKENS), films.new(), text(150)) for _ in range(DRAFTS)]


def long_drafts(films):
    """Drafts of the longest studies fill the cache, whatever their number."""
    study = [films.new() for _ in range(3)]
    yield [ask(Generate(65), *study, text(1450), text(4, n)) for n in range(DRAFTS)]


def wordy_replies(films):
    """Short replies share slots. Here each runs to its limit, and every slot is taken."""
    for words in (700, 80):
        studies = [(films.new(), text(words)) for _ in range(DRAFTS + 1)]
        yield [ask(Generate(64), *study, text(4, n)) for study in studies for n in range(4)]


def whole_context(films):
    """Two prompts that nearly fill the context, each with a reply."""
    film = films.new()
    for start in range(2):
        yield [ask(Generate(4), film, text(29_000, start), text(4, n)) for n in range(2)]


def watch_passes(model, counts):
    """Return a list that gains the counts of each pass of generation."""
    passes, run, seen = [], model.network.run, [0]

    def counted(cache, step):
        before, is_generation = counts.now(), model.network.work["generation_passes"] > seen[0]
        seen[0] = model.network.work["generation_passes"]
        reads = run(cache, step)
        if is_generation:
            added = {name: now - before[name] for name, now in counts.now().items()}
            passes.append({**added, "replies": len(set(step.slots))})
        return reads

    model.network.run = counted
    return passes


def watch_placement():
    """Return a dict that gains, for each graph that is loaded, each provider's operators."""
    placed, library = {}, onnx_runtime.library()
    real = library.InferenceSession

    def recording(path, options, *rest, **named):
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.log_severity_level = 2  # it warns of the copy nodes that it adds afterwards
        session = real(path, options, *rest, **named)
        for part in session.get_provider_graph_assignment_info():
            kinds = placed.setdefault(path.stem, {}).setdefault(part.ep_name, [])
            kinds += (node.op_type for node in part.get_nodes())
        return session

    library.InferenceSession = recording
    return placed


def run(artifact, workloads, *, capacity=None, arena_each=False, planned_reuse=False):
    """`arena_each` brings back the options of the first release, and `planned_reuse` a default."""
    counts = cuda_stub.counts()
    counts.capacity = capacity or counts.capacity
    if arena_each:
        ort._share_memory = lambda *_: None
        ort._PROVIDERS["cuda"][1]["arena_extend_strategy"] = "kSameAsRequested"
    if planned_reuse:
        share = ort._share_memory

        def with_reuse(library, options):
            share(library, options)
            options.enable_mem_reuse = True

        ort._share_memory = with_reuse
    found = {"placed": watch_placement()}
    model = loading.from_artifact(artifact, "cuda").load()
    found["loaded"], passes = counts.now(), watch_passes(model, counts)
    for name in workloads:
        films, errors = Films(model.config), set()
        for requests in globals()[name](films):
            errors |= {reply.text for reply in model.answer(requests, films) if reply.failed}
        found[name] = {**counts.now(), "errors": sorted(errors), "passes": passes[:]}
        found[name]["halved"] = model.halved_batches
        passes.clear()
    return found


if __name__ == "__main__":
    artifact, workloads, options = pickle.load(sys.stdin.buffer)
    json.dump(run(artifact, workloads, **options), sys.stdout)
