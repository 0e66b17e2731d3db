"""The adapter's loss, which pretraining and fine-tuning share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.batch import Batch, Passage, ranges
from kbexpand.model.matrix import row_logits

_UNLINKED = 0.25
"""The share of entities that lose their hyperlink estimate, as if they had just been registered."""
_ABSENT = 0.1
"""The share of links whose answer is taken from their rivals, so that "none" is right."""
_SLOTS = (2, 7, 12)
"""Windows are read in groups with up to so many slots, since each is padded to the fullest of its group."""


class LabelledWindow(NamedTuple):
    """A passage whose slots have their answers."""

    passage: Passage
    """With its words' states."""
    answers: np.ndarray
    rivals: Sequence[Sequence[int] | np.ndarray]
    """For each slot, its entity, and those that could be taken for it."""
    shown: np.ndarray
    """The slots that read their entity's row, and add no loss."""


def adapter_loss(
    adapter: EDAdapter,
    vocabulary: Tensor,
    estimates: Tensor,
    shares: Tensor,
    windows: Sequence[LabelledWindow],
) -> Tensor:
    """The sum over the masked slots. `estimates` and `shares` are as `EDAdapter.rows` takes them.

    Each link is told from every entity in the batch, and again from its own rivals and "none" alone.
    """
    device = adapter.mask.device
    windows = sorted(windows, key=lambda window: len(window.answers))
    answers, shown = (
        np.concatenate(parts) for parts in zip(*((x.answers, x.shown) for x in windows), strict=True)
    )
    rivals = [of_slot for x in windows for of_slot, on in zip(x.rivals, x.shown, strict=True) if not on]
    ids, columns = np.unique(np.concatenate([answers, *rivals]).astype(int), return_inverse=True)
    targets = columns[: len(answers)]
    asked = np.flatnonzero(~shown)
    listed = np.zeros((len(asked), len(ids) + 1), bool)
    absent = torch.rand(len(asked)).numpy() < _ABSENT
    listed[np.repeat(np.arange(len(asked)), list(map(len, rivals))), columns[len(answers) :]] = True
    listed[np.arange(len(asked)), targets[asked]] = ~absent
    listed[:, -1] = True

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    kept = shares[ids] * (torch.rand(len(ids)) > _UNLINKED)
    rows = adapter.rows(estimates[ids].float().to(device), kept.to(device))
    mentions = []
    sizes = np.array([len(window.answers) for window in windows])
    for group in filter(len, np.split(np.arange(len(windows)), sizes.searchsorted(_SLOTS, "right"))):
        slots = ranges((np.cumsum(sizes) - sizes)[group], sizes[group])
        batch = Batch.of([windows[number].passage for number in group]).to(device)
        mentions.append(
            adapter(batch, vocabulary, rows.detach()[tensor(targets[slots])], tensor(~shown[slots]))
        )
    logits = row_logits(torch.cat(mentions)[tensor(asked)], rows).float()
    among_rivals = F.pad(logits, (0, 1)).masked_fill(tensor(~listed), -torch.inf)
    return F.cross_entropy(logits, tensor(targets[asked]), reduction="sum") + F.cross_entropy(
        among_rivals, tensor(np.where(absent, len(ids), targets[asked])), reduction="sum"
    )
