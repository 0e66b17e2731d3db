"""Linking documents: the one path behind the command line, Python and HTTP."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kbexpand.linking.candidates import find_choices
from kbexpand.linking.decoding import OpenWindow, Slot, decode, read
from kbexpand.linking.signals import document_signals
from kbexpand.linking.spotting import spot
from kbexpand.linking.windows import cut_windows
from kbexpand.model.model import Model
from kbexpand.records import Document, Link, Mention
from kbexpand.store.view import Card, View


@dataclass(eq=False)
class OpenDocument:
    mentions: list[Mention]
    slots: list[Slot]
    windows: list[OpenWindow]


def link(model: Model, view: View, documents: Sequence[Document]) -> list[Document]:
    """Copies of the documents in which every mention has its `link`."""
    opened = read_documents(model, view, documents)
    decode(model, [window for document in opened for window in document.windows])
    linked = []
    for document, state in zip(documents, opened, strict=True):
        mentions = [
            mention.model_copy(update={"link": slot.card and to_link(slot.card, slot.score)})
            for mention, slot in zip(state.mentions, state.slots, strict=True)
        ]
        linked.append(document.model_copy(update={"mentions": mentions}))
    return linked


def read_documents(model: Model, view: View, documents: Sequence[Document]) -> list[OpenDocument]:
    """Find the candidates, read each window once with every slot masked, and set the signals."""
    method, opened = model.config.method, []
    for document, tokens in zip(documents, model.tokenizer.encode([d.text for d in documents]), strict=True):
        mentions = spot(document.text, view) if document.mentions is None else document.mentions
        slots = [Slot(choice) for choice in find_choices(document.text, mentions, view, method.candidates)]
        windows = cut_windows(tokens, [(m.start, m.end) for m in mentions], model.tokenizer, method)
        open_windows = [OpenWindow(w.passage, [slots[index] for index in w.mentions]) for w in windows]
        opened.append(OpenDocument(mentions, slots, open_windows))
    read(model, [window for state in opened for window in state.windows])
    for document, state in zip(documents, opened, strict=True):
        if method.scorer and state.windows:
            topic = np.mean([window.context for window in state.windows], axis=0)
            signals = document_signals(document.text, [slot.choice for slot in state.slots], topic)
            for slot in state.slots:
                slot.signals = signals.get(slot.choice, slot.signals)
    return opened


def to_link(card: Card, score: float) -> Link:
    return Link(id=card.id, name=card.name, score=round(score, 4), **json.loads(card.place or "{}"))
