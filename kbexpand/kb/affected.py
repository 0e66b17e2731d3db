"""Which documents the changes since a version can touch, so that only those need linking again."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse

from kbexpand.kb.install import InstalledModel
from kbexpand.linking.catalogue import lexicon_for
from kbexpand.linking.features.cosines import rescaled
from kbexpand.records.core import names_of, surface_counts
from kbexpand.records.errors import InputError
from kbexpand.store.history import at_version, differences, rows_at
from kbexpand.store.likeness import rarity
from kbexpand.store.rows import Row, unit
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.table import MODEL_KEY
from kbexpand.text.folding import fold, stem, stems
from kbexpand.text.grams import terms
from kbexpand.text.names import unqualified
from kbexpand.text.words import WORD

_MOST_CHANGES = 20_000
_AT_ONCE = 256
_REMEMBERED = 200_000
_SPELT_ALIKE = 0.5
_MEANT_ALIKE = 0.7
"""A mention whose cosine to a changed name is above one of these is linked again."""


class AffectedDocuments:
    """The ids and names that have changed since a version, and tests of whether a text bears on them."""

    def __init__(self, installed: InstalledModel, now: Snapshot, since: int) -> None:
        """Raises InputError with the reason, if the changes may touch any document."""
        old = at_version(now.dataset, since)
        if old is None or old.config().get(MODEL_KEY) != now.model_id:
            raise InputError("the model has changed.")
        changes = differences(old, now.dataset)
        if len(changes) > _MOST_CHANGES:
            raise InputError(f"{len(changes):,} entities and labels have changed.")
        rows = [*rows_at(old, changes["before"]).values(), *rows_at(now.dataset, changes["after"]).values()]
        if any(row.label for row in rows):
            raise InputError("labels have changed, and they bear on every link.")
        self._installed = installed
        self._now = now
        self._bearers = lru_cache(_REMEMBERED)(
            lambda surface: {now.fact(address, "id") for address in now.name_matches(surface)}
        )
        self.ids = {row.id for row in rows}
        self._names = sorted({name for row in rows for name in _names(row)})
        self._by_word: defaultdict[str, list[set[str]]] = defaultdict(list)
        self._acronyms = {name for name in self._names if name.isalpha() and name.isupper() and len(name) < 5}
        for words in filter(None, (set(stems(name)) for name in self._names if name not in self._acronyms)):
            self._by_word[max(words, key=len)].append(words)
        self._passed: set[str] = set()
        """Words as they were written, which are known to lead to no name in `_by_word`."""

    def is_named_in(self, text: str) -> bool:
        """Return whether a changed name may stand in it, as it is written or in its words' lemmas."""
        lexicon = lexicon_for(self._installed.model(self._now), self._now, text)
        return self._has_name(text) or self._has_name(lexicon.lemmas(text))

    def _has_name(self, text: str) -> bool:
        """Whether the words of a changed name stand close together in it. An acronym needs its capitals."""
        written = WORD.findall(text)
        if not self._acronyms.isdisjoint(written):
            return True
        if len(self._passed) > _REMEMBERED:
            self._passed.clear()
        fresh = set(written) - self._passed
        self._passed.update(word for word in fresh if self._by_word.keys().isdisjoint(map(stem, fold(word))))
        if fresh <= self._passed:
            return False
        words = [stem(piece) for word in written for piece in fold(word)]
        return any(
            name.issubset(words[max(0, at - 2 * len(name)) : at + 2 * len(name) + 1])
            for at, word in enumerate(words)
            for name in self._by_word.get(word, ())
        )

    def is_settled(self, surface: str, entity_id: str | None) -> bool:
        """Return whether a mention is linked by a name of its entity, which no similar one will take."""
        return entity_id is not None and entity_id in self._bearers(surface)

    def alike(self, surfaces: Collection[str]) -> set[str]:
        """Return those that are spelt or meant like a changed name."""
        asked = list(surfaces)
        if not asked or not self._names:
            return set()
        encoder = self._installed.encoder(self._now)
        meanings = unit(encoder.encode_texts(self._names))
        spellings = self._spellings([*self._names, *asked])
        of_names = spellings[: len(self._names)].T.tocsr()
        of_asked = spellings[len(self._names) :]
        found: set[str] = set()
        for at in range(0, len(asked), _AT_ONCE):
            some = asked[at : at + _AT_ONCE]
            spelt = (of_asked[at : at + _AT_ONCE] @ of_names).toarray().max(axis=1)
            meant = rescaled(
                (unit(encoder.encode_texts(some)) @ meanings.T).max(axis=1), "meaning", encoder.model
            )
            found.update(some[n] for n in np.flatnonzero((spelt > _SPELT_ALIKE) | (meant > _MEANT_ALIKE)))
        return found

    def _spellings(self, names: Sequence[str]) -> sparse.csr_array:
        """TF-IDF vectors of their terms, at unit length."""
        owners, hashes = terms([" ".join(fold(name)) for name in names])
        vocabulary, columns = np.unique(hashes, return_inverse=True)
        weights = rarity(self._now, vocabulary)[columns]
        weights /= np.sqrt(np.bincount(owners, weights**2))[owners].clip(min=1e-6)
        return sparse.csr_array((weights, (owners, columns)), (len(names), len(vocabulary)))


def _names(row: Row) -> Iterable[str]:
    entity = row.with_labels().entity
    if entity:
        return [*names_of(entity), unqualified(entity.name), *surface_counts(entity)]
    return [row.redirect.name] if row.redirect and row.redirect.name else []
