"""A CUDA device with no GPU behind it, so that a mismatch of devices fails on any machine.

torch's own fake tensors have no values, and linking branches on values. These are ordinary tensors whose
memory is marked. They say that they are on cuda:0, and refuse what a real one would: meeting a tensor of
the CPU, and becoming a NumPy array. It shows nothing about kernels, memory, NCCL or speed.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
_FACTS = {"device": GPU, "is_cuda": True, "is_cpu": False}
_BETWEEN_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"}
_INDEXING = {"__getitem__", "__setitem__"}


def _is_on_gpu(tensor: Tensor) -> bool:
    return not tensor.is_mkldnn and hasattr(tensor.untyped_storage(), "on_gpu")


def _tensors(tree: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _marked(result: Any) -> Any:
    for tensor in _tensors(result):
        tensor.untyped_storage().on_gpu = True
    return result


def _is_gpu(device: object) -> bool:
    return isinstance(device, int) or str(device).startswith("cuda")


def _moved(tensor: Tensor, to_gpu: bool) -> Tensor:
    if _is_on_gpu(tensor) == to_gpu:
        return tensor
    return _marked(tensor.clone()) if to_gpu else tensor.clone()


def _to(tensor: Tensor, *arguments: Any, **options: Any) -> Tensor:
    options.pop("copy", None)
    device, dtype, *_ = torch._C._nn._parse_to(*arguments, **options)
    like = next(iter(_tensors(arguments)), None if device else tensor)
    converted = tensor.to(dtype or tensor.dtype)
    converted = _marked(converted) if _is_on_gpu(tensor) else converted
    return _moved(converted, _is_gpu(device) if like is None else _is_on_gpu(like))


class _Mode(TorchFunctionMode):
    def __torch_function__(
        self, call: Callable, types: Any, arguments: tuple = (), options: Any = None
    ) -> Any:
        name, options = getattr(call, "__name__", ""), dict(options or {})
        if name == "to":
            return _to(*arguments, **options)
        if name in ("cpu", "cuda"):
            return _moved(arguments[0], name == "cuda")
        if name in _BETWEEN_DEVICES:
            return call(*arguments, **options)
        if (device := options.get("device")) is not None and str(device) != "meta":
            made = call(*arguments, **options | {"device": "cpu"})
            return _moved(made, _is_gpu(device))
        given = _tensors((arguments, options))
        if not any(map(_is_on_gpu, given)):
            return call(*arguments, **options)
        if name == "__get__" and (fact := call.__self__.__name__) in _FACTS:
            return _FACTS[fact]
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in _INDEXING and _is_on_gpu(arguments[0]):  # Its indexes may be on the CPU.
            given = _tensors(arguments[2:])
        elif name == "__deepcopy__":  # Its other argument is all that has been copied so far.
            if not _is_on_gpu(arguments[0]):
                return call(*arguments)
            given = []
        if any(tensor.dim() and not _is_on_gpu(tensor) for tensor in given):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu"
            )
        return _marked(call(*arguments, **options))


@contextmanager
def fake_gpu() -> Iterator[None]:
    """Within the block, and in this thread, torch has one GPU. It has bfloat16."""
    autocast = torch.autocast
    answers = {"is_available": True, "current_device": 0, "is_bf16_supported": True}
    answers |= {"is_current_stream_capturing": False}
    with (
        mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES="0"),
        mock.patch.multiple(torch.cuda, **{name: mock.Mock(return_value=v) for name, v in answers.items()}),
        mock.patch("torch.autocast", lambda _, *given, **options: autocast("cpu", *given, **options)),
        # In a build for CUDA, an optimiser's step would ask the driver for its stream.
        mock.patch("torch.accelerator.current_accelerator", return_value=None),
        _Mode(),
    ):
        yield
