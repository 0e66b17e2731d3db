"""The last stage: fix the most confident mentions, feed in their rows, and read again, as the paper does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from kbexpand.linking.features.context import MENTION_FEATURES
from kbexpand.linking.features.cosines import stretched
from kbexpand.linking.features.fit import adapted_rows
from kbexpand.linking.retrieve.candidates import Candidates, with_row
from kbexpand.linking.score import odds
from kbexpand.model.batch import Passage, by_length
from kbexpand.model.features import COLUMN
from kbexpand.model.matrix import row_logits
from kbexpand.model.model import Model
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.records.core import Mention
from kbexpand.store.rows import unit
from kbexpand.store.view import StoredEntity

MENTION_COLUMNS = [COLUMN[name] for name in MENTION_FEATURES]
_LINKABLE = 0.5
"""A mention is linked if "none" is less likely than this."""


@dataclass(frozen=True, eq=False)
class Slot:
    """A mention as the ED model's window holds it, with all that is known of it."""

    mention: Mention
    candidates: Candidates
    features: np.ndarray
    """[candidates, FEATURES]."""
    reading: np.ndarray
    """Its `m`."""


@dataclass(frozen=True, eq=False)
class Decision:
    slot: Slot
    probabilities: np.ndarray
    """Of each candidate and, last, of "none"."""
    winner: int | None = None

    @property
    def entity(self) -> StoredEntity | None:
        return None if self.winner is None else self.slot.candidates.entities[self.winner]


Window = tuple[Passage, list[Slot]]


def decode(model: Model, windows: Sequence[Window], always_link: bool = False) -> dict[Slot, Decision]:
    """Windows advance together, round by round. A model that never learned to read rows reads only once."""
    confident, rereads = model.config.method.confident, model.rereads
    decided, latest = dict[Slot, Decision](), {slot: slot for _, slots in windows for slot in slots}
    while windows:
        weighed, unfinished = dict(zip(latest, weigh(model, list(latest.values())), strict=True)), []
        for window in windows:
            waiting = {slot: weighed[slot] for slot in window[1] if slot not in decided}
            best = {
                slot: own.probabilities[:-1].max()
                for slot, own in waiting.items()
                if len(slot.candidates) and (always_link or own.probabilities[-1] < _LINKABLE)
            }
            fixed = [slot for slot in best if best[slot] > confident or not rereads]
            fixed = fixed or sorted(best, key=best.__getitem__, reverse=True)[: 1 if confident == 1 else None]
            for slot, own in waiting.items():
                if slot in fixed:
                    decided[slot] = replace(own, winner=int(own.probabilities[:-1].argmax()))
                # "None" leaves a slot masked, so if a round fixed nothing, a reading would say the same.
                elif slot not in best and (not (fixed and rereads) or own.probabilities[-1] >= confident):
                    decided[slot] = own
            unfinished += [window] * any(slot not in decided for slot in waiting)
        latest = _read_again(model, windows := unfinished, decided)
    return decided


def weigh(model: Model, slots: Sequence[Slot]) -> list[Decision]:
    if model.config.method.scorer:
        return list(map(Decision, slots, odds(model.scorer, [slot.features for slot in slots])))
    return [
        Decision(slot, _paper_odds(model, slot) if len(slot.candidates) else np.ones(1)) for slot in slots
    ]


def _paper_odds(model: Model, slot: Slot) -> np.ndarray:
    return np.append(paper_logits(model, slot).softmax(dim=0).numpy(), 0)


def paper_logits(model: Model, slot: Slot) -> torch.Tensor:
    return row_logits(
        torch.from_numpy(slot.reading), torch.from_numpy(_rows(model, slot.candidates.entities))
    )


def _rows(model: Model, entities: Sequence[StoredEntity]) -> np.ndarray:
    """Those of B‴."""
    adapter, method = model.decoding_adapter, model.config.method
    return (adapted_rows(adapter, entities, method) if adapter else with_row(entities, method))[:, 0]


@torch.no_grad()
def _read_again(
    model: Model, windows: Sequence[Window], decided: Mapping[Slot, Decision]
) -> dict[Slot, Slot]:
    """Each undecided slot, as the ED model reads it among the entities that are fixed so far."""
    latest = {}
    for members, batch in by_length([passage for passage, _ in windows], model.device):
        stop_if_abandoned()
        slots = [slot for index in members for slot in windows[index][1]]
        winners = [decided[slot].winner if slot in decided else None for slot in slots]
        readings = model.mentions(batch, *slot_inputs(model, slots, winners)).float().cpu().numpy()
        for slot, reading in zip(slots, readings, strict=True):
            if slot not in decided:
                features = slot.features.copy()
                features[:, MENTION_COLUMNS] = stretched(
                    unit(slot.candidates.vectors()) @ unit(reading), "mention", model
                )
                latest[slot] = replace(slot, features=features, reading=reading)
    return latest


def slot_inputs(
    model: Model, slots: Sequence[Slot], shown: Sequence[int | None]
) -> tuple[torch.Tensor, torch.Tensor]:
    """The ED model's `rows` and `masked`, where each slot shows one of its candidates or none."""
    nothing = np.zeros(model.config.shape.width, np.float32)
    rows = [
        nothing if n is None else _rows(model, [slot.candidates.entities[n]])[0]
        for slot, n in zip(slots, shown, strict=True)
    ]
    masked = torch.tensor([number is None for number in shown], device=model.device)
    return torch.from_numpy(np.stack(rows)).to(model.device), masked
