"""Reading a command's documents, and linking them in this process or on Ray."""

import logging
import os
import sys
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING

from kbexpand.cli.flags import Workers
from kbexpand.cli.formats import Copied
from kbexpand.files.progress import counting
from kbexpand.files.s3 import AnyPath
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.records.importing import lasting_imports
from kbexpand.records.matching import MatchOptions
from kbexpand.records.options import LinkOptions
from kbexpand.sources.files import STDIN, is_stream, kind_of
from kbexpand.sources.inputs.columns import Layout
from kbexpand.sources.inputs.documents import Reject, document_files, read_documents
from kbexpand.sources.inputs.texts import PAGE_STARTS
from kbexpand.store.store import KB, Store

if TYPE_CHECKING:
    from kbexpand.kb.engine import Engine

log = logging.getLogger(__name__)

Entry = Document | Reject


class DocumentReader:
    """The documents that a command was given: its texts, and then those in its files or on stdin."""

    def __init__(
        self,
        paths: Sequence[Path],
        texts: Sequence[str],
        layout: Layout,
        skips_bad: bool = False,
        numbered: bool = False,
    ) -> None:
        """Find the files. If `numbered`, a document that has no id gets its number."""
        if not (paths or texts):
            if sys.stdin.isatty():
                raise InputError("there is nothing to link. Name files or folders, or give --text.")
            paths = [STDIN]
        self.paths = paths
        self.layout = layout
        self._texts = texts
        self._skips_bad = skips_bad
        self._numbered = numbered
        self._files = document_files(paths, layout)
        self._headers: list[dict[str, str]] = []
        self.is_repeatable = not any(map(is_stream, self._files))

    @cached_property
    def total(self) -> int | None:
        """The number of entries, or None if some come through a pipe.

        Reading the files beforehand also lets a bad line stop the command before it links anything.
        """
        if self.is_repeatable:
            return sum(1 for _ in self.entries())
        for _ in self._read([path for path in self._files if not is_stream(path)]):
            pass
        return None

    @cached_property
    def copied(self) -> Copied:
        """What the files add to CSV. Where one is a pipe, ask only once a document has come through it."""
        _ = self.total
        columns = {name: header for of_table in self._headers for name, header in of_table.items()}
        has_pages = any(kind_of(path) == ".pdf" for path in self._files)
        return Copied(has_pages, tuple(columns.items()) if self._headers else None)

    def entries(self) -> Iterator[Entry]:
        """Yield each document, or a `Reject` in the place of a bad one that is to be skipped."""
        given = (parse(Document, {"text": text}, "--text") for text in self._texts)
        for number, entry in enumerate(chain(given, self._read(self._files)), 1):
            if self._numbered and isinstance(entry, Document) and entry.id is None:
                entry.id = number
            yield entry

    def documents(self) -> Iterator[Document]:
        """Yield the entries that are documents."""
        return _only_documents(self.entries())

    def _read(self, files: list[Path]) -> Iterator[Entry]:
        for entry in read_documents(files, self.layout, self._headers.append):
            if isinstance(entry, Reject) and not self._skips_bad:
                raise InputError(entry.error)
            yield entry


@dataclass
class LinkedBatch:
    """Some entries, once their documents are linked."""

    documents: list[Document]
    rejects: list[Reject]
    kb_version: int

    def __len__(self) -> int:
        return len(self.documents) + len(self.rejects)


@dataclass
class BatchLinker:
    """Links a reader's documents a batch at a time, each at the newest version of the knowledge base."""

    reader: DocumentReader
    kb: AnyPath
    options: LinkOptions
    workers: Workers
    on_ray: bool

    @cached_property
    def engine(self) -> "Engine":
        """The knowledge base, opened in this process."""
        with lasting_imports():
            from kbexpand.kb.engine import Engine

        hide_gpus_if_asked(self.workers)
        return Engine(Store(self.kb))

    def batches(self, entries: Iterable[Entry] | None = None, done: int = 0) -> Iterator[LinkedBatch]:
        """Yield at least one batch. `entries` are those that are left, after so many that are `done`."""
        total = self.reader.total
        KB.read(self.kb)
        entries = self.reader.entries() if entries is None else entries
        options = self.options
        if any(field.lower() == "mention" for field, _ in self.reader.layout.columns):
            entries, options = self._with_column_weights(entries)
        rejects = deque[list[Reject]]()

        def unlinked() -> Iterator[list[Document]]:
            for batch in in_batches(entries):
                rejects.append([entry for entry in batch if isinstance(entry, Reject)])
                yield list(_only_documents(batch))

        with counting("documents", total and total - done) as advance:
            for documents, version in self._link(unlinked(), options):
                batch = LinkedBatch(list(map(_with_pages, documents)), rejects.popleft(), version)
                yield batch
                advance(len(batch))

    def _with_column_weights(self, entries: Iterable[Entry]) -> tuple[Iterable[Entry], MatchOptions]:
        """Weigh the columns as `match` does. Of a pipe, only the first rows can be the sample."""
        from kbexpand.kb.matching import describe, estimate_weights
        from kbexpand.linking.columns.fitting import FITTED_ROWS, sample_step

        if self.reader.total is None:
            entries, first = tee(entries)
            sampled = islice(first, FITTED_ROWS)
        else:
            sampled = islice(self.reader.entries(), 0, None, sample_step(self.reader.total))
        sample = list(_only_documents(sampled))
        options = MatchOptions(**dict(self.options))
        options.weights = estimate_weights(self.engine, self.engine.store.snapshot(), sample, options)
        log.info("%s", describe(options.weights, sample))
        return entries, options

    def _link(
        self, batches: Iterator[list[Document]], options: LinkOptions
    ) -> Iterator[tuple[list[Document], int]]:
        if self.on_ray or self.workers.need_ray:
            from kbexpand.pipelines.link import link_on_ray

            return link_on_ray(self.kb, batches, options, **vars(self.workers))
        return (self.engine.link_newest(batch, options) for batch in batches)


def hide_gpus_if_asked(workers: Workers) -> None:
    """Keep this process on the CPU after `--gpus 0`."""
    from kbexpand.model.device import NO_GPU

    if workers.gpus == 0:
        os.environ.update(NO_GPU)


def _only_documents(entries: Iterable[Entry]) -> Iterator[Document]:
    return (entry for entry in entries if isinstance(entry, Document))


def _with_pages(document: Document) -> Document:
    """Give each mention of a PDF its `page`, from 1."""
    starts = (document.model_extra or {}).get(PAGE_STARTS)
    if not isinstance(starts, list) or not all(isinstance(start, int) for start in starts):
        return document
    mentions = [m.model_copy(update={"page": bisect_right(starts, m.start)}) for m in document.mentions or ()]
    return document.model_copy(update={"mentions": mentions})
