"""Searching all names of a view, by spelling and by meaning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kbexpand.store.arrays import ranges
from kbexpand.store.vector_index import search_parts
from kbexpand.store.view import Address, View
from kbexpand.text.folding import fold
from kbexpand.text.grams import terms

_POSTINGS = 40_000
"""A query reads its rarest terms' lists up to this many names, so its cost does not grow with the index."""
_QUERIES = 64
_MOST_NAMES = 256
"""Of one entity, that are compared with a mention. Any of the others is still matched whole."""


def rarity(view: View, hashes: np.ndarray) -> np.ndarray:
    """The inverse document frequency of each term among the names, from about 0 to 1."""
    return _rarity(view, _frequencies(view, hashes))


def _frequencies(view: View, hashes: np.ndarray) -> np.ndarray:
    counts = (part.shard.name_table.grams.frequencies(hashes) for part in view.parts.values())
    return sum(counts, np.zeros(len(hashes), np.int64))


def _rarity(view: View, frequencies: np.ndarray) -> np.ndarray:
    # A few names say little about what is rare, so they count as some among a thousand.
    names = 1000 + sum(len(part.shard.name_table.texts) for part in view.parts.values())
    return (np.log((names + 1) / frequencies.clip(min=1)) / np.log(names + 1)).astype(np.float32)


def spelt_like(view: View, texts: Sequence[str], count: int) -> list[list[Address]]:
    """For each text, the entities of the `count` names that share its rarest terms, best first."""
    return [
        own
        for at in range(0, len(texts), _QUERIES)
        for own in _spelt_like(view, texts[at : at + _QUERIES], count)
    ]


def _spelt_like(view: View, texts: Sequence[str], count: int) -> list[list[Address]]:
    owners, hashes = terms([" ".join(fold(text)) for text in texts])
    frequencies = _frequencies(view, hashes)
    order = np.lexsort((frequencies, owners))
    owners, hashes, frequencies = owners[order], hashes[order], frequencies[order]
    before = np.cumsum(frequencies) - frequencies
    read = (before - before[owners.searchsorted(owners)] < _POSTINGS) & (frequencies > 0)
    vocabulary, columns = np.unique(hashes[read], return_inverse=True)
    weights = _rarity(view, frequencies[read]) ** 2
    queries = sparse.csr_array((weights, (owners[read], columns)), (len(texts), len(vocabulary)))
    found: list[list[tuple[np.ndarray, np.ndarray]]] = [[(np.empty(0), np.empty(0, int))] for _ in texts]
    for number, part in view.parts.items():
        table = part.shard.name_table
        scores = queries @ table.grams.names_by_term(vocabulary)
        for query in np.flatnonzero(np.diff(scores.indptr)):
            own = slice(*scores.indptr[query : query + 2])
            values, names = scores.data[own], scores.indices[own]
            if part.searched_names.selector is not None:
                values, names = values[live := part.searched_names.mask[names]], names[live]
            best = np.argpartition(values, -count)[-count:] if len(values) > count else slice(None)
            found[query].append((-values[best], number << 32 | table.rows[names[best]].astype(np.int64)))
    ranked = []
    for values, keys in (map(np.concatenate, zip(*own, strict=True)) for own in found):
        ranked.append(_addresses(keys[np.lexsort((keys, values))[:count]].tolist()))
    return ranked


def _addresses(keys: list[int]) -> list[Address]:
    """Each once, from its part's number joined to its row."""
    return [Address(key >> 32, key & 0xFFFFFFFF) for key in dict.fromkeys(keys)]


def nearest_names(view: View, queries: np.ndarray, count: int) -> list[list[Address]]:
    """For each of [queries, width], the entities of the `count` names nearest in meaning, best first."""
    tables = {number: part.shard.name_table for number, part in view.parts.items()}
    indexes = {n: (table.embeddings.index, view.parts[n].searched_names) for n, table in tables.items()}
    return [
        _addresses([n << 32 | tables[n].rows.item(name) for n, name in hits])
        for hits in search_parts(indexes, queries, count)
    ]


class Names(NamedTuple):
    """Those of several entities, one entity after another. Each entity's own name is its first."""

    counts: np.ndarray
    texts: list[str]
    folded: list[str]
    codes: np.ndarray


def names_at(view: View, addresses: Sequence[Address]) -> Names:
    """`addresses` are in order, and there is at least one."""
    parts, rows = np.array(addresses).T
    counts, texts, folded, codes = [], [], [], []
    for number in dict.fromkeys(parts.tolist()):
        table, own = view.parts[number].shard.name_table, rows[parts == number]
        counts.append((table.starts[own + 1] - table.starts[own]).clip(max=_MOST_NAMES))
        taken = table.texts.take(wanted := ranges(table.starts[own], counts[-1]))
        texts += taken["name"].to_pylist()
        folded += taken["folded"].to_pylist()
        codes.append(table.embeddings.codes[wanted])
    return Names(np.concatenate(counts), texts, folded, np.concatenate(codes))
