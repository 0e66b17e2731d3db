"""Every name and alias of one shard, row after row, with the indexes of their spellings and meanings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from kbexpand.records.core import names_of
from kbexpand.store.arrays import load_array, save_joined
from kbexpand.store.gram_index import GramIndex
from kbexpand.store.rows import Row, unit
from kbexpand.store.vector_index import Embeddings, ExactIndex, QuantisedIndex, VectorIndex, load_index
from kbexpand.text.folding import fold

_TEXTS = pa.schema({"name": pa.large_string(), "folded": pa.large_string()})
_FEWEST_QUANTISED = 2**15


@dataclass(frozen=True, eq=False)
class NameEmbeddings:
    """The embeddings of a shard's names, and their index."""

    codes: np.ndarray
    """[names, width] in bytes. Those that the table does not keep are zeros."""
    index: VectorIndex

    @classmethod
    def build(cls, codes: np.ndarray) -> "NameEmbeddings":
        """Return these codes with an exact index."""
        return cls(codes, ExactIndex.build(Embeddings("names", codes, unit)))

    @classmethod
    def load(cls, folder: Path) -> "NameEmbeddings":
        """Map the saved codes and their index."""
        codes = load_array(folder / "name-codes.npy")
        return cls(codes, load_index(folder, Embeddings("names", codes, unit)))

    @staticmethod
    def write(folder: Path, pieces: Sequence[np.ndarray], quantise: bool) -> None:
        """Save these codes end to end, with their index."""
        embeddings = Embeddings("names", save_joined(folder / "name-codes.npy", pieces), unit)
        if quantise and len(embeddings) >= _FEWEST_QUANTISED:
            QuantisedIndex.write(folder, embeddings)
        else:
            ExactIndex.build(embeddings).save(folder)


@dataclass(eq=False)
class NameTable:
    """A shard's names, numbered in the order of its rows."""

    texts: pa.RecordBatch
    starts: np.ndarray
    """The names of row `n` are those from `starts[n]` to `starts[n + 1]`. Its aliases come last."""
    grams: GramIndex
    embeddings: NameEmbeddings
    """A migration replaces these where the table lacks some."""

    @classmethod
    def build(cls, rows: Sequence[Row], width: int) -> "NameTable":
        """Return the table of these rows' names."""
        by_row = [names_of(row.entity) if row.entity else [] for row in rows]
        names = [name for of_row in by_row for name in of_row]
        starts = np.cumsum([0, *map(len, by_row)])
        texts = pa.record_batch([names, [" ".join(fold(name)) for name in names]], _TEXTS)
        codes = np.zeros((len(names), width), np.int8)
        for row, start, end in zip(rows, starts, starts[1:], strict=False):
            if row.vectors.names is not None and len(row.vectors.names) == end - start:
                codes[start:end] = row.vectors.names["code"]
        return cls(texts, starts, GramIndex.build(texts["folded"]), NameEmbeddings.build(codes))

    @classmethod
    def load(cls, folder: Path) -> "NameTable":
        """Map a saved table."""
        texts = pa.ipc.open_file(pa.memory_map(str(folder / "names.arrow"))).get_batch(0)
        starts = load_array(folder / "name-starts.npy")
        return cls(texts, starts, GramIndex.load(folder), NameEmbeddings.load(folder))

    def save(self, folder: Path) -> None:
        """Write it into a shard's folder."""
        _save(folder, self.texts, self.starts, self.grams)
        NameEmbeddings.write(folder, [self.embeddings.codes], quantise=False)

    @staticmethod
    def write_joined(folder: Path, pieces: Sequence[tuple["NameTable", slice]]) -> None:
        """Save some rows of each as one table."""
        texts = pa.concat_batches([table.texts[table.of_rows(rows)] for table, rows in pieces])
        counts = (np.diff(table.starts[rows.start : rows.stop + 1]) for table, rows in pieces)
        _save(folder, texts, np.cumsum(np.concatenate([[0], *counts])), GramIndex.build(texts["folded"]))
        codes = [table.embeddings.codes[table.of_rows(rows)] for table, rows in pieces]
        NameEmbeddings.write(folder, codes, quantise=True)

    def of_rows(self, rows: slice) -> slice:
        """Return the numbers of these rows' names."""
        return slice(int(self.starts[rows.start]), int(self.starts[rows.stop]))

    def rows_of(self, names: np.ndarray) -> np.ndarray:
        """Return the row of each of these names."""
        return self.starts.searchsorted(names, "right") - 1


def _save(folder: Path, texts: pa.RecordBatch, starts: np.ndarray, grams: GramIndex) -> None:
    with pa.ipc.new_file(str(folder / "names.arrow"), _TEXTS) as writer:
        writer.write(texts)
    np.save(folder / "name-starts.npy", starts)
    grams.save(folder)
