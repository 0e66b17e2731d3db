"""The second stage: each query's candidates, from all the retrievers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kbexpand.linking.columns.comparison import Comparison, Row, compare
from kbexpand.linking.columns.records import row_values
from kbexpand.linking.retrieve import by_likeness, by_name
from kbexpand.linking.retrieve.by_columns import by_columns
from kbexpand.linking.retrieve.by_place import nearby_places
from kbexpand.linking.retrieve.place_forms import place_forms
from kbexpand.linking.retrieve.queries import Query, Retriever
from kbexpand.model.config import Method
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.records.matching import MatchOptions
from kbexpand.records.options import LinkOptions
from kbexpand.store.name_index import NameMatch
from kbexpand.store.rows import combine, hyperlink_shares
from kbexpand.store.view import RowAddress, StoredEntity, View

RETRIEVERS: dict[str, Retriever] = {
    "exact names": by_name.exact_names,
    "forms in the document": by_name.forms_in_document,
    "short names": by_name.short_names,
    "nearby places": nearby_places,
    "inner names": by_name.inner_names,
    "spelling": by_likeness.by_spelling,
    "meaning": by_likeness.by_meaning,
    "description": by_likeness.by_description,
    "columns": by_columns,
}
_BY_NAME = ("given", "exact names", "forms in the document", "short names", "nearby places", "place forms")
_QUERIES = 1024
_NO_MATCH = NameMatch()


@dataclass(frozen=True, eq=False)
class Candidates:
    """Those of one query, in the order of their ids."""

    query: Query
    addresses: list[RowAddress]
    entities: list[StoredEntity]
    matches: list[NameMatch]
    found_by: dict[str, np.ndarray] = field(default_factory=dict)
    """For each retriever, which of them it proposed."""
    forms: list[str | None] = field(default_factory=list)
    """For a place that has another form of the name, the feature for that form."""
    method: Method = field(default_factory=Method)
    columns: Comparison | None = None
    """Where the query is a table's row, how its other cells compare with them."""

    def __len__(self) -> int:
        return len(self.entities)

    @cached_property
    def named(self) -> np.ndarray:
        """Which were given or go by the name, and are not merely like it."""
        return (
            sum((self.found_by[name] for name in _BY_NAME if name in self.found_by), np.zeros(len(self))) > 0
        )

    def vectors(self) -> np.ndarray:
        """Return what `with_row` does for them."""
        return with_row(self.entities, self.method)


def estimates(entities: Sequence[StoredEntity], method: Method) -> tuple[np.ndarray, np.ndarray]:
    """The two encoders' estimates [entities, 2, width], and the second one's share in each row."""
    sentences, described = np.array([(entity.sentences, entity.described) for entity in entities]).T
    return np.array([entity.vectors for entity in entities]), row_shares(sentences, described, method)


def row_shares(sentences: np.ndarray, described: np.ndarray, method: Method) -> np.ndarray:
    """The hyperlink encoder's share in each row, by how many sentences it read."""
    if method.ensemble == "evidence":
        return hyperlink_shares(sentences, described).astype(np.float32)
    # The paper's description encoder never reads a bare name, so its estimate from one is noise.
    return ((sentences > 0) * np.where(described | method.warm_rows, 0.5, 1)).astype(np.float32)


def with_row(entities: Sequence[StoredEntity], method: Method) -> np.ndarray:
    """[entities, 3, width]: each one's row of B‴, and then the two encoders' estimates that make it."""
    pairs, shares = estimates(entities, method)
    return np.concatenate([combine(pairs, shares)[:, None], pairs], axis=1)


def retrieve(
    queries: Sequence[Query],
    view: View,
    method: Method,
    options: LinkOptions,
    more: Mapping[str, Retriever] | None = None,
) -> list[Candidates]:
    """A query with a list gets just that list. `more` has further retrievers, by their names."""
    # Without a scorer there is no "none", so an entity that is only alike would always be linked.
    retrievers = {name: each for name, each in RETRIEVERS.items() if method.scorer or name in _BY_NAME}
    retrievers.update(more or {})
    names = list(retrievers)
    proposed: dict[Query, dict[str, set[RowAddress]]] = {query: {} for query in queries}
    forms = {query: place_forms(query.surface, view) for query in queries}
    for name in names:
        asked = [query for query in queries if query.surface and (query.listed is None or name in _BY_NAME)]
        step = len(asked) + 1 if name == "nearby places" else _QUERIES  # That one reads whole documents.
        for some in (asked[start : start + step] for start in range(0, len(asked), step)):
            stop_if_abandoned()
            for query, found in zip(some, retrievers[name](some, view, options), strict=True):
                proposed[query][name] = set(found)
    located = view.resolve({id_ for query in queries for id_ in query.listed or ()})
    chosen = {}
    for query, by_retriever in proposed.items():
        by_retriever["place forms"] = set(forms[query])
        by_retriever["given"] = {located[id_] for id_ in query.listed or () if id_ in located}
        chosen[query] = set.union(*by_retriever.values()) if query.listed is None else by_retriever["given"]
    stored = view.stored(set().union(*chosen.values()))
    retrieved = []
    ordered = {query: sorted(chosen[query], key=lambda a: stored[a].id) for query in proposed}
    for query, addresses, columns in _with_columns(ordered, view, options):
        by_retriever = proposed[query]
        matches = by_name.matches_of(query, view)
        exact = view.name_matches(query.surface)
        kinds = list({*names, *by_retriever})
        formed = forms[query]
        found = np.array(
            [[a in proposals for a in addresses] for proposals in (by_retriever.get(k, ()) for k in kinds)],
            bool,
        )
        retrieved.append(
            Candidates(
                query,
                addresses,
                [stored[address] for address in addresses],
                [matches.get(address, _NO_MATCH) for address in addresses],
                dict(zip(kinds, found, strict=True)),
                [None if address in exact else formed.get(address) for address in addresses],
                method,
                columns,
            )
        )
    return retrieved


def _with_columns(
    found: Mapping[Query, list[RowAddress]], view: View, options: LinkOptions
) -> Iterator[tuple[Query, list[RowAddress], Comparison | None]]:
    """Yield each query with its candidates. A row's come compared, less those that fail a required column."""
    rows = {q: Row(q.name, row_values(q.cells), found[q]) for q in found if q.cells is not None}
    comparisons = dict(zip(rows, compare(view, list(rows.values()), options), strict=True))
    for query, addresses in found.items():
        comparison = comparisons.get(query)
        if comparison and isinstance(options, MatchOptions) and options.require:
            kept = np.flatnonzero(comparison.agree_in(options.require)).tolist()
            yield query, [addresses[number] for number in kept], comparison.of(kept) if kept else None
        else:
            yield query, addresses, comparison
