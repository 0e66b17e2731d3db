"""The commands that read a knowledge base, with no Ray. Each docstring is its command's help."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from kbexpand.cli.printing import show
from kbexpand.records import Document

_STDIN = Path("/dev/stdin")
_BATCH_CHARACTERS = 100_000
_BATCH_DOCUMENTS = 256


def link(options: Namespace) -> None:
    """Link documents, and print them as JSON Lines."""
    for document in _linked(options):
        sys.stdout.buffer.write(document.model_dump_json(exclude_unset=True).encode() + b"\n")


def evaluate(options: Namespace) -> None:
    """Link documents, and score the links against their mentions' `entity`."""
    from kbexpand.evaluation.metrics import score

    show(score(_linked(options)), options.json)


def info(options: Namespace) -> None:
    """Describe a knowledge base."""
    from kbexpand.api import KnowledgeBase

    show(KnowledgeBase(options.kb).info(), options.json)


def verify(options: Namespace) -> int:
    """Check every row, index and weight of a knowledge base. Exits 1 if any is damaged."""
    from kbexpand.model.storage import model_faults
    from kbexpand.store.store import Store
    from kbexpand.store.verify import faults

    snapshot = (store := Store(options.kb)).snapshot()
    found = [*model_faults(store.model_folder(snapshot.model_id)), *faults(store)]
    print("\n".join(found) or f"ok: {len(snapshot):,} entities at version {snapshot.version}")
    return 1 if found else 0


def _linked(options: Namespace) -> Iterator[Document]:
    from kbexpand.sources.files import read_records, record_files

    paths = record_files(_STDIN if path == Path("-") else path for path in options.documents)
    for _ in read_records(Document, [path for path in paths if path.is_file() and path != _STDIN]):
        pass  # A bad line stops the command before it prints anything. A pipe can be read only once.
    from kbexpand.api import KnowledgeBase

    kb = KnowledgeBase(options.kb)
    batch, characters = [], 0
    for _, document in read_records(Document, paths):
        batch.append(document)
        characters += len(document.text)
        if characters >= _BATCH_CHARACTERS or len(batch) == _BATCH_DOCUMENTS:
            yield from kb.link(batch)
            batch, characters = [], 0
    yield from kb.link(batch)
