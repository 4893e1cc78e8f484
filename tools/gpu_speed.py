"""The GPU check's speeds, at LLaVA-Med's 7B shape: each backend against the fair peers."""

import argparse
import gc
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import torch

import random_checkpoints
from gpu_log import attempt
from gpu_workloads import answered, closed, drafts
from overread.core.messages import Images, Request
from overread.core.progress import unwatched
from overread.core.provenance import ParityPending, Provenance
from overread_models import capacity, loading
from overread_models.artifact import Artifact, hashes
from overread_models.decoding.decode import Decoder
from overread_models.export import running
from overread_models.export.baselines import CachedPrefixBaseline, GenerateBaseline
from overread_models.export.checkpoint import assemble
from overread_models.export.onnx_graphs import write_graphs
from overread_models.export.published import DTYPES
from overread_models.families import family_named

_Answer: TypeAlias = Callable[[Sequence[Request], Images], object]


class _Seconds(NamedTuple):
    film: float
    drafts: float


def check_speed(backends: Sequence[str], options: argparse.Namespace, scratch: Path) -> bool:
    device, precision = options.device, "fp16" if options.device == "cuda" else "fp32"
    config, processor = random_checkpoints.llava(real_size=not options.tiny)
    with torch.device(device):
        model = random_checkpoints.random_model(config, processor, DTYPES[precision])
    checkpoint = assemble(family_named("llava"), model, processor, precision)
    print(
        f"Seconds for a film's 42 closed questions, and for {options.drafts} drafts of "
        f"{options.tokens} tokens: LLaVA, {model.num_parameters() / 1e9:.2f}B, {precision}"
    )
    threads = torch.get_num_threads()
    scorer, writer = CachedPrefixBaseline(checkpoint), GenerateBaseline(checkpoint)
    torch.set_num_threads(threads)  # they take every core, and both sides must have the same
    peer = _timed(scorer.logits, writer.answer, options)
    del scorer, writer
    model.set_attn_implementation("eager")
    print(f"  {'transformers':14}{peer.film:8.3f}{peer.drafts:8.1f}   cached prefix; one batch")

    def measure(backend: str, load: Callable[[], Decoder]) -> bool:
        answer = partial(answered, decoder := load())
        ours, work = _timed(answer, answer, options), decoder.network.work
        print(
            f"  {backend:14}{ours.film:8.3f}{ours.drafts:8.1f}   {peer.film / ours.film:.1f} and "
            f"{peer.drafts / ours.drafts:.1f} times as fast; {work['generation_passes']} passes of "
            f"generation, {decoder.halved_batches} batches halved{_memory_in_use(device)}"
        )
        return not decoder.halved_batches

    def check(backend: str, load: Callable[[], Decoder]) -> bool:
        gc.collect()
        torch.cuda.empty_cache()
        return attempt(f"  {backend:14}", partial(measure, backend, load))

    passed = ["torch" not in backends or check("torch", partial(running.decoder, checkpoint))]
    if converted := [backend for backend in backends if backend != "torch"]:
        (folder := scratch / "speed").mkdir()
        checkpoint.model.cpu()  # the GPU has memory for one copy
        write_graphs(checkpoint, folder, unwatched)
        runtime_config, files = checkpoint.runtime_config, hashes(folder)
        source = Provenance(name="random", revision=None, licence=None, files={})
        unchecked = ParityPending(reason="it is only timed")
        del checkpoint, model
        for backend in converted:
            made = Artifact(folder, backend, runtime_config, source, unchecked, files)
            passed.append(check(backend, lambda m=made: loading.from_artifact(m, device).load()))
    return all(passed)


def _timed(score: _Answer, write: _Answer, options: argparse.Namespace) -> _Seconds:
    """Time both kinds of work with their preprocessing, each after a little of it to warm up."""
    warm_up, *films = map(closed, range(options.images + 1))
    score(*warm_up)
    film = sum(_seconds(score, *each) for each in films) / len(films)
    write(*drafts([4] * options.drafts))
    return _Seconds(film, _seconds(write, *drafts([options.tokens] * options.drafts)))


def _seconds(answer: _Answer, requests: Sequence[Request], images: Images) -> float:
    started = time.perf_counter()
    answer(requests, images)
    return time.perf_counter() - started


def _memory_in_use(device: str) -> str:
    if device != "cuda":
        return ""
    free, total = torch.cuda.mem_get_info()
    return f"; {(total - free) / capacity.GB:.1f} GB of the GPU in use"
