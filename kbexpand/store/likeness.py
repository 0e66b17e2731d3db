"""Searching all names of a view, by spelling and by meaning."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from kbexpand.store.arrays import ranges
from kbexpand.store.vector_index import search_parts
from kbexpand.store.view import RowAddress, View, distinct_addresses
from kbexpand.text.folding import fold
from kbexpand.text.grams import terms

POSTINGS = 40_000
"""A query reads its rarest terms' lists up to this many names, so its cost does not grow with the index."""
_WEIGHT = 0.8
_FEW_POSTINGS = 2_000
"""Past a few, it also stops at this share of its terms' weight. The commonest terms are most of the work."""
_QUERIES = 64
_SPARSE = 30
"""SciPy's product takes time for every column. If under one in so many is used, those are renumbered."""
_MOST_NAMES = 256
"""Of one entity, that are compared with a mention. Any of the others is still matched whole."""


def rarity(view: View, hashes: np.ndarray) -> np.ndarray:
    """Return the inverse document frequency of each term among the names, from about 0 to 1."""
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
) -> list[list[RowAddress]]:
    """Return, for each text, `most` entities of the `count` names that share its rarest terms, best first.

    `limits` gives each text a limit in place of `POSTINGS`.
    """
    found = np.full((len(texts), count), -1)
    postings = np.array(limits or [POSTINGS] * len(texts))
    for start in range(0, len(texts), _QUERIES):
        some = slice(start, start + _QUERIES)
        for row, names in enumerate(_spelt_like(view, texts[some], postings[some], count), start):
            found[row, : len(names)] = names
    return _entities_of(view, found, most)


def _spelt_like(view: View, texts: Sequence[str], limits: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """A name scores the weight of the terms that it shares with a text, over the root of its size."""
    vocabulary, frequencies, queries = _rarest_terms(view, texts, limits)
    part_numbers = np.fromiter(view.parts, int)
    firsts = _first_names(view)
    postings, column_names = _postings(view, firsts, vocabulary, frequencies)
    found = queries[:, np.tile(np.arange(len(vocabulary)), len(view.parts))] @ postings
    for first, last in pairwise(found.indptr.tolist()):
        scores = found.data[first:last]
        least = np.partition(scores, -count)[-count] if len(scores) > count else 0
        best = np.flatnonzero(scores >= least if least else scores > 0)
        columns = found.indices[first:last][best]
        names = columns if column_names is None else column_names[columns]
        names = names[np.lexsort((names, -scores[best]))[:count]]
        parts = firsts.searchsorted(names, "right") - 1
        yield part_numbers[parts] << 32 | names - firsts[parts]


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
        grams = part.shard.name_table.grams
        starts, counts = grams.lists(hashes)
        counts = -(-counts * POSTINGS // lengths)  # It is rounded up.
        listed = grams.postings.take(ranges(starts, counts))
        weights = 1 / np.sqrt(grams.sizes.take(listed), dtype=np.float32)
        if part.searched_names.selector is not None:
            weights *= part.searched_names.mask.take(listed)
        pieces.append((counts, listed + first, weights))
    counts, columns, weights = map(np.concatenate, zip(*pieces, strict=True))
    names = None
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
    owners = owners[order]
    hashes = hashes[order]
    frequencies = frequencies[order]
    weights = _rarity(view, frequencies) ** 2 * (frequencies > 0)
    before = _before(frequencies, owners)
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
) -> list[list[RowAddress]]:
    """Return, for each of [queries, width], `most` entities of the `count` nearest names, best first."""
    indexes = {n: (p.shard.name_table.embeddings.index, p.searched_names) for n, p in view.parts.items()}
    return _entities_of(view, search_parts(indexes, queries, count), most)


def _entities_of(view: View, names: np.ndarray, most: int | None) -> list[list[RowAddress]]:
    """`names` is [queries, n], each as `part << 32 | name`, or -1."""
    for number, part in view.parts.items():
        in_part = names >> 32 == number
        names[in_part] = number << 32 | part.shard.name_table.rows_of(names[in_part] & 0xFFFFFFFF)
    return [distinct_addresses(rows, most) for rows in names.tolist()]


class Names(NamedTuple):
    """Those of several entities, one entity after another. An entity's main name comes before its aliases."""

    counts: np.ndarray
    texts: pa.RecordBatch
    """Each `name`, and it `folded`."""
    codes: np.ndarray
    term_counts: np.ndarray
    terms: np.ndarray


def names_at(view: View, addresses: Sequence[RowAddress]) -> Names:
    """Return the names of these entities. `addresses` are in order, and there is at least one."""
    parts, all_rows = np.fromiter(chain.from_iterable(addresses), int).reshape(-1, 2).T
    texts = []
    arrays = []
    for number in dict.fromkeys(parts.tolist()):
        table = view.parts[number].shard.name_table
        rows = all_rows[parts == number]
        counts = (table.starts[rows + 1] - table.starts[rows]).clip(max=_MOST_NAMES)
        wanted = ranges(table.starts[rows], counts)
        texts.append(table.texts.take(wanted))
        codes = table.embeddings.codes.take(wanted, axis=0)
        arrays.append((counts, codes, table.grams.sizes[wanted], table.grams.terms_of(wanted)))
    counts, *others = map(np.concatenate, zip(*arrays, strict=True))
    return Names(counts, pa.concat_batches(texts), *others)
