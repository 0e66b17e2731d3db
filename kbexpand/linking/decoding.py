"""Sequential decoding: fix the most confident mentions, feed in their rows, and read again."""

from collections.abc import Sequence

import numpy as np
import torch

from kbexpand.linking.reading import OpenWindow, Slot, read_again
from kbexpand.linking.signals.table import follow_reading, pad
from kbexpand.model.model import Model

_LINKABLE = 0.5
"""A mention is linked if "none" is less likely than this."""


def decode(model: Model, windows: Sequence[OpenWindow]) -> None:
    """Decide every slot of windows that have been read once. Windows advance together, round by round."""
    while windows := [window for window in windows if window.undecided]:
        for window in windows:
            _fix_confident(model, window.undecided)
        read_again(model, [window for window in windows if window.undecided])


def _fix_confident(model: Model, slots: list[Slot]) -> None:
    weigh(model, slots)
    confident = model.config.method.confident
    linkable = {slot: slot.probabilities[:-1].max() for slot in slots if slot.probabilities[-1] < _LINKABLE}
    fixed = [slot for slot, best in linkable.items() if best > confident]
    if not fixed:
        fixed = sorted(linkable, key=linkable.__getitem__, reverse=True)[: 1 if confident == 1 else None]
    for slot in fixed:
        slot.winner = int(slot.probabilities[:-1].argmax())
    for slot in slots:
        # "None" leaves a slot masked, so after a round that fixed nothing, a reading would say the same.
        slot.decided = slot.winner is not None or not fixed or slot.probabilities[-1] > confident


@torch.no_grad()
def weigh(model: Model, slots: Sequence[Slot]) -> None:
    """Set each slot's probabilities from its latest reading."""
    if not model.config.method.scorer:
        for slot in slots:  # softmax(B‴ m)
            logits = torch.from_numpy(np.append(slot.choice.vectors[:, 0] @ slot.mention, -np.inf))
            slot.probabilities = logits.softmax(-1).numpy()
        return
    for slot in slots:
        follow_reading(slot)
    signals, present = map(torch.from_numpy, pad([slot.signals for slot in slots]))
    for slot, row in zip(slots, model.scorer(signals, present).softmax(-1).numpy(), strict=True):
        slot.probabilities = np.append(row[: len(slot.signals)], row[-1])
