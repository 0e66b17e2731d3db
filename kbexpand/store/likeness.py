"""Searching all names of a view, by spelling and by meaning."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from kbexpand.store.arrays import ranges
from kbexpand.store.vector_index import search_parts
from kbexpand.store.view import Address, View, distinct_addresses
from kbexpand.text.folding import fold
from kbexpand.text.grams import terms

POSTINGS = 40_000
"""A query reads its rarest terms' lists up to this many names, so its cost does not grow with the index."""
_WEIGHT, _FEW_POSTINGS = 0.8, 2_000
"""Past a few, it also stops at this share of its terms' weight. The commonest terms are most of the work."""
_QUERIES = 64
_SPARSE = 30
"""SciPy's product takes time for every column. If under one in so many is used, those are renumbered."""
_MOST_NAMES = 256
"""Of one entity, that are compared with a mention. Any of the others is still matched whole."""


def rarity(view: View, hashes: np.ndarray) -> np.ndarray:
    """The inverse document frequency of each term among the names, from about 0 to 1."""
    return _rarity(view, term_counts(view, hashes))


def term_counts(view: View, hashes: np.ndarray) -> np.ndarray:
    """Return how many names have each term."""
    distinct, places = np.unique(hashes, return_inverse=True)  # In order, they are found much sooner.
    counts = (part.shard.name_table.grams.lists(distinct)[1] for part in view.parts.values())
    return sum(counts, np.zeros(len(distinct), np.int64))[places]


def _rarity(view: View, frequencies: np.ndarray) -> np.ndarray:
    # A few names say little about what is rare, so they count as some among a thousand.
    names = 1000 + sum(len(part.shard.name_table.texts) for part in view.parts.values())
    return (np.log((names + 1) / frequencies.clip(min=1)) / np.log(names + 1)).astype(np.float32)


def spelt_like(
    view: View, texts: Sequence[str], count: int, most: int | None = None, limits: Sequence[int] = ()
) -> list[list[Address]]:
    """For each text, `most` entities of the `count` names that share its rarest terms, best first.

    `limits` gives each text its own `POSTINGS`.
    """
    found, postings = np.full((len(texts), count), -1), np.array(limits or [POSTINGS] * len(texts))
    for at in range(0, len(texts), _QUERIES):
        some = slice(at, at + _QUERIES)
        for row, names in zip(
            found[some], _spelt_like(view, texts[some], postings[some], count), strict=True
        ):
            row[: len(names)] = names
    return _entities_of(view, found, most)


def _spelt_like(view: View, texts: Sequence[str], limits: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """A name scores the weight of the terms that it shares with a text, over the root of its size."""
    vocabulary, frequencies, queries = _rarest_terms(view, texts, limits)
    numbers, firsts = np.fromiter(view.parts, int), _first_names(view)
    postings, names = _postings(view, firsts, vocabulary, frequencies)
    found = queries[:, np.tile(np.arange(len(vocabulary)), len(view.parts))] @ postings
    for first, last in pairwise(found.indptr.tolist()):
        values, columns = found.data[first:last], found.indices[first:last]
        least = np.partition(values, -count)[-count] if len(values) > count else 0
        best = np.flatnonzero(values >= least if least else values > 0)
        own = columns[best] if names is None else names[columns[best]]
        own = own[np.lexsort((own, -values[best]))[:count]]
        parts = firsts.searchsorted(own, "right") - 1
        yield numbers[parts] << 32 | own - firsts[parts]


def _first_names(view: View) -> np.ndarray:
    """Where each part's names begin, if all are numbered in one run, and where they end."""
    return np.cumsum([0, *(len(part.shard.name_table.texts) for part in view.parts.values())])


def _postings(
    view: View, firsts: np.ndarray, hashes: np.ndarray, frequencies: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray | None]:
    """The lists of these terms in one part after another, so that one product searches every shard.

    It is [parts × terms, names]. If it has columns for only some of the names, it comes with their numbers.
    """
    pieces = [(np.zeros(1, int), np.empty(0, np.int32), np.empty(0, np.float32))]
    # Of a list that alone is past the limit, each part gives its share.
    lengths = np.maximum(frequencies, POSTINGS)
    for first, part in zip(firsts[:-1].tolist(), view.parts.values(), strict=True):
        starts, counts = (grams := part.shard.name_table.grams).lists(hashes)
        own = grams.postings.take(ranges(starts, counts := -(-counts * POSTINGS // lengths)))
        weights = 1 / np.sqrt(grams.sizes.take(own), dtype=np.float32)
        if part.searched_names.selector is not None:
            weights *= part.searched_names.mask.take(own)
        pieces.append((counts, own + first, weights))
    (counts, columns, weights), names = map(np.concatenate, zip(*pieces, strict=True)), None
    if _SPARSE * len(columns) < firsts[-1]:
        names, columns = np.unique(columns, return_inverse=True)
    # With wider numbers in either array, SciPy would widen both.
    lists = weights, columns.astype(np.int32, copy=False), counts.cumsum(dtype=np.int32)
    return sparse.csr_array(lists, (len(counts) - 1, firsts[-1] if names is None else len(names))), names


def _rarest_terms(
    view: View, texts: Sequence[str], limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """The terms whose lists are to be read, their frequencies, and their weights: [texts, terms]."""
    owners, hashes = terms([" ".join(fold(text)) for text in texts])
    frequencies = term_counts(view, hashes)
    order = np.lexsort((frequencies, owners))
    owners, hashes, frequencies = owners[order], hashes[order], frequencies[order]
    weights, before = _rarity(view, frequencies) ** 2 * (frequencies > 0), _before(frequencies, owners)
    is_slight = _before(weights, owners) > _WEIGHT * np.bincount(owners, weights)[owners]
    limits = np.where(is_slight, limits[owners].clip(max=_FEW_POSTINGS), limits[owners])
    # A list that alone exceeds the limit is read only by a query that has nothing rarer.
    read = (frequencies > 0) & ((before + frequencies <= limits) | (before == 0))
    vocabulary, places, columns = np.unique(hashes[read], return_index=True, return_inverse=True)
    cells = np.array([owners[read], columns], np.int32)
    queries = sparse.csr_array((weights[read], cells), (len(texts), len(vocabulary)))
    return vocabulary, frequencies[read][places], queries


def _before(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each value, the sum of the earlier ones of its owner. `owners` are in order."""
    sums = np.cumsum(values, dtype=np.float64) - values
    return sums - sums[owners.searchsorted(owners)]


def nearest_names(
    view: View, queries: np.ndarray, count: int, most: int | None = None
) -> list[list[Address]]:
    """For each of [queries, width], `most` entities of the `count` names nearest in meaning, best first."""
    indexes = {n: (p.shard.name_table.embeddings.index, p.searched_names) for n, p in view.parts.items()}
    return _entities_of(view, search_parts(indexes, queries, count), most)


def _entities_of(view: View, names: np.ndarray, most: int | None) -> list[list[Address]]:
    """`names` is [queries, n], each as `part << 32 | name`, or -1."""
    for number, part in view.parts.items():
        own = names >> 32 == number
        names[own] = number << 32 | part.shard.name_table.rows_of(names[own] & 0xFFFFFFFF)
    return [distinct_addresses(own, most) for own in names.tolist()]


class Names(NamedTuple):
    """Those of several entities, one entity after another. Each entity's own name is its first."""

    counts: np.ndarray
    texts: pa.RecordBatch
    """Each `name`, and it `folded`."""
    codes: np.ndarray
    term_counts: np.ndarray
    terms: np.ndarray


def names_at(view: View, addresses: Sequence[Address]) -> Names:
    """`addresses` are in order, and there is at least one."""
    parts, rows = np.fromiter(chain.from_iterable(addresses), int).reshape(-1, 2).T
    texts, arrays = [], []
    for number in dict.fromkeys(parts.tolist()):
        table, own = view.parts[number].shard.name_table, rows[parts == number]
        counts = (table.starts[own + 1] - table.starts[own]).clip(max=_MOST_NAMES)
        texts.append(table.texts.take(wanted := ranges(table.starts[own], counts)))
        grams, codes = table.grams, table.embeddings.codes.take(wanted, axis=0)
        arrays.append((counts, codes, grams.sizes[wanted], grams.terms_of(wanted)))
    counts, *others = map(np.concatenate, zip(*arrays, strict=True))
    return Names(counts, pa.concat_batches(texts), *others)
