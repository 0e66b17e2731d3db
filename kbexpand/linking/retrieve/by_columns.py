"""The retriever that finds entities by the other cells of a table's row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from kbexpand.linking.columns.comparison import Row, compare
from kbexpand.linking.columns.kinds import members
from kbexpand.linking.columns.records import ID, header_key, row_values
from kbexpand.linking.retrieve.by_name import NAMESAKES
from kbexpand.linking.retrieve.queries import Query
from kbexpand.records.matching import MatchOptions
from kbexpand.records.options import LinkOptions
from kbexpand.store.hash_index import attribute_texts, look_up
from kbexpand.store.rows import hash64
from kbexpand.store.shard import Shard
from kbexpand.store.view import RowAddress, View, distinct_addresses
from kbexpand.text.words import WORD, word_key

_PROPOSED = 10
"""The entities that each of the three ways proposes."""
_POSTINGS = 20_000
"""A row's words are looked up, the rarest first, until they have met so many entities."""
_word_indexes: WeakKeyDictionary[Shard, np.ndarray] = WeakKeyDictionary()


def by_columns(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[RowAddress]]:
    """The entities that share a row's rarest words or a rare value, and the best of very many namesakes."""
    found: dict[Query, list[RowAddress]] = {}
    chains = defaultdict(list)
    for query in (query for query in queries if query.cells):
        sharing = _sharing_words(query, view)
        found[query] = sharing + _sharing_a_value(query, view, options)
        for name in {query.name, *(view.fact(address, "name") for address in sharing[:1])}:
            if len(view.name_matches(name)) > NAMESAKES:
                chains[name].append(query)
    for name, asking in chains.items():
        branches = sorted(view.name_matches(name))
        rows = [Row(query.name, row_values(query.cells or {}), branches) for query in asking]
        for query, comparison in zip(asking, compare(view, rows, options), strict=True):
            if comparison:
                best = np.argsort(-comparison.log_ratios.sum(axis=1), kind="stable")[:_PROPOSED]
                found[query] += [branches[number] for number in best]
    return (found.get(query, []) for query in queries)


def _sharing_a_value(query: Query, view: View, options: LinkOptions) -> list[RowAddress]:
    """Those whose id a cell holds, and those with a cell's very value, if that is rare."""
    weights = options.weights if isinstance(options, MatchOptions) else None
    attributes = {pair.column: pair.attribute for pair in weights.columns} if weights else {}
    found: list[RowAddress] = []
    for header, cell in (query.cells or {}).items():
        texts: list = members(cell)
        attribute = attributes.get(header, header)
        if attributes.get(header) == ID or header_key(header) == "entityid":
            found += view.resolve(texts).values()
            continue
        hashes = np.array([hash64(text) for text in attribute_texts(attribute, texts)], np.int64)
        rows = {number: look_up(part.shard.attributes, hashes)[1] for number, part in view.parts.items()}
        if sum(map(len, rows.values())) <= _PROPOSED:
            found += [RowAddress(n, row) for n in rows for row in rows[n].tolist() if view.parts[n].live[row]]
    return found


def _sharing_words(query: Query, view: View) -> list[RowAddress]:
    """By the summed rarity of the shared words, in whichever column either has them."""
    cells = (cell for header, cell in (query.cells or {}).items() if header_key(header) != ID)
    texts = [query.name, *(text for cell in cells for text in members(cell))]
    keys = np.unique([word_key(word) for text in texts for word in WORD.findall(text)]).astype(np.uint32)
    indexes = {number: _word_index(part.shard) for number, part in view.parts.items()}
    counts = np.zeros(len(keys), int)
    for words, _ in indexes.values():
        counts += words.searchsorted(keys, side="right") - words.searchsorted(keys)
    rarest = np.argsort(counts, kind="stable")
    rarest = rarest[np.cumsum(counts[rarest]) <= _POSTINGS]
    size = sum(len(part.current) for part in view.parts.values())
    rarities = np.log((size + 1) / (counts[rarest] + 1))
    found = [np.empty(0, int)]
    scores: list[np.ndarray] = [np.empty(0)]
    for number, index in indexes.items():
        words, rows = look_up(index, keys[rarest])
        is_live = view.parts[number].live[rows]
        rows, holders = np.unique(rows[is_live], return_inverse=True)
        found.append(number << 32 | rows.astype(int))
        scores.append(np.bincount(holders, rarities[words[is_live]]))
    best = np.argsort(-np.concatenate(scores), kind="stable")[:_PROPOSED]
    return distinct_addresses(np.concatenate(found)[best].tolist())


def _word_index(shard: Shard) -> np.ndarray:
    """Return a hash index of the words in each row's name, description and attributes. It is made once."""
    if shard not in _word_indexes:
        sizes = np.diff(shard.words.starts)
        rows, bags = np.divmod(np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes), 3)
        entries = np.stack([shard.words.keys, rows])[:, bags == 0]
        _word_indexes[shard] = np.ascontiguousarray(entries[:, entries[0].argsort(kind="stable")])
    return _word_indexes[shard]
