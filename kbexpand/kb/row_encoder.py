"""Entities to vectors, encoding only what is not already known."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kbexpand.linking.labels.sentences import embed_labels
from kbexpand.linking.retrieve.candidates import row_shares
from kbexpand.model.base import Model
from kbexpand.model.inference import Inference
from kbexpand.model.passages import description_passages, description_text, hyperlink_passages
from kbexpand.records.core import Entity, Sentence, names_of
from kbexpand.store.rows import Row, Vectors, hash64, name_record, to_codes
from kbexpand.store.shard import is_described


def static_key(entity: Entity) -> int:
    """Return the key of a row of B′, which holds for the id, name and description that the model saw."""
    return hash64(json.dumps([entity.id, entity.name, entity.description]))


class RowEncoder:
    """It makes the vectors that a row stores."""

    def __init__(self, model: Model, static: bool = True) -> None:
        """Without `static`, the entities of B′ get estimates like any other."""
        self.model = model
        self.inference = Inference(model)
        self._method = model.config.method
        keys = model.row_keys.numpy()[: None if static else 0]
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def reuse(self, entity: Entity, earlier: Vectors | None = None) -> Vectors:
        """Return the vectors that need no encoding: its row of B′, or earlier estimates of the same text."""
        key = static_key(entity)
        at = self._keys.searchsorted(key)
        if at < len(self._keys) and self._keys[at] == key:
            return Vectors(static=self.model.rows[self._order[at]].numpy())
        earlier = earlier or Vectors()
        read = [(s.text, s.start, s.end) for s in entity.sentences[: self._method.sentences]]
        description_key = hash64(description_text(entity))
        hyperlink_key = hash64(json.dumps(read))
        return Vectors(
            description=earlier.description if earlier.description_key == description_key else None,
            hyperlink=earlier.hyperlink if earlier.hyperlink_key == hyperlink_key else None,
            sentences=len(read),
            description_key=description_key,
            hyperlink_key=hyperlink_key,
        )

    def encode(
        self, entities: Sequence[Entity], earlier: Mapping[str, Vectors] | None = None
    ) -> list[Vectors]:
        """Return each entity's vectors. `earlier` holds, by id, those that it had before."""
        found = [self.reuse(entity, (earlier or {}).get(entity.id)) for entity in entities]

        wanted = [index for index, vectors in enumerate(found) if _lacks_description(vectors)]
        texts = [description_text(entities[index]) for index in wanted]
        for index, row in zip(wanted, self.encode_texts(texts), strict=True):
            found[index] = replace(found[index], description=row)

        wanted = [index for index, vectors in enumerate(found) if _lacks_hyperlink(vectors)]
        groups = [entities[index].sentences[: self._method.sentences] for index in wanted]
        for index, row in zip(wanted, self._encode_sentences(groups), strict=True):
            found[index] = replace(found[index], hyperlink=row)
        return [replace(v, names=n) for v, n in zip(found, self._names(entities, earlier or {}), strict=True)]

    def estimates(self, entities: Sequence[Entity]) -> tuple[np.ndarray, np.ndarray]:
        """Return the two encoders' estimates [entities, 2, width], and the second one's share in each."""
        pairs = np.zeros((len(entities), 2, self.model.config.shape.width), np.float32)
        pairs[:, 0] = self.encode_texts(list(map(description_text, entities)))
        groups = [entity.sentences[: self._method.sentences] for entity in entities]
        pairs[list(map(bool, groups)), 1] = self._encode_sentences(list(filter(None, groups)))
        sentences = np.array([len(group) for group in groups])
        described = np.array([is_described(entity) for entity in entities])
        return pairs, row_shares(sentences, described, self._method)

    def encode_rows(self, rows: Sequence[Row], earlier: Mapping[str, Vectors] | None = None) -> list[Row]:
        """Return the rows of entities and of labels with their vectors, and any others as they are."""
        entities = list(filter(None, (row.with_labels().entity for row in rows)))
        vectors = dict(zip((entity.id for entity in entities), self.encode(entities, earlier), strict=True))
        labels = {row.id: row.label for row in rows if row.label}
        for id_, (name, context) in zip(labels, embed_labels(self.model, list(labels.values())), strict=True):
            vectors[id_] = Vectors(description=name, hyperlink=context)
        return [replace(row, vectors=vectors.get(row.id, row.vectors)) for row in rows]

    def _names(self, entities: Sequence[Entity], earlier: Mapping[str, Vectors]) -> list[np.ndarray]:
        """The embeddings of each entity's names. A name is encoded once, however many entities have it."""
        held = (earlier[e.id].names for e in entities if e.id in earlier)
        codes = {key: code for names in held if names is not None for key, code in names.tolist()}
        keyed = [[(hash64(name), name) for name in names_of(entity)] for entity in entities]
        new = {key: name for names in keyed for key, name in names if key not in codes}
        codes.update(zip(new, to_codes(self.encode_texts(list(new.values()))), strict=True))
        record = name_record(self.model.config.shape.width)
        return [np.array([(key, codes[key]) for key, _ in names], record) for names in keyed]

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return the description encoder's rows for these texts: [texts, width]."""
        if not texts:
            return np.empty((0, self.model.config.shape.width), np.float32)
        passages = description_passages(texts, self.model.tokenizer, self._method)
        return self.inference.for_rows(self.model.description).estimate(passages).numpy()

    def _encode_sentences(self, groups: Sequence[Sequence[Sentence]]) -> np.ndarray:
        if not groups:  # The encoder's int8 copy is then not made.
            return np.empty((0, self.model.config.shape.width), np.float32)
        passages = hyperlink_passages(groups, self.model.tokenizer, self._method)
        return self.inference.for_rows(self.model.hyperlink).estimate(passages).numpy()


def _lacks_description(vectors: Vectors) -> bool:
    return vectors.static is None and vectors.description is None


def _lacks_hyperlink(vectors: Vectors) -> bool:
    return vectors.sentences > 0 and vectors.hyperlink is None


def needs_encoding(vectors: Vectors) -> bool:
    """Return whether an encoder has yet to read the description or the sentences."""
    return _lacks_description(vectors) or _lacks_hyperlink(vectors)
