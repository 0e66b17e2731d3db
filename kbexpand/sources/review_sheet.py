"""The spreadsheet that `review` writes, and that `teach` reads back once its answers are filled in.

A spreadsheet program may change what looks like a number or a date, and its user may sort the rows. So each
row ends in a code that holds all that its label needs, and only that and the answer are read.
"""

import base64
import codecs
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kbexpand.records.core import Document, Entity, Record, Sentence, Text
from kbexpand.records.errors import InputError
from kbexpand.records.labels import CHOICES, Opinion
from kbexpand.records.mention_types import field
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import AnyColumns, Layout, MissingColumns, column_key
from kbexpand.sources.inputs.items import Item, read_items

NONE = "none"
NO_NAME = "not a name"
CODE = "review code"
HEADERS = ["answer", "mention", "sentence", "linked", *CHOICES, "document", "answered by", CODE]
_CODE_PREFIX = "kbexpand:"
"""With it, no code looks like a number or a formula."""
_LONGEST_QUESTION = 1_000_000
_LONGEST_SHEET = 20_000_000
"""These two are in bytes."""
_DESCRIBED = 200
"""The characters of a candidate's description, or else of its attributes, that are shown."""


class Question(Record):
    """What the code of one row holds."""

    sentence: Sentence
    candidates: list[Text]
    """The ids under the letters."""
    sampled: bool
    opinion: Opinion
    suggested: Text | None = None
    """What a language model answered."""

    def code(self) -> str:
        """Return it as the text of one cell."""
        packed = zlib.compress(self.model_dump_json(exclude_none=True).encode())
        return _CODE_PREFIX + base64.urlsafe_b64encode(packed).decode()


class SheetRow:
    """One question, as the sheet shows it."""

    def __init__(self, document: Document, entities: Mapping[str, Entity]) -> None:
        """Make the row of a document that `review` chose. `entities` has its candidates."""
        assert document.mentions is not None
        (mention,) = document.mentions
        ids = alternative_ids(document)
        self.question = Question(
            sentence=Sentence(text=document.text, start=mention.start, end=mention.end),
            candidates=ids,
            sampled=field(mention, "sampled"),
            opinion=field(mention, "opinion"),
        )
        self.before = document.text[: mention.start]
        self.surface = document.text[mention.start : mention.end]
        self.after = document.text[mention.end :]
        self.candidates = {
            letter: _described(entities[id_]) for letter, id_ in zip(CHOICES, ids, strict=False)
        }
        self._linked = CHOICES[ids.index(mention.link.id)] if mention.link else NONE
        self._document = document.id

    def cells(self, model: str | None) -> list[Any]:
        """Return the cells in the order of `HEADERS`. `model` is the language model that was asked."""
        answer = self.question.suggested
        sentence = " ".join(f"{self.before}[{self.surface}]{self.after}".split())
        shown = [self.candidates.get(letter) for letter in CHOICES]
        last = [self._document, answer and model, self.question.code()]
        return [answer, self.surface, sentence, self._linked, *shown, *last]


def alternative_ids(document: Document) -> list[str]:
    """Return the ids of the candidates that a question offers."""
    return [link.id for mention in document.mentions or () for link in field(mention, "alternatives")]


def _described(entity: Entity) -> str:
    about = entity.description or ", ".join(f"{name}: {value}" for name, value in entity.attributes.items())
    about = " ".join(about.split())
    if len(about) > _DESCRIBED:
        about = about[:_DESCRIBED] + "…"
    return f"{entity.name} ({entity.id}) {about}".strip()


class Answer(NamedTuple):
    """One row that has an answer."""

    place: str
    question: Question
    text: str
    """As it was typed."""
    by_model: str | None
    """The language model that gave it, unless a person has changed it or has emptied `answered by`."""

    @property
    def letter(self) -> str | None:
        """The id of the candidate whose letter it is, if it is one."""
        return dict(zip(CHOICES, self.question.candidates, strict=False)).get(self.text.upper())

    @property
    def is_null(self) -> bool:
        """Whether it says that no entity is meant."""
        return column_key(self.text) in (NONE, NO_NAME)

    def as_document(self, entity: str | None) -> Document:
        """Return the labelled sentence, given the id that the answer stands for."""
        question = self.question
        mention: dict[str, Any] = {
            "start": question.sentence.start,
            "end": question.sentence.end,
            "entity": entity,
            "sampled": question.sampled,
            "by_model": self.by_model,
            "opinion": question.opinion,
        }
        if entity is None:
            mention["is_name"] = column_key(self.text) == NONE
        return Document.model_validate({"text": question.sentence.text, "mentions": [mention]})


def is_review_sheet(path: Path, layout: Layout) -> bool:
    """Tell whether a file is a table with the columns that `read_answers` needs."""
    try:
        next(_rows(path, layout), None)
    except MissingColumns:
        return False
    return True


def is_unanswered(path: Path) -> bool:
    """Tell whether a file is a sheet in which nobody has answered anything."""
    try:
        return not any(read_answers(path, Layout()))
    except InputError:
        return False


def _rows(path: Path, layout: Layout) -> Iterator[Item]:
    if layout.encoding == Layout().encoding:
        layout = replace(layout, encoding=_encoding(path))
    return read_items(path, layout, AnyColumns(["answer", CODE]), has_texts=False)


def _encoding(path: Path) -> str:
    """Letters and codes are ASCII, so it does not matter in which code page a spreadsheet saved the rest."""
    with path.open("rb") as file:
        start = file.read(_LONGEST_SHEET)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return "latin-1" if _CODE_PREFIX.encode() in start else "utf-8"
    return "utf-8"


def read_answers(path: Path, layout: Layout) -> Iterator[Answer]:
    """Yield the rows of a sheet that have an answer."""
    for item in _rows(path, layout):
        row = item.read()
        if "answer" in row:
            yield _answer(row, item.place)


def _answer(row: Mapping[str, Any], place: str) -> Answer:
    question = _question(cells.text(row.get(CODE, "")), place)
    text = cells.unguarded(cells.text(row["answer"]))
    model = cells.unguarded(cells.text(row.get("answered by", "")))
    is_the_models = bool(model) and column_key(text) == column_key(question.suggested)
    return Answer(place, question, text, model if is_the_models else None)


def _question(code: str, place: str) -> Question:
    try:
        packed = base64.urlsafe_b64decode(code.removeprefix(_CODE_PREFIX))
        return Question.model_validate_json(zlib.decompressobj().decompress(packed, _LONGEST_QUESTION))
    except (ValueError, zlib.error):
        raise InputError(
            f"{place}: the column {CODE!r} is not as `review` wrote it. Restore that cell, or delete the row."
        ) from None
