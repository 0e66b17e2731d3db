"""What the approximate indexes lose against exact search."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import faiss
import numpy as np

from kbexpand import Document
from kbexpand.evaluation.outcomes import outcomes
from kbexpand.kb.engine import Engine
from kbexpand.linking.retrieve import by_likeness
from kbexpand.linking.retrieve.candidates import RETRIEVERS
from kbexpand.linking.retrieve.queries import Query
from kbexpand.model.base import Model
from kbexpand.records.options import LinkOptions
from kbexpand.store import likeness
from kbexpand.store.name_table import NameEmbeddings
from kbexpand.store.rows import unit
from kbexpand.store.shard import Shard, entity_embeddings
from kbexpand.store.store import Store
from kbexpand.store.vector_index import Allowed, Embeddings, Hits
from kbexpand.store.view import Part, RowAddress, View
from million.build import LARGE, SMALL
from million.perturbed import with_perturbed
from million.sources import SCORED_CATALOGUES, labelled_sets
from results import Table

SIZES = ("100,000", "a million", "ten million")
_APPROXIMATE = {name: RETRIEVERS[name] for name in ("spelling", "meaning", "description")}
"""The other retrievers look up exact keys."""
_NO_LIMIT = 10**9
_BLOCK = 2**15

Proposals = dict[str, list[list[RowAddress]]]
"""By retriever, the entities for each query."""


def recall(data: Path, work: Path, sizes: Sequence[str] = SIZES) -> Table:
    """Return the share of exact search's proposals that each retriever makes, and what is ranked first."""
    columns = [*_APPROXIMATE, "first", "first with exact search"]
    table = Table("recall", [*columns, "largest loss of a set"], publishes_rows=False)
    for size in sizes:
        engine = Engine(Store(work / (SMALL if size == "100,000" else LARGE)))
        real = engine.store.snapshot()
        view = with_perturbed(real, work) if size == "ten million" else real
        sets = {name: documents for name, _, documents in labelled_sets(data, "dev")}
        if size == "100,000":
            sets = {name: sets[name] for name in SCORED_CATALOGUES}
        compared = compare(engine.installed.model(real), view, sets)
        for name, figures in compared.items():
            table.add(f"{name} among {size}", figures)
        means = {column: fmean(row[column] for row in compared.values()) for column in columns}
        loss = max(row["first with exact search"] - row["first"] for row in compared.values())
        table.summarise(size, means | {"largest loss of a set": loss})
    return table


def compare(model: Model, view: View, sets: Mapping[str, Sequence[Document]]) -> dict[str, dict[str, float]]:
    """Link each set as usual, and again with the proposals of exact search. Return each set's figures."""
    runs = {name: _usual_run(model, view, documents) for name, documents in sets.items()}
    exact = _exact_proposals(view, [query for run in runs.values() for query in run.queries])
    compared = {}
    for name, run in runs.items():
        wanted = {retriever: list(islice(found, len(run.queries))) for retriever, found in exact.items()}
        figures = {retriever: _share(wanted[retriever], run.proposals[retriever]) for retriever in wanted}
        figures["first"] = run.first
        figures["first with exact search"] = _first_with(wanted, model, view, sets[name])
        compared[name] = figures
    return compared


@dataclass(frozen=True)
class _Run:
    queries: list[Query]
    proposals: Proposals
    first: float


def _usual_run(model: Model, view: View, documents: Sequence[Document]) -> _Run:
    asked = defaultdict(list)
    proposals = defaultdict(list)

    def recorded(name: str, queries: Sequence[Query], view: View, options: LinkOptions) -> list:
        found = list(_APPROXIMATE[name](queries, view, options))
        asked[name] += queries
        proposals[name] += found
        return found

    with patch.dict(RETRIEVERS, {name: partial(recorded, name) for name in _APPROXIMATE}):
        first = _first(model, view, documents)
    return _Run(asked["spelling"], proposals, first)


def _first_with(proposals: Proposals, model: Model, view: View, documents: Sequence[Document]) -> float:
    """The documents make the same queries as in their usual run, and in the same order."""

    def replayed(found: Iterator[list[RowAddress]], queries: Sequence[Query], *_: object) -> Iterator:
        return islice(found, len(queries))

    with patch.dict(RETRIEVERS, {name: partial(replayed, iter(found)) for name, found in proposals.items()}):
        return _first(model, view, documents)


def _first(model: Model, view: View, documents: Sequence[Document]) -> float:
    present = [outcome for outcome in outcomes(model, view, documents) if outcome.in_kb]
    return 100 * fmean(outcome.candidates[:1] == (outcome.answer,) for outcome in present)


def _share(wanted: Sequence[list[RowAddress]], found: Sequence[list[RowAddress]]) -> float:
    shared = sum(len(set(best) & set(proposed)) for best, proposed in zip(wanted, found, strict=True))
    return 100 * shared / sum(len(set(best)) for best in wanted)


def _exact_proposals(view: View, queries: Sequence[Query]) -> dict[str, Iterator[list[RowAddress]]]:
    """All the queries are asked at once, so that the vectors are read only once."""
    exact = View({number: Part(_scanned(part.shard), part.current) for number, part in view.parts.items()})
    with (
        patch.multiple(likeness, POSTINGS=_NO_LIMIT, _FEW_POSTINGS=_NO_LIMIT),
        patch.multiple(by_likeness, POSTINGS=_NO_LIMIT, _KNOWN_POSTINGS=_NO_LIMIT),
    ):
        found = {name: list(each(queries, exact, LinkOptions())) for name, each in _APPROXIMATE.items()}
    return {name: iter(proposals) for name, proposals in found.items()}


def _scanned(shard: Shard) -> Shard:
    codes = shard.name_table.embeddings.codes
    names = NameEmbeddings(codes, _Scan(Embeddings("names", codes, unit)))
    name_table = replace(shard.name_table, embeddings=names)
    return replace(shard, name_table=name_table, index=_Scan(entity_embeddings(shard.vectors)))


@dataclass(frozen=True)
class _Scan:
    """It stands in for an index, and scores every row as it is stored."""

    embeddings: Embeddings

    def search(self, queries: np.ndarray, count: int, allowed: Allowed) -> Iterator[Hits]:
        rows = np.flatnonzero(allowed.mask)
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            most = min(count, len(block))
            scores, best = faiss.knn(queries, self.embeddings[block], most, faiss.METRIC_INNER_PRODUCT)
            yield scores, block[best]
