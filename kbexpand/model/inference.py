"""A model whose weights no longer change, in the forms that run fastest on this machine."""

import copy
import logging
from collections.abc import Callable
from functools import cache, cached_property
from typing import TypeVar

import torch
from torch import nn

from kbexpand.model.base import Model
from kbexpand.model.bfloat16 import in_bfloat16, try_bfloat16
from kbexpand.model.encoders import Encoder
from kbexpand.model.int8 import Int8Layer, in_int8, try_int8
from kbexpand.model.paper.network import EDModel
from kbexpand.model.precision import has_bfloat16, precision, wants_int8
from kbexpand.model.transformer import Transformer

log = logging.getLogger(__name__)

Module = TypeVar("Module", bound=nn.Module)
Part = TypeVar("Part", EDModel, Encoder)


class Inference:
    """Each form is made at its first use, and leaves the model as it was."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._copies = dict[tuple[object, ...], Transformer]()

    @cached_property
    def for_linking(self) -> Model:
        """Never in bfloat16, in which a score would depend on the rest of its batch."""
        model = self._model
        parts = {name: self._in_int8(getattr(model, name)) for name in model.linking_parts}
        return _with_parts(model, **parts)

    def for_rows(self, encoder: Encoder) -> Encoder:
        """Rows are more exact in bfloat16, so int8 is their default only where the processor lacks that."""
        device = encoder.head.weight.device
        if precision() or not has_bfloat16(device):
            return self._in_int8(encoder)
        if device.type == "cpu" and _works(try_bfloat16):
            return self._converted(encoder, in_bfloat16)
        return encoder

    def _in_int8(self, part: Part) -> Part:
        """Each goes by its own device: training moves only some of them to the GPU."""
        is_wanted = wants_int8(part.head.weight.device, self._model.config.shape.width)
        return self._converted(part, self._quantise) if is_wanted and _works(try_int8) else part

    def _quantise(self, transformer: Transformer) -> Transformer:
        return in_int8(transformer, self._model.tokenizer)

    def _converted(self, part: Part, convert: Callable[[Transformer], Transformer]) -> Part:
        if isinstance(part.transformer.layers[0], Int8Layer):
            return part
        # An untrained model's three transformers share their weights, and so one copy.
        key = convert.__name__, *(weight.data_ptr() for weight in part.transformer.parameters())
        if key not in self._copies:
            self._copies[key] = convert(part.transformer)
        return _with_parts(part, transformer=self._copies[key])


@cache
def _works(try_operators: Callable[[], None]) -> bool:
    """Any release of torch may drop or change a private operator. A model left as it is uses none."""
    try:
        try_operators()
    except (AttributeError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        log.warning("torch %s lacks a fast operator, so slower ones are used (%s).", torch.__version__, cause)
        return False
    return True


def _with_parts(module: Module, **parts: nn.Module) -> Module:
    changed = copy.copy(module)
    changed._modules = module._modules | parts
    return changed
