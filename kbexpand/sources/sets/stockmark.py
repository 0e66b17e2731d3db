"""Stockmark's ner.json: sentences of the Japanese Wikipedia with their names."""

from collections.abc import Iterator
from pathlib import Path

import mmh3
from pydantic import BaseModel, RootModel

from kbexpand.records.core import Document, Id, parse
from kbexpand.records.mention_types import OTHER
from kbexpand.sources.files import read_json

_TYPES = {"地名": "LOC_NAME|LINE_NAME", "施設名": "FAC_NAME|LINE_NAME"}
_SPLITS = ["test"] * 4 + ["dev"] + ["train"] * 15
"""The set has no split of its own. A page's hash decides, so that its sentences stay together."""


class _Name(BaseModel):
    span: tuple[int, int]
    type: str


class _Sentence(BaseModel):
    curid: Id
    text: str
    entities: list[_Name]


def read_stockmark(path: Path, split: str) -> Iterator[tuple[str, Document]]:
    """Yield each sentence of one split as a document."""
    for index, sentence in enumerate(parse(RootModel[list[_Sentence]], read_json(path), str(path)).root):
        if _SPLITS[mmh3.hash(sentence.curid, seed=0, signed=False) % len(_SPLITS)] == split:
            mentions = [
                {"start": name.span[0], "end": name.span[1], "type": _TYPES.get(name.type, OTHER)}
                for name in sentence.entities
            ]
            fields = {"id": sentence.curid, "text": sentence.text, "mentions": mentions, "names_only": True}
            place = f"{path}, sentence {index}"
            yield place, parse(Document, fields, place)
