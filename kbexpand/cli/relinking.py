"""Bringing a finished output of `link` up to date, by linking again only what the changes can touch."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kbexpand.cli.documents import BatchLinker
from kbexpand.cli.formats import LinkWriter, WrittenDocument, read_output
from kbexpand.files.folders import file_draft
from kbexpand.kb.affected import AffectedDocuments
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.store.snapshot import Snapshot


@dataclass(frozen=True)
class Relinker:
    """An output that holds the first `count` of a linker's documents."""

    out: Path
    count: int
    linker: BatchLinker
    writer: LinkWriter

    def touched(self, now: Snapshot, since: int) -> set[int]:
        """Return the numbers of the documents to link again, or raise InputError if that cannot be told."""
        if not self.linker.reader.is_repeatable:
            raise InputError("the documents come through a pipe.")
        changes = AffectedDocuments(self.linker.engine.installed, now, since)
        touched = set()
        by_surface = defaultdict(list)
        for number, (document, written) in enumerate(self._pairs()):
            ids = {mention.id for mention in written.mentions}
            ids.update(id_ for mention in document.mentions or () for id_ in mention.candidates or ())
            if not changes.ids.isdisjoint(ids) or changes.is_named_in(document.text):
                touched.add(number)
                continue
            for mention in written.mentions:
                if not changes.is_settled(mention.surface, mention.id):
                    by_surface[mention.surface].append(number)
        return touched.union(*(by_surface[surface] for surface in changes.alike(by_surface)))

    def relink(self, numbers: set[int]) -> set[int]:
        """Replace these documents in the file, which changes whole. Return the versions that linked them."""
        wanted = (document for number, document in enumerate(self._documents()) if number in numbers)
        batches = self.linker.batches(wanted, (self.linker.reader.total or 0) - len(numbers))
        linked = ((document, batch.kb_version) for batch in batches for document in batch.documents)
        versions = set()
        with self.out.open("rb") as old, file_draft(self.out) as new:
            new.write(old.read(len(self.writer.header())))
            kept: Iterator[bytes] = old
            if self.writer.form == "csv":
                kept = (written.lines.encode() for _, written in self._pairs())
            for number, lines in enumerate(kept):
                if number in numbers:
                    document, version = next(linked)
                    lines = self.writer.lines([document], version)
                    versions.add(version)
                new.write(lines)
            next(linked, None)  # Lets the linker end.
        return versions

    def _documents(self) -> Iterator[Document]:
        return islice(self.linker.reader.documents(), self.count)

    def _pairs(self) -> Iterator[tuple[Document, WrittenDocument]]:
        """Yield each document with what was written of it."""
        outputs = read_output(self.out)
        if self.writer.form != "csv":
            yield from zip(self._documents(), outputs, strict=True)
            return
        written = next(outputs, None)
        seen = set()
        for document in self._documents():
            id_ = str(document.id)
            if id_ in seen:
                raise InputError(f"two documents have the id {id_!r}, so CSV cannot tell their rows apart.")
            seen.add(id_)
            if written and written.id == id_:
                yield document, written
                written = next(outputs, None)
            else:
                yield document, WrittenDocument(id_, None, [])
        if written:
            raise InputError(f"no document has the id {written.id!r}, which {self.out} has.")
