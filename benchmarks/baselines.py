"""Two methods that need no model of ours: plain search for given mentions, and a dictionary for raw text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from sklearn.feature_extraction.text import TfidfVectorizer

from kbexpand import Document
from kbexpand.linking.sentences import embed
from kbexpand.model.base import Model
from kbexpand.store.rows import unit
from kbexpand.store.view import View
from kbexpand.text.short_forms import definitions, expanded
from standard_sets.sets import given_f1

_THRESHOLD = 0.55
"""It is plain search's best on the dev splits."""
_WORD = regex.compile(r"\w+")
_MOST_WORDS = 12
_FEWEST_CHARACTERS = 3


class Found(NamedTuple):
    """A link in raw text."""

    start: int
    end: int
    id: str


class Names:
    """Every name and alias of a catalogue, with its embedding's code and its entity's id."""

    def __init__(self, view: View) -> None:
        self.texts = []
        self.ids = []
        codes = []
        for part in view.parts.values():
            table = part.shard.name_table
            numbers = np.flatnonzero(part.searched_names.mask)
            self.texts += table.texts["name"].take(numbers).to_pylist()
            self.ids += part.shard.facts["id"].take(table.rows_of(numbers)).to_pylist()
            codes.append(table.embeddings.codes[numbers])
        self.codes = np.concatenate(codes)


def plain_f1(model: Model, view: View, documents: Sequence[Document]) -> float:
    """Return the F1 of linking each mention to the name with the best mean of trigram and encoder cosine."""
    names = Names(view)
    surfaces = [surface for document in documents for surface in _spelt_out(document)]
    trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    of_names = trigrams.fit_transform(names.texts)
    spelling = (trigrams.transform(surfaces) @ of_names.T).toarray()
    scores = (spelling + embed(model, surfaces) @ unit(names.codes).T) / 2
    links = [names.ids[row.argmax()] if row.max() > _THRESHOLD else None for row in scores]
    return given_f1(view, documents, links)


def _spelt_out(document: Document) -> list[str]:
    spans = [(mention.start, mention.end) for mention in document.mentions]
    defined = definitions(document.text, spans)
    return [expanded(document.text[start:end], defined) for start, end in spans]


class Dictionary:
    """It links each longest run of words that is a name or an alias, in any case or with a final s."""

    def __init__(self, view: View) -> None:
        names = Names(view)
        self._ids: dict[str, str] = {}
        for key, id_ in zip(map(_key, names.texts), names.ids, strict=True):
            if len(key) >= _FEWEST_CHARACTERS:
                self._ids.setdefault(key, id_)

    def links(self, text: str) -> list[Found]:
        """Return its links, from left to right."""
        words = list(_WORD.finditer(text))
        found = []
        done = 0
        for at, first in enumerate(words):
            for last in reversed(words[at : at + _MOST_WORDS] if first.start() >= done else []):
                key = _key(text[first.start() : last.end()])
                id_ = self._ids.get(key) or self._ids.get(key.removesuffix("s"))
                if id_:
                    done = last.end()
                    found.append(Found(first.start(), done, id_))
                    break
        return found


def _key(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold()))
