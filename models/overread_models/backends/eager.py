"""The torch backend, on the CPU or on CUDA. It runs eagerly the stages that conversion exports."""

from collections.abc import Mapping

import torch

from overread_models.backends import READ_ON_HOST, Tensor, failures
from overread_models.export.stages import Stage
from overread_models.export.upcast import quick_on_cpu


class EagerGraph:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._module = stage.module()
        self._device = stage.model.device
        self._empty = {n: x[:, :, :0] for n, x in stage.inputs.items() if n.startswith("past")}

    def run(self, feeds: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        given = {**self._empty, **feeds}
        try:
            with torch.inference_mode(), quick_on_cpu(self._stage.model):
                inputs = (
                    torch.as_tensor(given[n], device=self._device) for n in self._stage.inputs
                )
                outputs = zip(self._stage.outputs, self._module(*inputs), strict=True)
                return {name: t.cpu().numpy() if name in READ_ON_HOST else t for name, t in outputs}
        except (RuntimeError, MemoryError) as error:
            raise failures.explained("torch", error, on_gpu=self._device.type == "cuda") from error
