"""Adding what the labels say to the log odds of each mention's candidates, before anything is decided."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from kbexpand.linking.decode import Decision, Slot, log_odds, weigh
from kbexpand.linking.features.cosines import rescaled
from kbexpand.linking.features.table import COLUMN
from kbexpand.linking.labels.evidence import taught_log_odds
from kbexpand.linking.labels.nulls import left_open
from kbexpand.linking.labels.sentences import sentences_around
from kbexpand.linking.labels.sightings import Sighting
from kbexpand.linking.labels.stored import StoredLabel, StoredLabels
from kbexpand.linking.reading import Reading
from kbexpand.model.base import Model
from kbexpand.model.labels import TRAITS, default_label_model
from kbexpand.records.labels import OPINED, label_id
from kbexpand.store.view import RowAddress, View

_CERTAIN = 20.0
"""The log odds for the answer of a mention's very own label, and against all else."""
_TRAIT_COLUMNS = [COLUMN[name] for name in TRAITS]


def sightings(model: Model, readings: Sequence[Reading], slots: Sequence[Sequence[Slot]]) -> list[Sighting]:
    """Return what the scorer makes of the slots of these documents, end to end."""
    decisions = weigh(model, [slot for of_document in slots for slot in of_document])
    contexts = (context for reading in readings for context in reading.nearby)
    return list(map(_sighting, decisions, contexts))


def _sighting(decision: Decision, context: np.ndarray) -> Sighting:
    candidates = decision.slot.candidates
    scored = log_odds(decision.probabilities)
    order = np.argsort(-scored, kind="stable")
    traits = decision.slot.features[order][:, _TRAIT_COLUMNS]
    traits[OPINED:] = 0
    ids = [candidates.entities[number].id for number in order]
    query = candidates.query
    return Sighting(query.surface, query.name, query.embedding, context, ids, scored[order], traits)


def with_evidence(
    model: Model, view: View, readings: Sequence[Reading], slots: Sequence[Sequence[Slot]]
) -> dict[Slot, Slot]:
    """Return each of these documents' slots with its `evidence`."""
    stored = StoredLabels.of(view)
    every_slot = [slot for of_document in slots for slot in of_document]
    if not (stored.listed and every_slot):
        return {slot: slot for slot in every_slot}
    seen = sightings(model, readings, slots)
    newcomers = cache(partial(left_open, view))
    taught = taught_log_odds(
        default_label_model(),
        stored.lessons,
        seen,
        partial(rescaled, kind="meaning", model=model),
        is_outdated=lambda number: bool(newcomers(stored.listed[number].address)),
    )
    weighed = {}
    for slot, sighting, after, label in zip(every_slot, seen, taught, _labels(stored, readings), strict=True):
        before = _in_order_of(slot, sighting.ids, sighting.log_odds)
        settled = _settled(slot, before, label, newcomers) if label and not label.lesson.by_model else None
        wanted = _in_order_of(slot, after.ids, after.log_odds) if settled is None else settled
        weighed[slot] = replace(slot, evidence=wanted - before, is_labelled=settled is not None)
    return weighed


def _labels(stored: StoredLabels, readings: Sequence[Reading]) -> Iterator[StoredLabel | None]:
    """Yield, for each mention, the label of that very span of that sentence."""
    for reading in readings:
        for sentence in sentences_around(reading.detected.text, reading.detected.spans):
            yield stored.by_id.get(label_id(sentence))


def _in_order_of(slot: Slot, ids: Sequence[str], values: np.ndarray) -> np.ndarray:
    by_id = dict(zip(ids, values.tolist(), strict=True))
    return np.array([by_id[entity.id] for entity in slot.candidates.entities])


def _settled(
    slot: Slot,
    scored: np.ndarray,
    label: StoredLabel,
    newcomers: Callable[[RowAddress], frozenset[RowAddress]],
) -> np.ndarray | None:
    """Return the log odds of a labelled mention, unless it came with `candidates` that lack the answer.

    A null label leaves the scorer to decide between "none" and the entities that got the name later.
    """
    ruled_out = scored - scored.max(initial=0) - _CERTAIN
    if label.lesson.answer is None:
        is_open = [address in newcomers(label.address) for address in slot.candidates.addresses]
        return np.where(is_open, scored, ruled_out)
    is_answer = [entity.id == label.lesson.answer for entity in slot.candidates.entities]
    return np.where(is_answer, _CERTAIN, ruled_out) if any(is_answer) else None
