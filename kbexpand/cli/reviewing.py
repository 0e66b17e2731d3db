"""The commands that ask for labels, and that withdraw them. Each docstring is its command's help."""

import logging
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kbexpand.cli.formats import csv_lines
from kbexpand.cli.printing import show
from kbexpand.files.folders import whole_file
from kbexpand.files.outputs import FileKind
from kbexpand.files.progress import counted
from kbexpand.records.core import Document, Entity, Link, Sentence
from kbexpand.records.errors import InputError
from kbexpand.records.labels import CHOICES
from kbexpand.records.mention_types import field
from kbexpand.records.options import LinkOptions
from kbexpand.sources.inputs.columns import Layout
from kbexpand.sources.review_sheet import HEADERS, NONE, Question, read_answers

if TYPE_CHECKING:
    from kbexpand.integrations.asking import Asker

log = logging.getLogger(__name__)

_BYTE_ORDER_MARK = "\ufeff".encode()
_DESCRIBED = 200
"""The characters of a candidate's description, or else of its attributes, that are shown."""


def _is_unanswered(path: Path) -> bool:
    try:
        return not any(read_answers(path, Layout()))
    except InputError:
        return False


_SHEET = FileKind("an unanswered review sheet", _is_unanswered)


def review(options: Namespace) -> None:
    """Write the mentions that are most worth labelling to a spreadsheet, for `teach` to read back."""
    from kbexpand.cli.feeding import Feed
    from kbexpand.integrations.asking import Asker

    if bool(options.ask) != bool(options.ask_model):
        raise InputError(
            "--ask and --ask-model go together. Give the address, and the name of a model there."
        )
    asker = Asker(options.ask, options.ask_model) if options.ask else None
    if options.out.suffix.lower() != ".csv":
        raise InputError(f"--out: the sheet is CSV. Give a name such as {options.out.stem}.csv.")
    if not options.out.parent.is_dir():
        raise InputError(
            f"--out: the folder {options.out.parent} does not exist. Make it, or give another file."
        )
    _SHEET.check_target(options.out)
    feed = Feed(options, LinkOptions(), numbered=True)
    snapshot = feed.engine.store.snapshot()
    documents = (entry for entry in feed.entries() if isinstance(entry, Document))
    asked = feed.engine.review(snapshot, documents, options.limit)
    if not asked:
        raise InputError("these documents have no mention that lacks a label. Give others.")
    ids = {link.id for document in asked for link in _alternatives(document)}
    entities = {id_: row.entity for id_, row in snapshot.get(ids).items() if row.entity}
    rows = [_Row(document, entities) for document in asked]
    try:
        if asker:
            _ask(asker, rows)
    finally:  # The answers that were had before a failure are kept.
        _SHEET.check_target(options.out)
        lines = [HEADERS, *(row.cells(options.ask_model) for row in rows)]
        whole_file(options.out, _BYTE_ORDER_MARK + csv_lines(lines))
    figures: dict[str, Any] = {"questions": len(rows), "sampled": sum(row.question.sampled for row in rows)}
    if asker:
        figures["model_labelled"] = sum(row.question.suggested is not None for row in rows)
    estimate = feed.engine.estimate(snapshot)
    show(figures | {"out": str(options.out)} | ({"estimate": estimate} if estimate else {}), options.json)
    log.info(
        "In the column `answer`, put a candidate's letter, another entity's id or name, `none` or "
        "`not a name`. Then run `kbexpand teach %s --kb %s`.",
        options.out,
        options.kb,
    )


def _alternatives(document: Document) -> list[Link]:
    return [link for mention in document.mentions or () for link in field(mention, "alternatives")]


class _Row:
    """One question, as the sheet shows it."""

    def __init__(self, document: Document, entities: Mapping[str, Entity]) -> None:
        assert document.mentions is not None
        (mention,) = document.mentions
        ids = [link.id for link in _alternatives(document)]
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
        """Return them in the order of `HEADERS`."""
        answer = self.question.suggested
        sentence = " ".join(f"{self.before}[{self.surface}]{self.after}".split())
        shown = [self.candidates.get(letter) for letter in CHOICES]
        last = [self._document, answer and model, self.question.code()]
        return [answer, self.surface, sentence, self._linked, *shown, *last]


def _described(entity: Entity) -> str:
    about = entity.description or ", ".join(f"{name}: {value}" for name, value in entity.attributes.items())
    about = " ".join(about.split())
    shortened = about[:_DESCRIBED] + "…" * (len(about) > _DESCRIBED)
    return f"{entity.name} ({entity.id}) {shortened}".strip()


def _ask(asker: "Asker", rows: Sequence[_Row]) -> None:
    """A mention with no candidate leaves a model nothing to choose, so it stays unanswered."""
    asked = [row for row in rows if row.candidates]
    with asker:
        for row in counted(asked, "questions"):
            row.question.suggested = asker.answer(row.before, row.surface, row.after, row.candidates)
    refused = sum(row.question.suggested is None for row in asked)
    if refused:
        log.warning(
            "%d replies named neither a candidate nor none, and those rows are left unanswered. "
            "The server may not heed `response_format`.",
            refused,
        )


def forget(options: Namespace) -> None:
    """Withdraw some labels, or all that language models gave, in one write."""
    from kbexpand.kb.engine import Engine
    from kbexpand.store.store import Store

    if not (options.ids or options.model_labelled):
        raise InputError("there is nothing to forget. Give the ids of labels, or --model-labelled.")
    engine = Engine(Store(options.kb))
    before = len(engine.store.snapshot().labels())
    try:
        version = engine.forget(*options.ids, by_models=options.model_labelled)
    except KeyError as error:
        raise InputError(f"no label has the id {error}. `kbexpand export --labels` lists them.") from None
    show({"forgotten": before - len(engine.store.last.labels()), "version": version}, options.json)
