"""This module runs chosen operations of a half-precision model in fp32, and rounds them back."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class _Upcast(TorchFunctionMode):
    def __init__(self, operations: Sequence[object], when: Callable[[torch.Tensor], bool]) -> None:
        super().__init__()
        self._operations = operations
        self._when = when

    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func not in self._operations or not self._when(args[0]):
            return func(*args, **kwargs or {})
        wide = (arg.float() if isinstance(arg, torch.Tensor) else arg for arg in args)
        return func(*wide, **kwargs or {}).to(args[0].dtype)


def within_standard_onnx(model: Any) -> AbstractContextManager[object]:
    """Upcast convolution and pooling, which ONNX lacks in bf16 before opset 22."""
    if model.dtype != torch.bfloat16:
        return nullcontext()
    return _Upcast((torch.conv2d, functional.avg_pool2d), lambda _: True)


def quick_on_cpu(model: Any) -> AbstractContextManager[object]:
    """Upcast matrix products on a CPU, where half precision is usually many times slower.

    Both ways sum in fp32. A single row is left alone, since upcasting the weights would cost more
    than it saves.
    """
    if model.dtype == torch.float32 or model.device.type != "cpu":
        return nullcontext()
    products = (functional.linear, torch.matmul, torch.Tensor.matmul, torch.conv2d, torch.conv3d)
    return _Upcast(products, lambda rows: bool(rows.numel() > rows.shape[-1]))
