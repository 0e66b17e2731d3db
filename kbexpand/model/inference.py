"""A model whose weights no longer change, in the forms that run fastest on this machine."""

import copy
from functools import cached_property
from typing import TypeVar

from torch import nn

from kbexpand.model.ed import EDModel
from kbexpand.model.encoders import Encoder
from kbexpand.model.int8 import Int8Layer, in_int8
from kbexpand.model.model import Model
from kbexpand.model.precision import has_bfloat16, precision, wants_int8
from kbexpand.model.transformer import Transformer

Module = TypeVar("Module", bound=nn.Module)
Part = TypeVar("Part", EDModel, Encoder)


class Inference:
    """Each form is made at its first use, and leaves the model as it was."""

    def __init__(self, model: Model) -> None:
        self._model, self._quantised = model, dict[tuple[int, ...], Transformer]()

    @cached_property
    def for_linking(self) -> Model:
        """Never in bfloat16, in which a score would depend on the rest of its batch."""
        model = self._model
        linker = _with_parts(model, ed=self._in_int8(model.ed), description=self._in_int8(model.description))
        linker.only_links = True
        return linker

    def for_rows(self, encoder: Encoder) -> Encoder:
        """Rows are more exact in bfloat16, so int8 is their default only where the processor lacks that."""
        is_exact = has_bfloat16(encoder.head.weight.device) and not precision()
        return encoder if is_exact else self._in_int8(encoder)

    def _in_int8(self, part: Part) -> Part:
        """Each goes by its own device: training moves only some of them to the GPU."""
        is_done = isinstance(part.transformer.layers[0], Int8Layer)
        if is_done or not wants_int8(part.head.weight.device, self._model.config.shape.width):
            return part
        # An untrained model's three transformers share their weights, and so one copy.
        key = tuple(weight.data_ptr() for weight in part.transformer.parameters())
        if key not in self._quantised:
            self._quantised[key] = in_int8(part.transformer, self._model.tokenizer)
        return _with_parts(part, transformer=self._quantised[key])


def _with_parts(module: Module, **parts: nn.Module) -> Module:
    changed = copy.copy(module)
    changed._modules = module._modules | parts
    return changed
