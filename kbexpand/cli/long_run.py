"""Linking into a file, so that a run can resume, and replaces an earlier output only once it is complete."""

import hashlib
import logging
import os
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from kbexpand.cli.documents import BatchLinker, Entry
from kbexpand.cli.formats import RESUMABLE, Copied, LinkWriter
from kbexpand.cli.printing import show
from kbexpand.cli.run_files import RECORD, Run, RunFiles, append, checksum, reject_lines, warn_of_rejects
from kbexpand.files.folders import create_like
from kbexpand.files.outputs import check_apart, check_place_of_file, size_of
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.records.options import LinkOptions
from kbexpand.store.history import Forgotten, at_version, descends_from, differences
from kbexpand.store.store import Store
from kbexpand.store.table import MODEL_KEY, history_of

log = logging.getLogger(__name__)

_AFRESH = "Give --overwrite to start afresh, or another --out."


def link_to_file(
    linker: BatchLinker,
    form: str,
    out: Path,
    rejects: Path | None,
    inputs: Sequence[Path],
    *,
    overwrite: bool,
    only_changed: bool,
) -> None:
    """Link into `out`, going on with any run that the same command left there."""
    if form not in RESUMABLE:
        raise InputError(f"--out writes jsonl or csv, which can resume. For {form}, write `> {out}` instead.")
    check_place_of_file(out)
    files = RunFiles(out, out.with_name(f"{out.name}.run"), rejects)
    check_apart(files.record, [*inputs, *filter(None, [rejects])])
    RECORD.check_target(files.record)
    # The faults of the knowledge base and of the documents come before any file is touched.
    job = _Job(linker, form, files, overwrite, only_changed)
    _ = linker.reader.total
    out.parent.mkdir(parents=True, exist_ok=True)
    with _alone(out.with_name(f".{out.name}.lock")):
        run = job.finish()
    warn_of_rejects(run.rejected, files.rejects)
    versions = ", ".join(map(str, run.kb_versions))
    show({"documents": run.documents, **job.figures, "rejected": run.rejected, "kb_version": versions})


class _Job:
    def __init__(
        self, linker: BatchLinker, form: str, final: RunFiles, overwrite: bool, only_changed: bool
    ) -> None:
        self._linker = linker
        self._reader = linker.reader
        self._form = form
        self._final = final
        self._overwrite = overwrite
        self._only_changed = only_changed
        self._store = Store(linker.kb)
        self._now = self._store.last
        self._settings = {
            "kb": str(linker.kb.resolve()),
            "format": form,
            **linker.options.model_dump(mode="json"),
        }
        if form == "csv" and self._reader.is_repeatable and self._reader.copied != Copied():
            self._settings["columns"] = str(self._reader.copied)
        self.figures: dict[str, int] = {}

    @cached_property
    def _writer(self) -> LinkWriter:
        """It is made late, since the columns of a pipe are known only once a document has come."""
        return LinkWriter(self._form, self._linker.options, self._reader.copied, is_file=True)

    def finish(self) -> Run:
        """Link what is left, and return the complete run."""
        files, run, entries = self._resumed() or self._fresh()
        try:
            self._link(files, run, entries)
            if files != self._final and not run.documents and not self._overwrite:
                self._refuse_to_empty()
        except InputError:
            if files != self._final:  # The next run must not be held to this one's bad input.
                files.remove()
            raise
        run.complete = True
        files.save(run)
        if files != self._final:
            self._final.take_drafts(run)
        return run

    def _refuse_to_empty(self) -> None:
        earlier = self._final.read()
        if earlier and earlier.documents and size_of(self._final.out):
            raise InputError(
                f"there is no document to link, so {self._final.out} stays as it is. "
                "Check the input, or give --overwrite to empty it."
            )

    def _fresh(self) -> tuple[RunFiles, Run, Iterator[Entry]]:
        """A run that has anything to replace writes drafts."""
        final = self._final
        final.drafts.remove()
        run = Run(settings=self._settings, newest=(self._now.history, self._now.version))
        if size_of(final.out) or (final.rejects and size_of(final.rejects)):
            run.replaces = checksum(final.out)
            return final.drafts, run, self._reader.entries()
        return final, run, self._reader.entries()

    def _resumed(self) -> tuple[RunFiles, Run, Iterator[Entry]] | None:
        """The run to go on with, and the entries that it has left. None means that all start afresh."""
        found = None if self._overwrite else self._earlier_run()
        if found is None:
            return None
        files, run = found
        if not run.documents + run.rejected or (run.complete and not self._reader.is_repeatable):
            return None
        if run.complete and not self._is_same_history(run):
            log.info("Linking all again: the knowledge base is not known to be the one of the last run.")
            return None
        if run.complete and not self._only_changed and not self._is_current(run):
            log.info("Linking all again. --only-changed would redo just what the changes since can touch.")
            return None
        entries = self._reader.entries()
        obstacle = self._obstacle(files, run, entries)
        if obstacle and not run.complete:
            raise InputError(f"the run in {self._final.out} cannot resume: {obstacle}. {_AFRESH}")
        if obstacle:
            return None
        log.info("Resuming after %s documents", f"{run.documents + run.rejected:,}")
        if self._only_changed and run.documents:
            return (files, run, entries) if self._catch_up(files, run) else None
        if not run.complete and run.kb_versions[-1] != self._now.version:
            log.warning(
                "The knowledge base has gone from version %d to %d.", run.kb_versions[-1], self._now.version
            )
        return files, run, entries

    def _earlier_run(self) -> tuple[RunFiles, Run] | None:
        """The newest run that wrote at `--out`. Raises InputError if anything else stands there."""
        final = self._final
        draft = final.drafts.read()
        if draft and draft.complete:
            final.take_drafts(draft)
        elif draft and draft.replaces == checksum(final.out) and draft.wrote(final.drafts.out):
            return final.drafts, draft
        if not size_of(final.out):
            return None
        run = final.read()
        if run is None or not run.out_bytes or not run.wrote(final.out):
            raise InputError(f"{final.out} exists, and is not as a run of `link --out` left it. {_AFRESH}")
        return final, run

    def _obstacle(self, files: RunFiles, run: Run, entries: Iterator[Entry]) -> str | None:
        """Take the entries that the run has read, and return why it cannot go on, if it cannot."""
        # An earlier release did not record the options that it lacked.
        if LinkOptions().model_dump(mode="json") | run.settings != self._settings:
            return "the knowledge base or the flags are not the same"
        if run.newest and not self._is_same_history(run):
            return "the knowledge base was restored or rebuilt since, or no longer keeps the run's version"
        if run.rejects_bytes > (size_of(files.rejects) if files.rejects else 0):
            return "its file of rejects was cut or moved since"
        digests = deque[str](maxlen=1)
        deque(_noting(islice(entries, run.documents + run.rejected), "", digests), maxlen=0)
        return None if list(digests) == [run.digest] else "the documents that it read have changed"

    def _is_same_history(self, run: Run) -> bool:
        return run.newest is not None and descends_from(self._now.dataset, *run.newest)

    def _is_current(self, run: Run) -> bool:
        """Whether no entity, label or model has changed since any of the run's versions."""
        now = self._now
        for version in run.kb_versions:
            try:
                then = at_version(now.dataset, version)
            except Forgotten:
                return False
            if (
                then is None
                or then.config().get(MODEL_KEY) != now.model_id
                or len(differences(then, now.dataset))
            ):
                return False
        return True

    def _note_version(self, run: Run, version: int) -> None:
        run.kb_versions = sorted({*run.kb_versions, version})
        self._follow(run, version)

    def _follow(self, run: Run, version: int) -> None:
        """If the knowledge base is replaced under a run, the run keeps the old history and is made again."""
        if run.newest and version > run.newest[1]:
            dataset = self._store.snapshot().dataset
            if version <= dataset.version and descends_from(dataset, *run.newest):
                run.newest = history_of(dataset.checkout_version(version)), version

    def _catch_up(self, files: RunFiles, run: Run) -> bool:
        """Link again those of the run's documents that need it. Return False if all may."""
        from kbexpand.cli.relinking import Relinker

        now = self._linker.engine.store.snapshot()
        os.truncate(files.out, run.out_bytes)
        relinker = Relinker(files.out, run.documents, self._linker, self._writer)
        try:
            numbers = relinker.touched(now, run.current_at or run.kb_versions[0])
        except InputError as error:
            log.warning("Every document is linked again: %s", error)
            return False
        if numbers:
            for version in relinker.relink(numbers):
                self._note_version(run, version)
        run.current_at = now.version
        self._follow(run, now.version)
        run.out_bytes = size_of(files.out)
        self.figures["linked_again"] = len(numbers)
        return True

    def _link(self, files: RunFiles, run: Run, entries: Iterator[Entry]) -> None:
        digests = deque[str]()
        batches = self._linker.batches(_noting(entries, run.digest, digests), run.documents + run.rejected)
        run.complete = False
        run.out_checksum = checksum(files.out, run.out_bytes)
        files.save(run)
        with create_like(files.out, self._final.out) as file:
            file.truncate(run.out_bytes)
            for batch in batches:
                lines = self._writer.lines(batch.documents, batch.kb_version)
                if not run.out_bytes:
                    lines = self._writer.header() + lines
                run.out_bytes = append(file, lines)
                run.out_checksum = zlib.crc32(lines, run.out_checksum)
                run.documents += len(batch.documents)
                self._add_rejects(files, run, reject_lines(batch.rejects))
                run.rejected += len(batch.rejects)
                for _ in range(len(batch)):
                    run.digest = digests.popleft()
                if batch.documents or not run.kb_versions:
                    self._note_version(run, batch.kb_version)
                files.save(run)

    def _add_rejects(self, files: RunFiles, run: Run, lines: bytes) -> None:
        """The file exists only if there is a reject."""
        if not (files.rejects and self._final.rejects):
            return
        if lines or size_of(files.rejects) > run.rejects_bytes:
            with create_like(files.rejects, self._final.rejects) as file:
                file.truncate(run.rejects_bytes)
                run.rejects_bytes = append(file, lines)
            if not run.rejects_bytes:
                files.rejects.unlink()


def _noting(entries: Iterator[Entry], digest: str, digests: deque[str]) -> Iterator[Entry]:
    """Append to `digests`, as each entry passes, that of all so far."""
    for entry in entries:
        content = entry.model_dump_json() if isinstance(entry, Document) else ascii(entry.input)
        digest = hashlib.sha256((digest + content).encode()).hexdigest()
        digests.append(digest)
        yield entry


def _alone(path: Path) -> ExitStack:
    stack = ExitStack()
    try:
        stack.enter_context(FileLock(path, blocking=False))
    except Timeout:
        raise InputError("another run is writing this --out. Wait for it, or give another.") from None
    stack.callback(path.unlink, missing_ok=True)
    return stack
