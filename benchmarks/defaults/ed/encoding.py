"""The frozen base reads the material once. Training then goes over its outputs many times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from defaults.ed import made_up
from defaults.ed.wikipedia import Wikipedia
from defaults.keeping import kept
from kbexpand import Document, Entity
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.linking.sentences import read_sentences
from kbexpand.model.base import Model

_CHUNK, _READ_AT_ONCE = 4000, 200


@dataclass(frozen=True)
class Text:
    words: np.ndarray
    cuts: list[int]
    """Where its sentences begin, and its end."""
    codes: np.ndarray
    scales: np.ndarray
    """Each token's output is its bytes times its scale."""
    spans: np.ndarray
    answers: np.ndarray
    """Each mention's entity, or -1."""
    rivals: list[list[int]]
    kind: str


def material(data: Path, share: float) -> tuple[list[Entity], list[tuple[str, Document]]]:
    """The entities, and the documents with their kinds."""
    random = np.random.default_rng(0)
    entities, passages = Wikipedia(data).material(share, random)
    documents = [("wikipedia", passage) for passage in passages]
    groups = {
        "swapped": list(made_up.swapped(entities, share, random)),
        "catalogue": list(made_up.catalogues(data, share, random)),
    }
    for kind, own in groups.items():
        entities += [entity for members, _ in own for entity in members]
        documents += [(kind, document) for _, told in own for document in told]
    return entities, [documents[n] for n in random.permutation(len(documents))]


def encoded(
    data: Path, folder: Path, model: Model, share: float
) -> tuple[np.ndarray, np.ndarray, list[Text]]:
    """Each entity's two estimates [entities, 2, width], the second one's shares, and the texts."""
    entities, documents = kept(folder / "material.pickle", partial(material, data, share))
    rows, encoder = {entity.id: row for row, entity in enumerate(entities)}, RowEncoder(model)
    pairs = [
        kept(folder / f"entities-{at}.pickle", partial(_estimates, encoder, entities[at : at + _CHUNK]))
        for at in range(0, len(entities), _CHUNK)
    ]
    texts = [
        kept(
            folder / f"texts-{at}.pickle",
            lambda at=at: list(read_texts(encoder, documents[at : at + _CHUNK], rows)),
        )
        for at in range(0, len(documents), _CHUNK)
    ]
    estimates, shares = map(np.concatenate, zip(*pairs, strict=True))
    return estimates, shares, [text for chunk in texts for text in chunk]


def _estimates(encoder: RowEncoder, entities: Sequence[Entity]) -> tuple[np.ndarray, np.ndarray]:
    pairs, shares = encoder.estimates(entities)
    return pairs.astype(np.float16), shares


def read_texts(
    encoder: RowEncoder, documents: Sequence[tuple[str, Document]], rows: dict[str, int]
) -> Iterator[Text]:
    for start in range(0, len(documents), _READ_AT_ONCE):
        some = [(kind, d) for kind, d in documents[start : start + _READ_AT_ONCE] if d.mentions]
        whole = [Document(text=d.text, mentions=[{"start": 0, "end": len(d.text)}]) for _, d in some]
        for (kind, document), read in zip(
            some, read_sentences(encoder.inference.for_linking, whole), strict=True
        ):
            scales = np.abs(read.states).max(axis=1, keepdims=True) / 127
            yield Text(
                np.array(read.tokens.ids, np.int32),
                read.cuts,
                np.rint(read.states / scales).astype(np.int8),
                scales,
                np.array([read.tokens.span(m.start, m.end) for m in document.mentions]),
                np.array([rows.get(m.entity, -1) for m in document.mentions]),
                [[rows[id_] for id_ in m.candidates or ()] for m in document.mentions],
                kind,
            )
