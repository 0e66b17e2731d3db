"""The accuracy of `B‴ m` alone on the dev sets, where a mention's answer is one of several candidates."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from defaults.ed.encoding import Text, read_texts
from defaults.keeping import kept
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.base import Model
from kbexpand.model.batch import Passage, by_length
from recipes.knowledge_bases import Cache

_SETS = {"wikipedia": "wiki/dev.jsonl", "kore50": "news/kore50.jsonl", "oke2015": "news/oke2015.jsonl"}


class Dev:
    def __init__(self, cache: Cache, model: Model, folder: Path, pages: int) -> None:
        self._vocabulary = model.description.transformer.words.weight
        self._estimates, self._shares, texts = kept(
            folder / "dev.pickle", lambda: _encoded(cache, model, pages)
        )
        self._windows = [
            window for text in texts for window in _windows(text, model.config.method.window_tokens - 2)
        ]

    @torch.no_grad()
    def accuracy(self, adapter: EDAdapter) -> dict[str, float]:
        rows = adapter.rows(torch.from_numpy(self._estimates).float(), torch.from_numpy(self._shares).float())
        right = defaultdict(list)
        for members, batch in by_length([passage for *_, passage in self._windows], rows.device):
            slots = ((text, n) for index in members for text, own, _ in [self._windows[index]] for n in own)
            for (text, n), mention in zip(slots, adapter(batch, self._vocabulary), strict=True):
                if len(rivals := text.rivals[n]) > 1 and text.answers[n] in rivals:
                    right[text.kind].append(rivals[(rows[rivals] @ mention).argmax()] == text.answers[n])
        return {name: round(100 * float(np.mean(right[name])), 1) for name in _SETS}


def _encoded(cache: Cache, model: Model, pages: int) -> tuple[np.ndarray, np.ndarray, list[Text]]:
    documents = [
        (name, d)
        for name, path in _SETS.items()
        for d in cache.documents(path)[: pages if name == "wikipedia" else None]
    ]
    asked = [m for _, d in documents for m in d.mentions if len(m.candidates or ()) > 1]
    stored = cache.open("wiki").store.snapshot().get({id_ for m in asked for id_ in m.candidates})
    for mention in (m for _, d in documents for m in d.mentions):
        mention.candidates = [id_ for id_ in mention.candidates or () if id_ in stored]
    rows = {id_: number for number, id_ in enumerate(stored)}
    encoder = RowEncoder(model)
    return *encoder.estimates([row.entity for row in stored.values()]), list(
        read_texts(encoder, documents, rows)
    )


def _windows(text: Text, size: int) -> list[tuple[Text, np.ndarray, Passage]]:
    found, stride = [], size * 3 // 4
    for number in np.unique(owners := text.spans[:, 0] // stride):
        first, own = max(0, number * stride - (size - stride) // 2), np.flatnonzero(owners == number)
        words, spans = slice(first, first + size), (text.spans[own] - first).clip(max=size)
        found.append((text, own, Passage(text.words[words], spans, text.codes[words] * text.scales[words])))
    return found
