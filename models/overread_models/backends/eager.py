"""The torch backend, on the CPU or on CUDA. It runs eagerly the stages that conversion exports."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray

from overread_models.backends import NOWHERE, READ_ON_HOST, Tensor, failures
from overread_models.export.stages import Stage
from overread_models.export.upcast import quick_on_cpu


class EagerGraph:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._module = stage.module()
        self._device = stage.model.device

    def run(
        self, feeds: Mapping[str, Tensor], into: Mapping[str, Tensor] = NOWHERE
    ) -> Mapping[str, Tensor]:
        with self._running(), quick_on_cpu(self._stage.model):
            inputs = (self._on_device(feeds[name]) for name in self._stage.inputs)
            outputs = dict(zip(self._stage.outputs, self._module(*inputs), strict=True))
            for name in into.keys() & outputs.keys():
                if (tensor := outputs.pop(name)) is not into[name]:
                    into[name].copy_(tensor)
            return {n: t.cpu().numpy() if n in READ_ON_HOST else t for n, t in outputs.items()}

    def upload(self, feeds: Mapping[str, NDArray[Any]]) -> Mapping[str, Tensor]:
        with self._running():
            return {name: self._on_device(array) for name, array in feeds.items()}

    def allocate(self, slots: int, capacity: int) -> Mapping[str, Tensor]:
        zeros = {}
        with self._running():
            for name, example in self._stage.inputs.items():
                if example.is_floating_point():
                    varies = self._stage.axes[name]
                    shape = [
                        capacity if axis in varies else n for axis, n in enumerate(example.shape)
                    ]
                    zeros[name] = example.new_zeros((slots, *shape[1:]), device=self._device)
        return zeros

    def _on_device(self, tensor: Tensor) -> torch.Tensor:
        return torch.as_tensor(tensor).to(self._device, non_blocking=True)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with torch.inference_mode():
                yield
        except (RuntimeError, MemoryError) as error:
            raise failures.explained("torch", error, on_gpu=self._device.type == "cuda") from error
