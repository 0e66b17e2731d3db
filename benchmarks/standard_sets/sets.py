"""The labelled sets, and the ways in which the benchmarks change them and their knowledge bases."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from kbexpand import Document
from kbexpand.evaluation.answers import Answers
from kbexpand.sources.labelled import read_labelled
from kbexpand.store.rows import Row
from kbexpand.store.shard import Shard
from kbexpand.store.view import Part, View

NEWS = {"dev": ("kore50", "oke2015"), "test": ("msnbc", "aquaint", "ace2004")}


def read(*paths: Path) -> list[Document]:
    """Return the documents of these files."""
    return [document for _, document in read_labelled(paths)]


def without_candidates(documents: Iterable[Document]) -> list[Document]:
    return [
        d.model_copy(
            update={"mentions": [m.model_copy(update={"candidates": None}) for m in d.mentions or ()]}
        )
        for d in documents
    ]


def without(view: View, ids: Sequence[str]) -> View:
    return view.only(lambda shard: ~shard.with_fact("id", ids))


def with_rows(view: View, rows: Sequence[Row], width: int) -> View:
    """The view as if these had been registered."""
    return View(view.parts | {max(view.parts) + 1: Part(Shard.build(rows, width), np.ones(len(rows), bool))})


def given_f1(view: View, documents: Sequence[Document], links: Sequence[str | None]) -> float:
    """Return the F1 of `links`, which has an id or None for each of the documents' mentions."""
    answers = Answers(view, documents)
    mentions = [mention for document in documents for mention in document.mentions]
    right = [{view.fact(address, "id") for address in answers.of(mention)} for mention in mentions]
    hits = sum(link in ids for link, ids in zip(links, right, strict=True))
    return 200 * hits / (sum(map(bool, links)) + sum(map(bool, right)))
