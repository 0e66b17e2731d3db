"""A command's documents, on their way through a linker in this process or on Ray."""

import os
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from kbexpand.cli.flags.shared import layout
from kbexpand.files.progress import counting
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.records.options import LinkOptions
from kbexpand.sources.files import STDIN, is_stream
from kbexpand.sources.inputs.documents import Reject, document_files, read_documents
from kbexpand.store.store import KB, Store

if TYPE_CHECKING:
    from kbexpand.kb.engine import Engine

Entry = Document | Reject


@dataclass
class Step:
    """A batch of entries, once linked."""

    documents: list[Document]
    rejects: list[Reject]
    kb_version: int


def document_paths(options: Namespace) -> list[Path]:
    return [STDIN if path == Path("-") else path for path in options.documents]


class Feed:
    def __init__(
        self, options: Namespace, wanted: LinkOptions, skip: bool = False, numbered: bool = False
    ) -> None:
        """Without `skip`, a bad document is an error. If `numbered`, one with no id gets its number."""
        if not (options.documents or options.text or not sys.stdin.isatty()):
            raise InputError("there is nothing to link. Name files or folders, or give --text.")
        self._options, self.wanted, self.skip, self._numbered = options, wanted, skip, numbered
        self.files = document_files(document_paths(options) or [STDIN] * (not options.text), layout(options))
        self.repeatable = not any(map(is_stream, self.files))

    @cached_property
    def total(self) -> int | None:
        """Reading the files beforehand also lets a bad line stop the command before it links anything."""
        if self.repeatable:
            return sum(1 for _ in self.entries())
        for _ in self._read([path for path in self.files if not is_stream(path)]):
            pass
        return None

    def entries(self) -> Iterator[Entry]:
        given = (parse(Document, {"text": text}, "--text") for text in self._options.text)
        for number, entry in enumerate(chain(given, self._read(self.files)), 1):
            if self._numbered and isinstance(entry, Document) and entry.id is None:
                entry.id = number
            yield entry

    def _read(self, files: list[Path]) -> Iterator[Entry]:
        for entry in read_documents(files, layout(self._options)):
            if isinstance(entry, Reject) and not self.skip:
                raise InputError(entry.error)
            yield entry

    def linked(self, entries: Iterable[Entry] | None = None, done: int = 0) -> Iterator[Step]:
        """There is at least one step. `entries` are those that are left, after so many that are `done`."""
        total, rejects = self.total, deque[list[Reject]]()
        KB.read(self._options.kb)

        def batches() -> Iterator[list[Document]]:
            for batch in in_batches(self.entries() if entries is None else entries):
                rejects.append([entry for entry in batch if isinstance(entry, Reject)])
                yield [entry for entry in batch if isinstance(entry, Document)]

        with counting("documents", total and total - done) as advance:
            for documents, version in self._link(batches()):
                yield (step := Step(documents, rejects.popleft(), version))
                advance(len(step.documents) + len(step.rejects))

    def _link(self, batches: Iterator[list[Document]]) -> Iterator[tuple[list[Document], int]]:
        options = self._options
        if options.ray or options.workers or options.gpus:
            from kbexpand.pipelines.link import link_on_ray

            return link_on_ray(options.kb, batches, self.wanted, options.workers, options.gpus)
        return (self.engine.link_newest(batch, self.wanted) for batch in batches)

    @cached_property
    def engine(self) -> "Engine":
        from kbexpand.kb.engine import Engine
        from kbexpand.model.device import NO_GPU

        if self._options.gpus == 0:
            os.environ.update(NO_GPU)
        return Engine(Store(self._options.kb))
