"""The default ED model: a few layers of slots on top of the frozen base, and an adapter for each encoder.

The words do not read the slots, so linking reads a text once, and a round of decoding computes only slots.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.batch import Batch, Passage, run_means, slot_batches
from kbexpand.model.matrix import SHARPNESS
from kbexpand.model.transformer import Transformer
from kbexpand.records.abandoning import stop_if_abandoned

_LAYERS = 2
_HEADS = 8
_HEAD_WIDTH = 32
_DISTANCES = (1, 2, 3, 4, 6, 9, 14, 22, 36, 64)
"""A token's distance from a slot counts as how many of these it reaches, on either side."""


class EDAdapter(nn.Module):
    """All that the default model learns on top of its base."""

    def __init__(self, width: int) -> None:
        """Until it is trained, `m` is the direction of the mention's words, and rows stay as they are."""
        super().__init__()
        self.spelling = _silent(width, width)
        self.entity = nn.Parameter(torch.zeros(width))
        self.mask = nn.Parameter(torch.zeros(width))
        self.dropout = nn.Dropout(0.0)
        self.layers = nn.ModuleList(_SlotLayer(width) for _ in range(_LAYERS))
        self.head = _silent(width, width)
        self.description = _RowAdapter(width)
        self.hyperlink = _RowAdapter(width)

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        """Return the adapter that has this `state_dict`."""
        with torch.device("meta"):
            adapter = cls(len(state["mask"]))
        adapter.load_state_dict({name: x.float().clone() for name, x in state.items()}, assign=True)
        return adapter.eval()

    def forward(
        self, batch: Batch, vocabulary: Tensor, rows: Tensor | None = None, masked: Tensor | None = None
    ) -> Tensor:
        """The paper's `m` for each slot, [slots, width]. The batch must hold its words' `states`.

        `vocabulary` is the base's word embeddings. A slot reads its entry of `rows` [slots, width] unless
        `masked` [slots]. By default all are masked.
        """
        words = _normed(batch.states)
        spelt = vocabulary.detach()[batch.words[batch.span_words]]
        slots = _normed(run_means(words[batch.span_words], batch.span_starts))
        slots = self.dropout(slots) + self.spelling(
            self.dropout(_normed(run_means(spelt, batch.span_starts)))
        )
        entities: Tensor = self.mask
        if rows is not None and masked is not None:
            entities = torch.where(masked[:, None], self.mask, self.entity * _normed(rows))
        slots = slots + entities
        relations = _relations(batch)
        words = words.index_select(0, batch.grid.clamp(0, len(words) - 1).flatten()).unflatten(
            0, batch.grid.shape
        )
        for layer in self.layers:
            slots = layer(slots, words, batch, relations)
        slots = _normed(slots)
        return (slots + self.head(slots)).float() * (SHARPNESS / math.sqrt(slots.shape[1]))

    def rows(self, pairs: Tensor, shares: Tensor) -> Tensor:
        """B‴, from the encoders' two estimates [entities, 2, width] and the second one's share in each."""
        return torch.lerp(self.description(pairs[:, 0]), self.hyperlink(pairs[:, 1]), shares[:, None])

    @torch.no_grad()
    def read(
        self, windows: Sequence[Passage], base: Transformer, shown: np.ndarray | None = None
    ) -> np.ndarray:
        """Return `m` for the windows' slots. A slot reads its row of `shown`, unless that is zeros."""
        device = self.mask.device
        mentions = np.empty((sum(len(window.slots) for window in windows), len(self.mask)), np.float32)
        for slots, batch in slot_batches(windows, device):
            stop_if_abandoned()
            rows = None if shown is None else torch.from_numpy(shown[slots]).to(device)
            masked = None if rows is None else ~rows.any(dim=1)
            mentions[slots] = self(batch, base.words.weight, rows, masked).cpu().numpy()
        return mentions

    @torch.no_grad()
    def entity_rows(self, estimates: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return what `rows` does, for arrays. The hyperlink estimates that have no share are not read."""
        pairs = torch.from_numpy(estimates).float().to(self.mask.device)
        rows = self.description(pairs[:, 0]).cpu().numpy()
        linked = np.flatnonzero(shares)
        if len(linked):
            hyperlinks = self.hyperlink(pairs[:, 1][torch.from_numpy(linked)]).cpu().numpy()
            rows[linked] += shares[linked, None] * (hyperlinks - rows[linked])
        return rows


class _RowAdapter(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.Linear(width, 4 * width // 3)
        self.down = _silent(4 * width // 3, width)
        self.dropout = nn.Dropout(0.0)

    def forward(self, estimates: Tensor) -> Tensor:
        change = self.down(F.gelu(self.up(self.dropout(_normed(estimates)))))
        return estimates + change.float() / math.sqrt(estimates.shape[1])


class _SlotLayer(nn.Module):
    """Attention from the slots to the words and to each other, and then a feed-forward network.

    There are far more words than slots, so keys and values are projected on the slots' side.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, _HEADS * _HEAD_WIDTH)
        self.out = _silent(_HEADS * _HEAD_WIDTH, width)
        limit = math.sqrt(3 / width)
        self.keys, self.values = (
            nn.Parameter(torch.empty(_HEADS, _HEAD_WIDTH, width).uniform_(-limit, limit)) for _ in range(2)
        )
        # Each head starts out with another reach, from the next words to the whole window.
        steps = np.tile(abs(np.arange(-len(_DISTANCES), len(_DISTANCES) + 1)), 2)
        self.nearness = nn.Parameter(
            torch.tensor(-np.outer(steps, np.linspace(0, 1.5, _HEADS)), dtype=torch.float32)
        )
        self.gates = nn.Parameter(torch.zeros(_HEADS))
        self.up = nn.Linear(width, width)
        self.down = _silent(width, width)

    def forward(self, slots: Tensor, words: Tensor, batch: Batch, relations: Tensor) -> Tensor:
        """`words` is [passages, longest, width]."""
        passages = len(words)
        normed = _normed(slots)
        queries = self.query(normed).view(-1, _HEADS, _HEAD_WIDTH) / math.sqrt(_HEAD_WIDTH)
        queries = torch.einsum("shd,hdw->shw", queries, self.keys).flatten(1)
        queries = queries.index_select(0, batch.slot_grid.flatten()).view(passages, -1, slots.shape[1])
        # The words need no gradient, so they are kept apart from the slots.
        fellows = normed.index_select(0, batch.slot_grid.flatten()).view(passages, -1, slots.shape[1])
        nearness = F.pad(self.nearness.T, (0, 1), value=-torch.inf).expand(*relations.shape[:2], -1, -1)
        nearness = nearness.gather(3, relations[:, :, None].expand(-1, -1, _HEADS, -1))
        logits = torch.cat([queries @ words.mT, queries @ fellows.mT], dim=2).view_as(nearness) + nearness
        of_words, of_slots = (
            logits.softmax(dim=-1).flatten(1, 2).split([words.shape[1], fellows.shape[1]], dim=2)
        )
        read = (
            (of_words @ words + of_slots @ fellows)
            .view(-1, _HEADS, slots.shape[1])
            .index_select(0, batch.slot_cells)
        )
        projected = self.out(torch.einsum("shw,hdw->shd", read, self.values).flatten(1))
        slots = slots + projected + (self.gates[:, None] * read).sum(dim=1)
        return slots + self.down(F.gelu(self.up(_normed(slots))))


def _relations(batch: Batch) -> Tensor:
    """[passages, slots, longest + slots]: how far each word, and then each slot, is from each slot.

    The last value marks padding.
    """
    grid = batch.slot_grid
    kinds = 2 * len(_DISTANCES) + 1
    firsts = batch.positions[batch.span_words[batch.span_starts]][grid]
    lasts = batch.positions[batch.span_words[batch.span_starts.roll(-1) - 1]][grid]
    places = torch.cat([batch.positions[batch.grid.clamp(0, len(batch.words) - 1)], firsts], dim=1)[:, None]
    distances = places.new_tensor(_DISTANCES)
    before, after = (
        torch.bucketize(gaps, distances, right=True)
        for gaps in (firsts[..., None] - places, places - lasts[..., None])
    )
    is_slot = torch.zeros_like(grid).flatten().index_fill(0, batch.slot_cells, 1).view_as(grid)
    is_real = torch.cat([(batch.grid >= 0) & (batch.grid < len(batch.words)), is_slot > 0], dim=1)
    offsets = F.pad(kinds * is_slot, (batch.grid.shape[1], 0)) + len(_DISTANCES)
    return torch.where(is_real[:, None], after - before + offsets[:, None], 2 * kinds)


def _normed(states: Tensor) -> Tensor:
    return F.rms_norm(states, states.shape[-1:], eps=1e-9)


def _silent(inputs: int, outputs: int) -> nn.Linear:
    """A layer that adds nothing until it is trained."""
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
