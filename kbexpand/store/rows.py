"""A row of the table: an entity's record, and the vectors made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import mmh3
import numpy as np
import pyarrow as pa

from kbexpand.records.core import Entity, Record, to_json
from kbexpand.records.labels import Label
from kbexpand.records.layers import Layers, with_labels
from kbexpand.text.folding import stem_key

ONLINE = "online"
"""The source of rows written through the service or the Python API."""

REDIRECT_PREFIX = '{"redirect":'
_LABEL_PREFIX = '{"label":'
IMPORTED_PREFIX = '{"imported":'
WAITING_PREFIXES = ('{"merged":', '{"edits":', '{"taught":')
NO_ENTITY_PREFIXES = (REDIRECT_PREFIX, _LABEL_PREFIX, *WAITING_PREFIXES)
"""A record's first key tells its kind. `Layers` that wait for their entity have no `imported`."""
_DESCRIPTION = 6.0
_BARE_NAME = 3.0
"""What the description encoder's reading is worth, in sentences."""
_VECTORS = ("static", "description", "hyperlink")


def hash64(text: str) -> int:
    """Return a hash that is the same in every process and release."""
    return mmh3.hash64(text)[0]


def name_hashes(entity: Entity | None) -> set[int]:
    """Return a hash of each name of an entity. Case, accents and endings do not count."""
    names = [entity.name, *entity.aliases] if entity else []
    return {hash64(stem_key(name)) for name in names}


@dataclass(frozen=True, eq=False)
class Vectors:
    """An entity's row of B′, or else the two estimates of it."""

    static: np.ndarray | None = None
    description: np.ndarray | None = None
    hyperlink: np.ndarray | None = None
    sentences: int = 0
    """How many the hyperlink encoder read."""
    description_key: int = 0
    hyperlink_key: int = 0
    """Hashes of what each encoder read: while one holds, its vector is not encoded again."""
    names: np.ndarray | None = None
    """The embedding of each of its names, as a `name_record`. A table may lack this column."""


def name_record(width: int) -> np.dtype:
    """Return the type that holds the hash of a name, and the direction of its embedding in bytes."""
    return np.dtype([("key", "<i8"), ("code", "i1", (width,))])


def to_codes(embeddings: np.ndarray) -> np.ndarray:
    """Return the directions of [n, width] embeddings, in bytes."""
    largest = np.abs(embeddings).max(axis=1, keepdims=True).clip(min=1e-9)
    return np.rint(embeddings * (127 / largest)).astype(np.int8)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Return the vectors in single precision, at length 1. Zeros stay zeros."""
    vectors = vectors.astype(np.float32, copy=False)
    return vectors / np.sqrt(np.einsum("...w,...w->...", vectors, vectors))[..., None].clip(min=1e-9)


class Redirect(Record):
    """What a row holds once its id stands for another entity."""

    redirect: str
    name: str | None = None
    """A former name, which now leads there too."""
    source: str | None = None
    """Of an entity that a user merged away, the source that it came from."""
    dropped: bool = False
    """Whether that source has given up this id."""


@dataclass(frozen=True, eq=False)
class Row:
    """All that the table holds under one id."""

    id: str
    source: str
    entity: Entity | None
    """With its edits. None marks a redirect, a label, layers that wait for their entity or, if the source
    is online, a deletion, which later jobs must not undo."""
    vectors: Vectors = field(default_factory=Vectors)
    redirect: Redirect | None = None
    damaged: bool = False
    """Whether its checksum was wrong. It is written with a wrong one again, or compaction would hide it."""
    layers: Layers | None = None
    """None where there is nothing but the imported entity."""
    label: Label | None = None
    """Its vectors are then the embeddings of its name, and of its sentence's other words."""

    @property
    def record(self) -> Record | None:
        """What its column of JSON holds."""
        return self.layers or self.entity or self.redirect or self.label

    @property
    def layered(self) -> Layers:
        """Its layers, even if it has only the imported entity."""
        return self.layers or Layers(imported=self.entity)

    @property
    def target(self) -> str | None:
        """The id that this redirect or label names."""
        if self.label:
            return self.label.entity
        return self.redirect.redirect if self.redirect else None

    @property
    def is_waiting(self) -> bool:
        """Whether it holds only edits, merges or labels, whose entity is absent."""
        return self.layers is not None and self.entity is None

    def with_layers(self, **changed: Any) -> "Row":
        """Return it with these fields of `Layers` replaced. Its vectors are yet to be made."""
        layers = self.layered.model_copy(update=changed)
        if layers.imported:
            layers.former_names = []
        kept = layers if layers.is_edited or layers.taught else None
        return replace(self, entity=layers.entity, layers=kept, vectors=Vectors())

    @property
    def name_hashes(self) -> list[int]:
        """Hashes of its entity's names, edited or not, by which its layers can know that entity again."""
        return sorted(name_hashes(self.entity) | name_hashes(self.layered.imported))

    def with_labels(self) -> "Row":
        """Return it as the encoders and the indexes read it."""
        sentences = list(filter(None, self.layers.taught.values())) if self.layers else []
        if self.entity and sentences:
            return replace(self, entity=with_labels(self.entity, sentences))
        return self


def redirect_of(row: Row | None) -> str | None:
    """Return the id that a row redirects to, if it does."""
    return row.redirect.redirect if row and row.redirect else None


def schema(width: int) -> pa.Schema:
    """Return the columns of a new table, whose vectors have this width."""
    return pa.schema(
        [
            pa.field("id", pa.string(), nullable=False),
            ("source", pa.string()),
            ("record", pa.string()),
            ("fingerprint", pa.string()),
            *((name, pa.list_(pa.float32(), width)) for name in _VECTORS),
            ("sentences", pa.int32()),
            ("description_key", pa.int64()),
            ("hyperlink_key", pa.int64()),
            ("checksum", pa.int64()),
            ("names", pa.large_binary()),
        ]
    )


def checksum(id_: str, source: str, record: str | None, vectors: Vectors) -> int:
    """Return the hash of a row's content. Lance keeps no checksums."""
    text = "\0".join([id_, source, record or ""]).encode()
    estimates = (getattr(vectors, name) for name in _VECTORS)
    present = [vector.astype("<f4").tobytes() for vector in estimates if vector is not None]
    names = b"" if vectors.names is None else vectors.names.tobytes()
    return mmh3.hash64(b"".join([text, *present, names]))[0]


def to_table(rows: Sequence[Row], stored: pa.Schema, fingerprint: str) -> pa.Table:
    """Return the rows for a table whose schema is `stored`."""
    if "names" not in stored.names:
        rows = [replace(row, vectors=replace(row.vectors, names=None)) for row in rows]
    records = [to_json(row.record) if row.record else None for row in rows]
    columns = {
        "id": [row.id for row in rows],
        "source": [row.source for row in rows],
        "record": records,
        "fingerprint": [fingerprint] * len(rows),
        "checksum": [
            checksum(row.id, row.source, record, row.vectors) ^ row.damaged
            for row, record in zip(rows, records, strict=True)
        ],
    }
    for name in Vectors.__dataclass_fields__:
        columns[name] = [getattr(row.vectors, name) for row in rows]
    columns["names"] = [None if row.vectors.names is None else row.vectors.names.tobytes() for row in rows]
    return pa.Table.from_pydict(columns, stored)


def from_table(table: pa.Table) -> list[Row]:
    """Return a table's rows. One that does not match its checksum is marked as `damaged`."""
    fields = [
        table[name].to_numpy() if name in _VECTORS else table[name].to_pylist()
        for name in Vectors.__dataclass_fields__
        if name != "names"
    ]
    if "names" in table.column_names:
        kind = name_record(table.schema.field("static").type.list_size)
        names = table["names"].to_pylist()
        fields.append([None if held is None else np.frombuffer(held, kind) for held in names])
    texts = [table[name].to_pylist() for name in ("id", "source", "record", "checksum")]
    return [
        _row(id_, source, record, stored, Vectors(*vectors))
        for id_, source, record, stored, *vectors in zip(*texts, *fields, strict=True)
    ]


def _row(id_: str, source: str, record: str | None, stored: int, vectors: Vectors) -> Row:
    damaged = checksum(id_, source, record, vectors) != stored
    row = partial(Row, id_, source, vectors=vectors, damaged=damaged)
    if record is None:
        return row(None)
    if record.startswith(REDIRECT_PREFIX):
        return row(None, redirect=Redirect.model_validate_json(record))
    if record.startswith(_LABEL_PREFIX):
        return row(None, label=Label.model_validate_json(record))
    if record.startswith((IMPORTED_PREFIX, *WAITING_PREFIXES)):
        layers = Layers.model_validate_json(record)
        return row(layers.entity, layers=layers)
    return row(Entity.model_validate_json(record))


def combine(pairs: np.ndarray, shares: np.ndarray | float = 0.5) -> np.ndarray:
    """Return rows of B‴ from [n, 2, width] pairs of estimates: their mean, or the one that is not zero.

    `shares` is the weight of the second, the hyperlink encoder's. The indexes hold the paper's plain mean.
    """
    has_first = pairs[:, 0].any(axis=1)
    has_second = pairs[:, 1].any(axis=1)
    weights = np.where(has_first & has_second, shares, has_second).astype(np.float32)[:, None]
    return (1 - weights) * pairs[:, 0] + weights * pairs[:, 1]


def hyperlink_shares(sentences: np.ndarray, described: np.ndarray) -> np.ndarray:
    """Return the shares by evidence: each estimate weighs what its encoder read."""
    return sentences / (sentences + np.where(described, _DESCRIPTION, _BARE_NAME))
