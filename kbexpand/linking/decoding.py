"""The paper's sequential decoding: fix the most confident mention, feed in its row, and read again."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from kbexpand.linking.candidates import Choice
from kbexpand.linking.signals import pad, with_slot
from kbexpand.model.batch import Passage, by_length
from kbexpand.model.model import Model
from kbexpand.store.view import Card


@dataclass(eq=False)
class Slot:
    """A mention on its way to a decision."""

    choice: Choice
    signals: np.ndarray = field(default_factory=lambda: np.empty(0))
    mention: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Its `m` in the latest reading."""
    decided: bool = False
    card: Card | None = None
    score: float = 0.0


@dataclass(eq=False)
class OpenWindow:
    passage: Passage
    slots: list[Slot]
    context: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Its embedding, from the reading in which every slot was masked."""

    @property
    def undecided(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.choice.cards and not slot.decided]

    def signals(self, slot: Slot) -> np.ndarray:
        return with_slot(slot.signals, slot.choice, slot.mention, self.context)


@torch.no_grad()
def read(model: Model, windows: Sequence[OpenWindow]) -> None:
    """Run the ED model with the entities fixed so far, and update every slot's `m`."""
    nothing = np.zeros(model.config.shape.width, np.float32)
    for members, batch in by_length([window.passage for window in windows], model.device):
        slots = [slot for index in members for slot in windows[index].slots]
        rows = torch.from_numpy(np.stack([slot.card.vectors[0] if slot.card else nothing for slot in slots]))
        masked = torch.tensor([slot.card is None for slot in slots])
        reading = model.ed(batch, rows.to(model.device), masked.to(model.device))
        for slot, mention in zip(slots, reading.mentions.cpu().numpy(), strict=True):
            slot.mention = mention
        for index, context in zip(members, reading.contexts.cpu().numpy(), strict=True):
            if not windows[index].context.size:
                windows[index].context = context


def decode(model: Model, windows: Sequence[OpenWindow]) -> None:
    """Decide every slot of windows that have been read once. Windows advance together, a mention a round."""
    while windows := [window for window in windows if window.undecided]:
        for window in windows:
            _fix_most_confident(model, window)
        read(model, [window for window in windows if window.undecided])


def _fix_most_confident(model: Model, window: OpenWindow) -> None:
    slots = window.undecided
    probabilities = _probabilities(model, window, slots)
    linkable = [index for index, row in enumerate(probabilities) if row[-1] < 0.5]
    if not linkable:  # "None" leaves a slot masked, so another reading would say the same.
        for slot in slots:
            slot.decided = True
        return
    best = max(linkable, key=lambda index: probabilities[index][:-1].max())
    slot, winner = slots[best], int(probabilities[best][:-1].argmax())
    slot.decided, slot.card, slot.score = True, slot.choice.cards[winner], float(probabilities[best][winner])


@torch.no_grad()
def _probabilities(model: Model, window: OpenWindow, slots: list[Slot]) -> Sequence[np.ndarray]:
    """For each slot, the probability of each candidate and, last, of "none"."""
    if model.config.method.scorer:
        signals, present = pad([window.signals(slot) for slot in slots])
        return list(model.scorer(torch.from_numpy(signals), torch.from_numpy(present)).softmax(-1).numpy())
    logits = ([*(card.vectors[0] @ slot.mention for card in slot.choice.cards), -np.inf] for slot in slots)
    return [torch.tensor(row).softmax(-1).numpy() for row in logits]  # softmax(B‴ m)
