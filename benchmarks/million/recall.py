"""What the approximate indexes lose against exact search."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from kbexpand import Document
from kbexpand.evaluation.outcomes import outcomes
from kbexpand.kb.engine import Engine
from kbexpand.linking.pipeline import read_mentions
from kbexpand.linking.retrieve import by_likeness
from kbexpand.linking.retrieve.candidates import RETRIEVERS
from kbexpand.linking.retrieve.queries import make_queries
from kbexpand.model.base import Model
from kbexpand.records.options import LinkOptions
from kbexpand.store import likeness
from kbexpand.store.name_table import NameEmbeddings
from kbexpand.store.shard import Shard, entity_embeddings
from kbexpand.store.store import Store
from kbexpand.store.vector_index import ExactIndex
from kbexpand.store.view import Part, RowAddress, View
from million.build import LARGE, SMALL
from million.sources import SCORED_CATALOGUES, labelled_sets
from results import Table

_APPROXIMATE = ("spelling", "meaning", "description")
"""The other retrievers look up exact keys."""
_NO_LIMIT = 10**9


def recall(data: Path, work: Path) -> Table:
    """Return the share of exact search's proposals that each retriever makes, and what is ranked first."""
    table = Table("recall", [*_APPROXIMATE, "first", "first with exact search"])
    for size, folder in {"100,000": SMALL, "a million": LARGE}.items():
        engine = Engine(Store(work / folder))
        view = engine.store.snapshot()
        model = engine.installed.model(view)
        exact = View({number: Part(_exact(part.shard), part.current) for number, part in view.parts.items()})
        for name, _, documents in labelled_sets(data, "dev"):
            if folder == LARGE or name in SCORED_CATALOGUES:
                table.add(f"{name} among {size}", _compared(model, view, exact, documents))
    return table


def _exact(shard: Shard) -> Shard:
    names = replace(shard.name_table, embeddings=NameEmbeddings.build(shard.name_table.embeddings.codes))
    return replace(shard, name_table=names, index=ExactIndex.build(entity_embeddings(shard.vectors)))


@contextmanager
def _reading_every_list() -> Iterator[None]:
    with (
        patch.multiple(likeness, POSTINGS=_NO_LIMIT, _FEW_POSTINGS=_NO_LIMIT),
        patch.multiple(by_likeness, POSTINGS=_NO_LIMIT, _KNOWN_POSTINGS=_NO_LIMIT),
    ):
        yield


def _compared(model: Model, view: View, exact: View, documents: Sequence[Document]) -> dict[str, float]:
    queries = make_queries(model, view, read_mentions(model, view, documents))

    def proposals(retriever: str, searched: View) -> set[tuple[int, RowAddress]]:
        found = RETRIEVERS[retriever](queries, searched, LinkOptions())
        return {(number, address) for number, addresses in enumerate(found) for address in addresses}

    def first(searched: View) -> float:
        present = [outcome for outcome in outcomes(model, searched, documents) if outcome.in_kb]
        return 100 * fmean(outcome.candidates[:1] == (outcome.answer,) for outcome in present)

    with _reading_every_list():
        wanted = {retriever: proposals(retriever, exact) for retriever in _APPROXIMATE}
        figures = {"first with exact search": first(exact)}
    for retriever, best in wanted.items():
        figures[retriever] = 100 * len(best & proposals(retriever, view)) / len(best)
    return figures | {"first": first(view)}
