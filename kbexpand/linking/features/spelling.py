"""Comparing each query with every name of its candidates, by character trigrams and by embeddings."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from rapidfuzz import process
from rapidfuzz.distance import Indel

from kbexpand.linking.features.pairs import Pairs, Runs, spread
from kbexpand.store.arrays import ranges
from kbexpand.store.likeness import names_at, rarity
from kbexpand.store.rows import unit
from kbexpand.store.view import View
from kbexpand.text.folding import fold
from kbexpand.text.grams import terms
from kbexpand.text.names import unqualified

_UNSEEN = 8
"""The centre of a few candidates is shrunk, as if there were so many more at the origin."""


class NameLikeness(NamedTuple):
    """How each pair's query compares with its entity's names. Each array has a value for each pair."""

    pairs: Pairs
    best: list[str]
    """The name or alias that is spelt most like the query, or like one of its parts."""
    best_folded: list[str]
    written: np.ndarray
    """The share of their characters that the query and that name have in common."""
    spelling: np.ndarray
    """The TF-IDF cosine of the query's trigrams to those of the nearest name."""
    spelling_name: np.ndarray
    spelling_part: np.ndarray
    """The same for the entity's main name, and for the best piece of a query that has commas."""
    spelling_any: np.ndarray
    """The share of the query's trigrams that any of the names has."""
    meaning: np.ndarray
    """The cosine of the query's embedding to that of the nearest name."""
    meaning_mean: np.ndarray
    """The same for all names on average."""
    meaning_centred: np.ndarray
    """The same for the nearest name, once what all the candidates share is taken away."""
    counts: np.ndarray
    """How many names were compared."""


def name_likeness(pairs: Pairs, view: View) -> NameLikeness:
    """Return how the queries compare with their candidates' names."""
    texts = _Texts(pairs, view)
    counts = texts.counts[pairs.entity]
    # Each pair is compared with its entity's names, and last with its main name less any qualifier.
    compared = Runs(counts + 1)
    names = ranges(texts.firsts[pairs.entity], counts + 1)
    names[compared.lasts] = texts.unqualified[pairs.entity]
    queries = np.array([numbers[0] for numbers in texts.queries])[pairs.query]
    unlisted = _unlisted(pairs, view, texts, names, compared)
    names[compared.lasts[unlisted]] = queries[unlisted]

    of_queries = []
    for number, query in enumerate(pairs.queries):
        its_pairs = pairs.by_query.span(number)
        its_names = names[compared.firsts[its_pairs.start] : compared.lasts[its_pairs.stop - 1] + 1]
        of_queries.append(
            (
                *texts.spelt_like(number, its_names, counts[its_pairs] + 1),
                *texts.meant_like(query.embedding, pairs.entity[its_pairs]),
            )
        )
    whole, by_parts, by_any, nearest, mean, centred = map(np.concatenate, zip(*of_queries, strict=True))
    nearest[unlisted] = 1
    best = compared.argmax(by_parts.round(5))
    best_names = texts.read("name", names[best])
    mentions = spread([query.name for query in pairs.queries], pairs.query)
    return NameLikeness(
        pairs=pairs,
        best=best_names,
        best_folded=texts.read("folded", names[best]),
        written=process.cpdist(mentions, best_names, scorer=Indel.normalized_similarity),
        spelling=compared.max(whole),
        spelling_name=whole[compared.firsts],
        spelling_part=by_parts[best],
        spelling_any=by_any,
        meaning=nearest,
        meaning_mean=mean,
        meaning_centred=centred,
        counts=counts,
    )


def _unlisted(pairs: Pairs, view: View, texts: "_Texts", names: np.ndarray, compared: Runs) -> np.ndarray:
    """Return the pairs whose entity has the query as a name which is not compared, such as a former one."""
    found = []
    for pair in np.flatnonzero(pairs.matches["named"]).tolist():
        name = pairs.queries[pairs.query[pair]].name
        match = view.name_matches(name).get(pairs.addresses[pairs.entity[pair]])
        listed = (text.replace(" ", "") for text in texts.read("folded", names[compared.span(pair)]))
        if match and match.named and "".join(fold(name)) not in listed:
            found.append(pair)
    return np.array(found, int)


class _Texts:
    """The entities' stored names, and after them their unqualified names and the queries, all numbered."""

    def __init__(self, pairs: Pairs, view: View) -> None:
        stored = names_at(view, pairs.addresses)
        self.counts = stored.counts
        self.firsts = Runs(stored.counts).firsts
        self._codes = stored.codes
        squares = np.einsum("nw,nw->n", stored.codes, stored.codes, dtype=np.int32)
        self._code_lengths = np.sqrt(squares, dtype=np.float32).clip(min=1)
        added: list[str] = []

        def add(text: str) -> int:
            added.append(text)
            return len(stored.texts) + len(added) - 1

        self.unqualified = self.firsts.copy()
        for entity, name in enumerate(stored.texts["name"].take(self.firsts).to_pylist()):
            if unqualified(name) != name:
                self.unqualified[entity] = add(unqualified(name))
        self.queries = [[add(text) for text in (query.name, *query.parts)] for query in pairs.queries]
        folded = [" ".join(fold(text)) for text in added]
        self._texts = pa.concat_batches([stored.texts, pa.record_batch([added, folded], stored.texts.schema)])

        owners, hashes = terms(folded)
        numbered = pa.array(np.concatenate([stored.terms, hashes])).dictionary_encode()
        self._terms = numbered.indices.to_numpy()
        self._by_text = Runs(np.concatenate([stored.term_counts, np.bincount(owners, minlength=len(added))]))
        self._weights = rarity(view, numbered.dictionary.to_numpy()) ** 2
        masses = np.bincount(self._by_text.owner, self._weights.take(self._terms), len(self._texts))
        self._lengths = np.sqrt(masses.clip(min=1e-6))

    def read(self, column: str, texts: np.ndarray) -> list[str]:
        """Return these texts, as they are written or folded."""
        return self._texts[column].take(texts).to_pylist()

    def spelt_like(self, query: int, names: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each name's cosine to the query and to its best part, and each entity's share of its terms.

        `counts` says how many of `names` each entity has.
        """
        by_name = Runs(self._by_text.sizes[names])
        held = self._terms.take(ranges(self._by_text.firsts[names], by_name.sizes))
        cosines = []
        for text in reversed(self.queries[query]):
            asked = self._terms[self._by_text.span(text)]
            places = np.zeros(len(self._weights), np.int16)
            places[asked] = np.arange(1, len(asked) + 1)
            found = places.take(held)
            hits = np.flatnonzero(found)
            shared = np.bincount(by_name.owner[hits], self._weights.take(held[hits]), len(names))
            cosines.append(shared / (self._lengths[text] * self._lengths[names]))
        # The whole query came last.
        in_any = np.zeros((len(counts), len(asked)), np.float32)
        in_any[Runs(counts).owner[by_name.owner[hits]], found[hits] - 1] = 1
        # With `@`, BLAS now and then warns of an invalid value where there is none.
        shares = np.einsum("et,t->e", in_any, self._weights[asked]) / self._lengths[text] ** 2
        return cosines[-1], np.max(cosines, axis=0), shares

    def meant_like(self, query: np.ndarray, entities: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each entity's `meaning`, `meaning_mean` and `meaning_centred`, for one query."""
        by_entity = Runs(self.counts[entities])
        names = ranges(self.firsts[entities], by_entity.sizes)
        cosines = self._codes.take(names, axis=0).astype(np.float32) @ query / self._code_lengths[names]
        best = by_entity.argmax(cosines)
        nearest = self._codes[names[best]] / self._code_lengths[names[best], None]
        centre = nearest.sum(axis=0) / (len(nearest) + _UNSEEN)
        mean = by_entity.sum(cosines) / by_entity.sizes
        return cosines[best], mean, unit(nearest - centre) @ unit(query - centre)
