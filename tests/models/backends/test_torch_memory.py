"""torch's scratch memory at real size, from meta tensors, which have shapes and no values."""

import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import hollow_models
from overread_models import capacity
from overread_models.dimensions import PUBLISHED
from overread_models.export.stages import stages

pytestmark = pytest.mark.slow


class Peak(TorchDispatchMode):
    """Counts the bytes of the tensors that operators have made, for as long as they live."""

    held = most = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        made = operator(*args, **kwargs or {})
        given = {id(each) for each in storages((args, kwargs))}
        for storage in storages(made):
            if id(storage) not in given:
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return made

    def _add(self, size):
        self.held += size
        self.most = max(self.most, self.held)


def storages(tree):
    return [each.untyped_storage() for each in tree_leaves(tree) if torch.is_tensor(each)]


@pytest.mark.parametrize(
    ("name", "family", "precision", "capacity_of_prompts"),
    [
        ("MedGemma 4B", "gemma3", "bf16", 3072),
        ("LLaVA-Med 7B", "llava", "fp16", 4096),
        ("Lingshu 7B", "qwen2_5_vl", "bf16", 12_288),
    ],
)
def test_the_largest_passes_keep_within_doctors_scratch(
    name, family, precision, capacity_of_prompts
):
    checkpoint, model = hollow_models.checkpoint(family, precision, "meta"), PUBLISHED[name]
    hollow_models.cut_tower(checkpoint.model)
    lengths = dict.fromkeys(("rows", "new", "reads"), 512) | {"slots": 1, "options": 32}
    lengths |= {"capacity": capacity_of_prompts, "patches": 10_240, "windows": 160}
    every, peaks = stages(checkpoint), {}
    for graph in ("vision", "decoder-001", "head"):
        stage, inputs = every[graph], []
        for feed, example in stage.inputs.items():
            axes = stage.axes.get(feed, {})
            shape = [
                lengths[axes[n]] if n in axes else size for n, size in enumerate(example.shape)
            ]
            inputs.append(torch.empty(shape, dtype=example.dtype, device="meta"))
        with torch.no_grad(), Peak() as peak:
            stage.module()(*inputs)
        peaks[graph] = peak.most
    allowed = capacity.on_gpu(model, "torch", capacity.usual_tokens(model)).scratch
    assert allowed / 2 < max(peaks.values()) < allowed
    if family == "qwen2_5_vl":  # with every head's scores at once, it was 24 GB
        assert peaks["vision"] < 1.5 * capacity.GB
