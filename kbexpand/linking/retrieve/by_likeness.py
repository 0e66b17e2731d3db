"""The retrievers that find names which are spelt like a query, or which mean what it means."""

from collections.abc import Iterator, Sequence

import numpy as np

from kbexpand.linking.retrieve.queries import Query
from kbexpand.records.options import LinkOptions
from kbexpand.store.likeness import nearest_names, spelt_like
from kbexpand.store.rows import unit
from kbexpand.store.view import Address, View

_UNKNOWN, _KNOWN = 20, 4
"""The entities that a retriever proposes for a name that the knowledge base lacks, and that it has."""
_NAMES_PER_ENTITY, _PER_PART = 4, 3


def by_spelling(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[Address]]:
    texts = [text for query in queries for text in (query.name, *query.parts)]
    found = iter(spelt_like(view, texts, _UNKNOWN * _NAMES_PER_ENTITY, _UNKNOWN))
    for query in queries:
        whole = next(found)[: _count(query, view)]
        yield whole + [address for _ in query.parts for address in next(found)[:_PER_PART]]


def by_meaning(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[Address]]:
    embeddings = np.array([query.embedding for query in queries])
    found = nearest_names(view, embeddings, _UNKNOWN * _NAMES_PER_ENTITY, _UNKNOWN)
    return (own[: _count(query, view)] for query, own in zip(queries, found, strict=True))


def by_description(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[Address]]:
    found = view.nearest(
        np.array([unit(query.embedding + query.context) for query in queries]), _UNKNOWN // 2
    )
    return (own[: _count(query, view) // 2] for query, own in zip(queries, found, strict=True))


def _count(query: Query, view: View) -> int:
    return _KNOWN if view.name_matches(query.name) else _UNKNOWN
