"""Bringing a finished output of `link` up to date, by linking again only what the changes can touch."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from kbexpand.cli import formats
from kbexpand.cli.feeding import Feed
from kbexpand.cli.outputs import Written, read_output
from kbexpand.files.folders import file_draft
from kbexpand.kb.reach import Reach
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.store.snapshot import Snapshot


def touched(out: Path, feed: Feed, form: str, count: int, now: Snapshot, since: int) -> set[int]:
    """The numbers of those of the first `count` documents that are to be linked again.

    Raises InputError with the reason, if it cannot tell.
    """
    reach = Reach(feed.engine.installed, now, since)
    found, by_surface = set(), defaultdict(list)
    for number, (document, written) in enumerate(_pairs(out, feed, form, count)):
        ids = {mention.id for mention in written.mentions}
        ids.update(id_ for mention in document.mentions or () for id_ in mention.candidates or ())
        if not reach.ids.isdisjoint(ids) or reach.is_named_in(document.text):
            found.add(number)
        else:
            for mention in (m for m in written.mentions if not reach.is_settled(m.surface, m.id)):
                by_surface[mention.surface].append(number)
    return found.union(*(by_surface[surface] for surface in reach.alike(by_surface)))


def relink(out: Path, feed: Feed, form: str, count: int, numbers: set[int]) -> set[int]:
    """Replace these documents in the file, which changes whole. Returns the versions that linked them."""
    wanted = (document for number, document in enumerate(_documents(feed, count)) if number in numbers)
    steps = feed.linked(wanted, (feed.total or 0) - len(numbers))
    linked = ((document, step.kb_version) for step in steps for document in step.documents)
    versions = set()
    with out.open("rb") as old, file_draft(out) as new:
        kept: Iterator[bytes] = old
        if form == "csv":
            new.write(old.read(len(formats.csv_opening(feed.wanted, feed.copied))))
            kept = (written.lines.encode() for _, written in _pairs(out, feed, form, count))
        for number, lines in enumerate(kept):
            if number in numbers:
                document, version = next(linked)
                lines = formats.WRITERS[form]([document], feed.wanted, feed.copied, kb_version=version)
                versions.add(version)
            new.write(lines)
        next(linked, None)  # Lets the linker end.
    return versions


def _documents(feed: Feed, count: int) -> Iterator[Document]:
    return islice((entry for entry in feed.entries() if isinstance(entry, Document)), count)


def _pairs(out: Path, feed: Feed, form: str, count: int) -> Iterator[tuple[Document, Written]]:
    """Each document with what was written of it."""
    if form != "csv":
        yield from zip(_documents(feed, count), read_output(out), strict=True)
        return
    written, seen = next(outputs := read_output(out), None), set()
    for document in _documents(feed, count):
        if (id_ := str(document.id)) in seen:
            raise InputError(f"two documents have the id {id_!r}, so CSV cannot tell their rows apart.")
        seen.add(id_)
        if written and written.id == id_:
            yield document, written
            written = next(outputs, None)
        else:
            yield document, Written(id_, None, [])
    if written:
        raise InputError(f"no document has the id {written.id!r}, which {out} has.")
