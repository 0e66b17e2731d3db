"""The labelled sets, and the ways in which the benchmarks change them and their knowledge bases."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from kbexpand import Document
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
