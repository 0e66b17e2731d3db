"""A command's documents, on their way through a linker in this process or on Ray."""

import logging
import os
import sys
from argparse import Namespace
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING

from kbexpand.cli.flags.shared import layout
from kbexpand.cli.formats import Copied
from kbexpand.files.progress import counting
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.records.matching import MatchOptions
from kbexpand.records.options import LinkOptions
from kbexpand.sources.files import STDIN, is_stream, kind_of
from kbexpand.sources.inputs.documents import Reject, document_files, read_documents
from kbexpand.sources.inputs.texts import PAGE_STARTS
from kbexpand.store.store import KB, Store

if TYPE_CHECKING:
    from kbexpand.kb.engine import Engine

log = logging.getLogger(__name__)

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
        self._headers: list[dict[str, str]] = []
        self._has_rows = any(name.lower() == "mention" for name, _ in options.column)

    @cached_property
    def copied(self) -> Copied:
        """What the files give to CSV. Where one is a pipe, ask only once a document has come through it."""
        _ = self.total
        columns = {name: header for of_table in self._headers for name, header in of_table.items()}
        has_pages = any(kind_of(path) == ".pdf" for path in self.files)
        return Copied(has_pages, tuple(columns.items()) if self._headers else None)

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
        for entry in read_documents(files, layout(self._options), self._headers.append):
            if isinstance(entry, Reject) and not self.skip:
                raise InputError(entry.error)
            yield entry

    def linked(self, entries: Iterable[Entry] | None = None, done: int = 0) -> Iterator[Step]:
        """There is at least one step. `entries` are those that are left, after so many that are `done`."""
        total, rejects = self.total, deque[list[Reject]]()
        KB.read(self._options.kb)
        entries = self.entries() if entries is None else entries
        wanted = self.wanted
        if self._has_rows:
            entries, wanted = self._with_weights(entries)

        def batches() -> Iterator[list[Document]]:
            for batch in in_batches(entries):
                rejects.append([entry for entry in batch if isinstance(entry, Reject)])
                yield [entry for entry in batch if isinstance(entry, Document)]

        with counting("documents", total and total - done) as advance:
            for documents, version in self._link(batches(), wanted):
                step = Step(list(map(_with_pages, documents)), rejects.popleft(), version)
                yield step
                advance(len(step.documents) + len(step.rejects))

    def _with_weights(self, entries: Iterable[Entry]) -> tuple[Iterable[Entry], MatchOptions]:
        """Weigh the columns as `match` does. Of a pipe, only the first rows can be the sample."""
        from kbexpand.kb.matching import describe, estimate_weights
        from kbexpand.linking.columns.fitting import FITTED_ROWS, sample_step

        if self.total is None:
            entries, first = tee(entries)
            sampled = islice(first, FITTED_ROWS)
        else:
            sampled = islice(self.entries(), 0, None, sample_step(self.total))
        sample = [entry for entry in sampled if isinstance(entry, Document)]
        options = MatchOptions(**dict(self.wanted))
        options.weights = estimate_weights(self.engine, self.engine.store.snapshot(), sample, options)
        log.info("%s", describe(options.weights, sample))
        return entries, options

    def _link(
        self, batches: Iterator[list[Document]], wanted: LinkOptions
    ) -> Iterator[tuple[list[Document], int]]:
        options = self._options
        if options.ray or options.workers or options.gpus:
            from kbexpand.pipelines.link import link_on_ray

            return link_on_ray(options.kb, batches, wanted, options.workers, options.gpus)
        return (self.engine.link_newest(batch, wanted) for batch in batches)

    @cached_property
    def engine(self) -> "Engine":
        from kbexpand.kb.engine import Engine
        from kbexpand.model.device import NO_GPU

        if self._options.gpus == 0:
            os.environ.update(NO_GPU)
        return Engine(Store(self._options.kb))


def _with_pages(document: Document) -> Document:
    """Give each mention of a PDF its `page`, from 1."""
    starts = (document.model_extra or {}).get(PAGE_STARTS)
    if not isinstance(starts, list) or not all(isinstance(start, int) for start in starts):
        return document
    mentions = [m.model_copy(update={"page": bisect_right(starts, m.start)}) for m in document.mentions or ()]
    return document.model_copy(update={"mentions": mentions})
