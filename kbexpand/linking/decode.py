"""The last stage: fix the most confident mentions, feed in their rows, and read again, as the paper does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import softmax

from kbexpand.linking.features.cosines import rescaled
from kbexpand.linking.features.table import COLUMN
from kbexpand.linking.retrieve.candidates import Candidates, estimates
from kbexpand.linking.score import odds
from kbexpand.model.base import Model
from kbexpand.model.batch import Passage
from kbexpand.model.matrix import row_logits
from kbexpand.records.core import Mention
from kbexpand.records.options import LinkOptions
from kbexpand.store.rows import unit
from kbexpand.store.view import StoredEntity

_LEAST, LEAST_NONE = 1e-16, 1e-8
"""Probabilities are raised to these, so that log odds are finite."""


@dataclass(frozen=True, eq=False)
class Slot:
    """A mention as the ED model's window holds it, with all that is known of it."""

    mention: Mention
    candidates: Candidates
    features: np.ndarray
    """[candidates, FEATURES]."""
    reading: np.ndarray
    """Its `m`."""
    evidence: np.ndarray | None = None
    """[candidates]: what labels add to each one's log odds."""
    is_labelled: bool = False
    """Whether a person has labelled this very span of this sentence. Its `evidence` is then overwhelming."""
    doubt: float = 0.0
    """What it adds to every candidate's log odds that the span was found, and may be no mention at all."""
    odds: np.ndarray | None = None
    """The scorer's probabilities for these `features`, once it has run over them."""

    def without_candidates(self) -> "Slot":
        """Return the slot of a mention that must not be linked."""
        nobody = Candidates(self.candidates.query, [], [], [])
        return Slot(self.mention, nobody, self.features[:0], self.reading)


@dataclass(frozen=True, eq=False)
class Decision:
    """A slot's probabilities, and the candidate that it is linked to, if any."""

    slot: Slot
    probabilities: np.ndarray
    """Of each candidate and, last, of "none"."""
    winner: int | None = None
    scored: np.ndarray | None = None
    """What `probabilities` would be with no labels, if there are any."""

    @property
    def entity(self) -> StoredEntity | None:
        """The one that it is linked to."""
        return None if self.winner is None else self.slot.candidates.entities[self.winner]


Window = tuple[Passage, list[Slot]]


def is_linked(model: Model, probabilities: np.ndarray, options: LinkOptions) -> bool:
    """Return whether a mention with these probabilities is linked to its likeliest candidate."""
    if len(probabilities) == 1:
        return False
    if options.min_score is not None:
        return bool(round(float(probabilities[:-1].max()), 4) >= options.min_score)  # As a link shows it.
    return options.always_link or not model.config.method.scorer or model.scorer.links(probabilities)


def decode(model: Model, windows: Sequence[Window], options: LinkOptions) -> dict[Slot, Decision]:
    """Return each slot's decision. The windows advance together, round by round."""
    confident = model.confident
    decided = dict[Slot, Decision]()
    latest = {slot: slot for _, slots in windows for slot in slots}
    while windows:
        weighed = dict(zip(latest, weigh(model, list(latest.values())), strict=True))
        unfinished = []
        for window in windows:
            waiting = {slot: weighed[slot] for slot in window[1] if slot not in decided}
            best = {
                slot: decision.probabilities[:-1].max()
                for slot, decision in waiting.items()
                if is_linked(model, decision.probabilities, options) and not _is_labelled_null(decision)
            }
            fixed = [slot for slot in best if best[slot] > confident]
            fixed = fixed or sorted(best, key=best.__getitem__, reverse=True)[: 1 if confident == 1 else None]
            for slot, decision in waiting.items():
                if slot in fixed:
                    decided[slot] = replace(decision, winner=int(decision.probabilities[:-1].argmax()))
                # "None" leaves a slot masked, so if a round fixed nothing, a reading would say the same.
                elif slot not in best and (not fixed or decision.probabilities[-1] >= confident):
                    decided[slot] = decision
            unfinished += [window] * any(slot not in decided for slot in waiting)
        windows = unfinished
        latest = _read_again(model, windows, decided)
    return decided


def _is_labelled_null(decision: Decision) -> bool:
    return decision.slot.is_labelled and round(float(decision.probabilities[-1]), 4) == 1


def weigh(model: Model, slots: Sequence[Slot]) -> list[Decision]:
    """Return each slot's probabilities, from the scorer, from a row's columns and from labels."""
    if model.config.method.scorer:
        scored = scorer_odds(model, slots)
    else:
        scored = [_paper_odds(model, slot) if len(slot.candidates) else np.ones(1) for slot in slots]
    return list(map(_with_evidence, slots, scored))


def scorer_odds(model: Model, slots: Sequence[Slot]) -> list[np.ndarray]:
    """Return the scorer's probabilities for each slot. It runs only over those that have none yet."""
    new = iter(odds(model.scorer, [slot.features for slot in slots if slot.odds is None]))
    return [next(new) if slot.odds is None else slot.odds for slot in slots]


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Return each candidate's log odds against "none", which the paper's model never answers."""
    return np.log(probabilities[:-1].astype(float).clip(min=_LEAST) / max(probabilities[-1], LEAST_NONE))


def _with_evidence(slot: Slot, scored: np.ndarray) -> Decision:
    if slot.candidates.columns:
        scored = slot.candidates.columns.probabilities(scored)
    if slot.doubt:
        scored = softmax(np.append(log_odds(scored) + slot.doubt, 0))
    if slot.evidence is None:
        return Decision(slot, scored)
    return Decision(slot, softmax(np.append(log_odds(scored) + slot.evidence, 0)), scored=scored)


def _paper_odds(model: Model, slot: Slot) -> np.ndarray:
    return np.append(paper_logits(model, slot).softmax(dim=0).numpy(), 0)


def paper_logits(model: Model, slot: Slot) -> torch.Tensor:
    """Return the paper's score `B‴ m` of each candidate."""
    return row_logits(
        torch.from_numpy(slot.reading), torch.from_numpy(_rows(model, slot.candidates.entities))
    )


def _rows(model: Model, entities: Sequence[StoredEntity]) -> np.ndarray:
    """Those of B‴."""
    return model.entity_rows(*estimates(entities, model.config.method))


def _read_again(
    model: Model, windows: Sequence[Window], decided: Mapping[Slot, Decision]
) -> dict[Slot, Slot]:
    """Return each undecided slot, as the ED model reads it among the entities that are fixed so far."""
    slots = [slot for _, of_window in windows for slot in of_window]
    if not slots:
        return {}
    shown = np.zeros((len(slots), model.config.shape.width), np.float32)
    for row, slot in zip(shown, slots, strict=True):
        entity = decided[slot].entity if slot in decided else None
        if entity:
            row[:] = _rows(model, [entity])[0]
    latest = {}
    for slot, mention in zip(
        slots, model.read_again([passage for passage, _ in windows], shown), strict=True
    ):
        if slot not in decided:
            features = slot.features.copy()
            if len(features):
                cosines = unit(slot.candidates.vectors()[:, 0]) @ unit(mention)
                features[:, COLUMN["mention"]] = rescaled(cosines, "mention", model)
            latest[slot] = replace(slot, features=features, reading=mention, odds=None)
    return latest
