"""Transformers whose matrix products run on 8-bit integers, on x86 processors."""

import copy

import torch
from torch import Tensor, nn

from kbexpand.model.batch import Batch, Passage
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.model.transformer import Layer, Transformer

_LOWEST_GELU = -0.17
_LARGEST_PAIR = 127
"""AVX2 adds neighbouring products in 16 bits. With this limit on the sum of their weights, it never clips."""
_SAMPLE_LENGTHS = (4, 4, 8, 8, 16, 16, 32, 32, 32, 32)


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), None)


def _multiply(codes: Tensor, packed: Tensor, scales: Tensor, zeros: Tensor, bias: Tensor) -> Tensor:
    inputs = codes, 1.0, 0, packed, scales, zeros, bias
    return torch.ops.onednn.qlinear_pointwise(*inputs, 1.0, 0, torch.float32, "none", [], "")


def try_int8() -> None:
    """Call the private operators of torch that this module needs."""
    codes = torch.ones(1, 2, dtype=torch.uint8)
    zeros = torch.zeros(2, dtype=torch.long)
    _multiply(codes, _pack(torch.ones(2, 2)), torch.ones(2), zeros, torch.ones(2))


class Int8Linear(nn.Module):
    """Each token has its own scale, so that the rest of its batch does not set its precision."""

    def __init__(self, linear: nn.Linear, sample: Tensor, after_gelu: bool) -> None:
        """`sample` [tokens, inputs] shows which inputs run large: the weights take half of their range."""
        super().__init__()
        weight = linear.weight.detach()
        if after_gelu:
            centre = torch.full_like(sample[0], _LOWEST_GELU)
            spread = torch.ones_like(sample[0])
        else:
            centre = sample.mean(dim=0)
            spread = ((sample - centre).abs().amax(0).clamp(min=1e-3) / (weight.abs().amax(0) + 1e-5)).sqrt()
        self._gain = 1 / spread
        self._shift = -centre / spread
        self._after_gelu = after_gelu
        wide = weight * spread
        pairs = wide.unflatten(1, (-1, 2)).sum(dim=2).abs().amax(1)
        self._scales = torch.maximum(wide.abs().amax(1) / 127, pairs / _LARGEST_PAIR).clamp(min=1e-12)
        rounded = (wide / self._scales[:, None]).round()
        self._packed = _pack(rounded)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        # The kernel takes unsigned inputs. This takes their offset out again.
        offset, self._levels = (0, 255) if after_gelu else (128, 127)
        self._less_offset = -offset * rounded.sum(dim=1) * self._scales
        # With a scalar here, torch takes a far slower loop.
        self._rounding = torch.full_like(centre, offset + 0.5)
        # Rounding the weights must not move the output of an average token.
        average = sample.mean(dim=0)
        moved = (rounded * self._scales[:, None]) @ torch.addcmul(self._shift, average, self._gain)
        self._bias = linear.bias.detach() + weight @ average - moved

    def forward(self, states: Tensor) -> Tensor:
        """Return the product in single precision. After a GELU, `states` is overwritten."""
        if self._after_gelu:
            states = states.sub_(_LOWEST_GELU)
            largest = states.amax(dim=1, keepdim=True)
        else:
            states = torch.addcmul(self._shift, states, self._gain)
            largest = states.abs().amax(dim=1, keepdim=True)
        step = largest.clamp_(min=1e-6) / self._levels
        # NumPy's cast is three times as fast as torch's. Adding a half makes it round.
        scaled = torch.addcmul(self._rounding, states, step.reciprocal(), out=states)
        codes = torch.from_numpy(scaled.numpy().astype("uint8"))
        sums = _multiply(codes, self._packed, self._scales, self._zeros, self._less_offset)
        return torch.addcmul(self._bias, sums, step, out=sums)


class Int8Layer(Layer):
    """A layer for inference, whose matrices multiply in int8."""

    def attend(self, projected: Tensor, batch: Batch, first: int) -> Tensor:
        """A passage is padded by its own length alone, and not by the longest of its batch.

        Padding changes the last bits of a sum, and rounding to int8 would magnify that. A link's score would
        then depend on the rest of its batch.
        """
        tokens = len(projected)
        width = projected.shape[1] // 3
        read = torch.empty(tokens + 1, width)  # The last row takes what the padding reads.
        for sources, present, targets in batch.even_grids:
            cells = projected.index_select(0, sources).view(
                len(present), -1, 3, self.heads, width // self.heads
            )
            attended = self.attention(cells.permute(2, 0, 3, 1, 4), present)
            read.index_copy_(0, targets, attended.transpose(1, 2).reshape(-1, width))
        return read[first:tokens]


@torch.no_grad()
def in_int8(transformer: Transformer, tokenizer: Tokenizer) -> Transformer:
    """A copy. It is calibrated on seeded random tokens, so every process has the same."""
    samples = dict[str, Tensor]()

    def recording(name: str, linear: nn.Linear) -> nn.Linear:
        linear = copy.deepcopy(linear, {id(weight): weight for weight in linear.parameters()})
        linear.register_forward_pre_hook(lambda _, inputs: samples.update({name: inputs[0]}))
        return linear

    probe = transformer.with_layers(Layer, recording)
    seeded = torch.Generator().manual_seed(0)
    vocabulary = transformer.words.num_embeddings
    drawn = (torch.randint(vocabulary, (length,), generator=seeded).tolist() for length in _SAMPLE_LENGTHS)
    probe(Batch.of([Passage([tokenizer.cls, *ids, tokenizer.sep], [(1, 2)]) for ids in drawn]))
    return transformer.with_layers(
        Int8Layer, lambda name, linear: Int8Linear(linear, samples[name], after_gelu=name.endswith("down"))
    )
