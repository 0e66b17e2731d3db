"""Linking documents: the one path behind the command line, Python and HTTP."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kbexpand.linking.candidates import find_choices
from kbexpand.linking.choice import unit
from kbexpand.linking.decoding import decode
from kbexpand.linking.reading import OpenWindow, Slot, read
from kbexpand.linking.results import answer, is_borne_out
from kbexpand.linking.signals.table import set_signals
from kbexpand.linking.spotting.mentions import Spot, spot
from kbexpand.linking.windows import cut_windows
from kbexpand.model.model import Model
from kbexpand.options import LinkOptions
from kbexpand.records import Document
from kbexpand.store.shard import Shard
from kbexpand.store.view import View


@dataclass(eq=False)
class OpenDocument:
    slots: list[Slot]
    windows: list[OpenWindow]
    doubtful: set[Slot]
    """Found mentions that may be ordinary words."""


def link(
    model: Model, view: View, documents: Sequence[Document], options: LinkOptions | None = None
) -> list[Document]:
    """Copies of the documents in which every mention has its `link`."""
    options = options or LinkOptions()
    decided = decide(model, filtered(view, options), documents)
    return [
        document.model_copy(update={"mentions": [answer(slot, model, options) for slot in slots]})
        for document, slots in zip(documents, decided, strict=True)
    ]


def filtered(view: View, options: LinkOptions) -> View:
    def keep(shard: Shard) -> np.ndarray:
        tests = [shard.with_attribute(name, values) for name, values in options.where.items()]
        return np.all(tests + [shard.with_fact("source", options.sources)] * bool(options.sources), axis=0)

    return view.only(keep) if options.sources or options.where else view


def decide(model: Model, view: View, documents: Sequence[Document]) -> list[list[Slot]]:
    """Each document's mentions, given or found, with their candidates and probabilities."""
    opened = read_documents(model, view, documents)
    decode(model, [window for state in opened for window in state.windows])
    return [[s for s in state.slots if s not in state.doubtful or is_borne_out(s)] for state in opened]


def read_documents(model: Model, view: View, documents: Sequence[Document]) -> list[OpenDocument]:
    """Read each window once with every slot masked, find the candidates, and set their signals."""
    method, texts, opened = model.config.method, [document.text for document in documents], []
    for document, tokens in zip(documents, model.tokenizer.encode(texts), strict=True):
        given = document.mentions
        spots = spot(document.text, model, view) if given is None else [Spot(m, False) for m in given]
        slots = [Slot(found.mention) for found in spots]
        windows = cut_windows(tokens, [(s.span.start, s.span.end) for s in slots], model.tokenizer, method)
        open_windows = [OpenWindow(w.passage, [slots[index] for index in w.mentions]) for w in windows]
        doubtful = {slot for slot, found in zip(slots, spots, strict=True) if found.doubtful}
        opened.append(OpenDocument(slots, open_windows, doubtful))
    read(model, [window for state in opened for window in state.windows])
    find_choices([(text, state.slots) for text, state in zip(texts, opened, strict=True)], view, method)
    for text, state in zip(texts, opened, strict=True):
        if method.scorer and state.windows:
            topic = unit(np.mean([window.slots[0].context for window in state.windows], axis=0))
            set_signals(text, state.slots, topic, model.tokenizer)
    return opened
