"""The transformer's input: passages of words and slots, packed with no padding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

Span = tuple[int, int]
_VECTOR = 16
"""The numbers in the processor's widest register."""


@dataclass(frozen=True)
class Passage:
    """Word tokens, special ones included, and for each slot the tokens of its mention, end exclusive."""

    words: Sequence[int]
    slots: Sequence[Span] = ()
    states: np.ndarray | None = field(default=None, compare=False)
    """[words, width]: the base's outputs. An adapter reads these, and its passages have no special tokens."""

    def __len__(self) -> int:
        return len(self.words) + len(self.slots)


@dataclass(frozen=True)
class Batch:
    """Passages as one run of tokens: all their words, then all their slots.

    Only attention sees them as a padded grid, so padding costs no matrix product.
    """

    words: Tensor  # [words]
    positions: Tensor  # [words]
    word_starts: Tensor  # [passages]: each passage's first word
    slot_starts: Tensor  # [passages]: each passage's first slot
    span_words: Tensor  # [words in spans]: indexes into `words`, slot after slot
    span_starts: Tensor  # [slots]: each slot's first entry in `span_words`
    cells: Tensor  # [tokens]: each token's place in the flattened grid
    grid: Tensor  # [passages, longest]: the token in each cell, or -1
    slot_grid: Tensor  # [passages, most slots]: the slots alone in a grid, padded with the first
    slot_cells: Tensor  # [slots]: each slot's place in that grid, flattened
    states: Tensor  # [words, width], or empty

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> "Batch":
        """Return the batch of these passages."""
        word_counts = np.array([len(p.words) for p in passages])
        slot_counts = np.array([len(p.slots) for p in passages])
        spans = np.array([span for p in passages for span in p.slots], dtype=np.int64).reshape(-1, 2)
        span_lengths = spans[:, 1] - spans[:, 0]
        word_starts = _starts(word_counts)
        rows = np.arange(len(passages)) * (longest := int((word_counts + slot_counts).max()))
        cells = np.concatenate([ranges(rows, word_counts), ranges(rows + word_counts, slot_counts)])
        grid = np.full(len(passages) * longest, -1)
        grid[cells] = np.arange(len(cells))
        slot_cells = ranges(np.arange(len(passages)) * (most := int(slot_counts.max())), slot_counts)
        slot_grid = np.zeros(len(passages) * most, int)
        slot_grid[slot_cells] = np.arange(len(slot_cells))
        states = np.concatenate([p.states for p in passages if p.states is not None] or [np.empty(0)])
        arrays = (
            np.concatenate([p.words for p in passages]),
            ranges(np.zeros_like(rows), word_counts),
            word_starts,
            _starts(slot_counts),
            ranges(np.repeat(word_starts, slot_counts) + spans[:, 0], span_lengths),
            _starts(span_lengths),
            cells,
            grid.reshape(len(passages), longest),
            slot_grid.reshape(len(passages), most),
            slot_cells,
        )
        return cls(*[*(torch.from_numpy(array).long() for array in arrays), torch.from_numpy(states).float()])

    def to(self, device: torch.device) -> "Batch":
        """Return a copy on that device."""
        return Batch(*(getattr(self, each.name).to(device) for each in fields(self)))

    @cached_property
    def even_grids(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        """`grid`, cut into runs of passages whose own lengths are padded to one size.

        For each cell: the token to read, whether that is its own, and the token to write, or one past all.
        """
        grids = []
        start = 0
        for size, run in groupby(map(_padded, (self.grid >= 0).sum(dim=1).tolist())):
            grid = self.grid[start : (start := start + len(list(run)))]
            grid = torch.nn.functional.pad(grid, (0, size - grid.shape[1]), value=-1)
            cells = grid.flatten()
            grids.append((cells.clamp(min=0), (grid >= 0)[:, None, None], cells % (len(self.cells) + 1)))
        return grids


def _padded(length: int) -> int:
    """Attention is twice as fast on whole vectors, unless they are mostly padding."""
    return length if 3 * length < _VECTOR else length + -length % _VECTOR


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def ranges(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`range(first, first + length)` for each pair, joined."""
    return np.repeat(firsts - _starts(lengths), lengths) + np.arange(lengths.sum())


def by_length(passages: Sequence[Passage], device: torch.device) -> Iterator[tuple[list[int], Batch]]:
    """Batches of passages of like length, each with the indexes of its members."""
    budget = 1024 if device.type == "cpu" else 32768  # Tokens. A CPU is fastest while they fit its cache.
    order = sorted(range(len(passages)), key=lambda index: -len(passages[index]))
    start = 0
    while start < len(order):
        members = order[start : start + max(1, budget // len(passages[order[start]]))]
        start += len(members)
        yield members, Batch.of([passages[index] for index in members]).to(device)


def slot_batches(passages: Sequence[Passage], device: torch.device) -> Iterator[tuple[np.ndarray, Batch]]:
    """Yield batches of passages of like length, each with its slots' places among all the passages' slots."""
    counts = np.array([len(passage.slots) for passage in passages])
    firsts = _starts(counts)
    for members, batch in by_length(passages, device):
        yield ranges(firsts[members], counts[members]), batch


def run_means(states: Tensor, starts: Tensor) -> Tensor:
    """The mean of each run of `states` [n, width] that begins at one of `starts`."""
    everything = torch.arange(len(states), device=states.device)
    return torch.nn.functional.embedding_bag(everything, states, starts, mode="mean")


def without_overlaps(spans: Sequence[Span], order: Iterable[int]) -> list[int]:
    """Return the numbers of the spans that overlap none which was kept before them, in this order."""
    is_taken = bytearray(max((end for _, end in spans), default=0))
    kept = []
    for number in order:
        start, end = spans[number]
        if not any(is_taken[start:end]):
            is_taken[start:end] = b"\1" * (end - start)
            kept.append(number)
    return kept
