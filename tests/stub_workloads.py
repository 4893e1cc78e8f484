"""Drives a converted model over the counting stub, in the Python that has onnxruntime-gpu.

    LD_LIBRARY_PATH=STUB python tests/stub_workloads.py PICKLED_ARTIFACT WORKLOAD...

It prints the counts of each workload as JSON.
"""

import itertools
import json
import pickle
import sys
from pathlib import Path

from PIL import Image

import cuda_stub
from overread.core.cohort import YES_NO, ImageRef
from overread.core.messages import Continuations, Embed, Generate, NextToken, Request, Turn
from overread_models import loading

DRAFTS, DRAFT_TOKENS = 32, 512

_numbers = itertools.count()


class Films(dict):
    """Each is different. Their shapes differ too, and all are at or near Qwen's limit."""

    def new(self):
        n = next(_numbers)
        self[ref := ImageRef(str(n))] = Image.new("RGB", (1792 - 28 * (n % 4), 1120), (n, 0, 0))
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
    for images, words in ((2, 300), (3, 700), (3, 1400)):
        study = [film, *(films.new() for _ in range(images - 1))]
        yield [
            ask(want, *shown, text(words), text(20, n))
            for shown in (study, study[::-1])
            for n in range(8)
            for want in (NextToken(YES_NO), Generate(8))
        ]


def drafts(films):
    yield [ask(Generate(DRAFT_TOKENS), films.new(), text(150)) for _ in range(DRAFTS)]


def long_drafts(films):
    """Drafts of the longest studies fill the cache, whatever their number."""
    study = [films.new() for _ in range(3)]
    yield [ask(Generate(65), *study, text(1900), text(4, n)) for n in range(DRAFTS)]


def whole_context(films):
    """Two prompts that nearly fill the context, each with a reply."""
    film = films.new()
    for start in range(2):
        yield [ask(Generate(4), film, text(29_000, start), text(4, n)) for n in range(2)]


def question(films):
    yield [ask(NextToken(YES_NO), films.new(), text(20, n)) for n in range(8)]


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


def main(artifact, *workloads):
    counts = cuda_stub.counts()
    model = loading.from_artifact(pickle.loads(Path(artifact).read_bytes()), "cuda").load()
    found, passes = {"loaded": counts.now()}, watch_passes(model, counts)
    for name in workloads:
        films, errors = Films(), set()
        for requests in globals()[name](films):
            errors |= {reply.text for reply in model.answer(requests, films) if reply.failed}
        found[name] = {**counts.now(), "errors": sorted(errors), "passes": passes[:]}
        found[name]["halved"] = model.halved_batches
        passes.clear()
    model.close()
    print(json.dumps({**found, "closed": counts.now()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
