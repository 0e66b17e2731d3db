"""A document between scoring and deciding, and what changes its slots there."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from kbexpand.linking.decode import Slot, Window, scorer_odds
from kbexpand.linking.detect import Detected
from kbexpand.linking.mentions.presence import Scored, doubts
from kbexpand.model.base import Model
from kbexpand.text.names import normalise


@dataclass(frozen=True, eq=False)
class Prepared:
    """A document that is ready to be decoded."""

    detected: Detected
    slots: list[Slot]
    windows: list[Window]


def with_slots(documents: Sequence[Prepared], changed: Mapping[Slot, Slot]) -> list[Prepared]:
    """Return the documents with some of their slots replaced."""
    return [
        Prepared(
            document.detected,
            [changed.get(slot, slot) for slot in document.slots],
            [(passage, [changed.get(slot, slot) for slot in slots]) for passage, slots in document.windows],
        )
        for document in documents
    ]


def with_odds(model: Model, documents: Sequence[Prepared]) -> list[Prepared]:
    """Return the documents with the scorer's probabilities, which labels, doubts and decoding all read."""
    slots = [slot for document in documents for slot in document.slots] if model.config.method.scorer else []
    scored = zip(slots, scorer_odds(model, slots), strict=True)
    return with_slots(documents, {slot: replace(slot, odds=odds) for slot, odds in scored})


def scored_spans(model: Model, documents: Sequence[Prepared]) -> list[dict[Slot, Scored]]:
    """Return, for each document, its spans that the mention model is to judge."""
    wanted = []
    for number, document in enumerate(documents):
        for slot, span in zip(document.slots, document.detected.spans, strict=True):
            found = document.detected.found.get(span)
            if found and found.probability < 1 and len(slot.candidates):
                wanted.append((number, slot, span, found))
    scored: list[dict[Slot, Scored]] = [{} for _ in documents]
    probabilities = scorer_odds(model, [slot for _, slot, _, _ in wanted])
    for (number, slot, span, found), of_slot in zip(wanted, probabilities, strict=True):
        is_legible = model.tokenizer.can_spell(slot.candidates.query.name)
        scored[number][slot] = Scored(
            span, found, slot.candidates, slot.features, of_slot, slot.evidence, is_legible
        )
    return scored


def with_doubts(model: Model, documents: Sequence[Prepared]) -> list[Prepared]:
    """Return the documents with what it costs each found span that it may be no mention at all."""
    if model.mentions is None:
        return list(documents)
    changed = {}
    for spans in filter(None, scored_spans(model, documents)):
        for slot, doubt in zip(spans, doubts(model.mentions, list(spans.values())), strict=True):
            if not slot.is_labelled:
                changed[slot] = replace(slot, doubt=doubt)
    return with_slots(documents, changed)


def without_ignored(documents: Sequence[Prepared], ignored: Collection[str]) -> list[Prepared]:
    """Return the documents with no candidates for the mentions that have one of these surfaces."""
    keys = set(map(normalise, ignored))
    changed = {
        slot: slot.without_candidates()
        for document in (documents if keys else ())
        for slot in document.slots
        if normalise(document.detected.text[slot.mention.start : slot.mention.end]) in keys
    }
    return with_slots(documents, changed)
