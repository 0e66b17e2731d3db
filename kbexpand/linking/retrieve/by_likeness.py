"""The retrievers that find names which are spelt like a query, or which mean what it means."""

from collections.abc import Iterator, Sequence

import numpy as np

from kbexpand.linking.retrieve.queries import Query
from kbexpand.records.options import LinkOptions
from kbexpand.store.likeness import POSTINGS, nearest_names, spelt_like
from kbexpand.store.rows import unit
from kbexpand.store.view import RowAddress, View

_SPELLING, _MEANING, _DESCRIPTION = (10, 4), (20, 4), (10, 2)
"""The entities that each retriever proposes for a name that the knowledge base lacks, and that it has."""
_NAMES, _PER_PART = 80, 3
"""The names among whose entities they are chosen, and the entities for each part of a line."""
_KNOWN_POSTINGS = POSTINGS // 10
"""A name that the knowledge base has is searched for less deeply."""


def by_spelling(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[RowAddress]]:
    """Yield the entities whose names share the rarest trigrams with each query, or with a part of it."""
    texts = list(dict.fromkeys(text for query in queries for text in (query.name, *query.parts)))
    limits = [_KNOWN_POSTINGS if view.name_matches(text) else POSTINGS for text in texts]
    found = dict(zip(texts, spelt_like(view, texts, _NAMES, max(_SPELLING), limits), strict=True))
    for query in queries:
        whole = found[query.name][: _count(_SPELLING, query, view)]
        yield whole + [address for part in query.parts for address in found[part][:_PER_PART]]


def by_meaning(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[RowAddress]]:
    """Yield the entities whose names' embeddings are nearest to each query's."""
    embeddings = {query.name: query.embedding for query in queries}
    nearest = nearest_names(view, np.array(list(embeddings.values())), _NAMES, max(_MEANING))
    found = dict(zip(embeddings, nearest, strict=True))
    return (found[query.name][: _count(_MEANING, query, view)] for query in queries)


def by_description(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[RowAddress]]:
    """Yield the entities whose rows are nearest to each query and its sentence."""
    embeddings = np.array([unit(query.embedding + query.context) for query in queries])
    found = view.nearest(embeddings, max(_DESCRIPTION))
    return (
        nearest[: _count(_DESCRIPTION, query, view)] for query, nearest in zip(queries, found, strict=True)
    )


def _count(counts: tuple[int, int], query: Query, view: View) -> int:
    unknown, known = counts
    return known if view.name_matches(query.name) else unknown
