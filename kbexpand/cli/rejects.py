"""The file of the documents that `link` skips."""

import json
import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kbexpand.cli.feeding import Step
from kbexpand.cli.paths import inputs_of
from kbexpand.files.folders import file_draft
from kbexpand.files.outputs import FileKind, check_apart, json_lines_of
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.sources.inputs.documents import Reject

log = logging.getLogger(__name__)

REJECTS = FileKind("a list of skipped documents", json_lines_of(*Reject._fields))


def rejects_path(options: Namespace) -> Path:
    """Return the file for skipped documents, once it is known to be free for them."""
    default = options.out.with_suffix(".rejects.jsonl") if options.out else Path("rejects.jsonl")
    path = options.rejects or default
    check_apart(path, [*inputs_of(options), *filter(None, [options.out])])
    REJECTS.check_target(path)
    if not path.parent.is_dir() and options.rejects and path.parent != default.parent:
        raise InputError(
            f"--rejects: the folder {path.parent} does not exist. Make it, or give another file."
        )
    return path


def as_lines(rejects: list[Reject]) -> bytes:
    """Return JSON Lines of each one's place, error and input."""
    return "".join(json.dumps(reject._asdict()) + "\n" for reject in rejects).encode()


def warn_of_rejects(count: int, path: Path | None) -> None:
    if count:
        log.warning("Skipped %s: see %s", f"{count:,}", path)


@contextmanager
def without_rejects(steps: Iterator[Step], path: Path | None) -> Iterator[Iterator[list[Document]]]:
    """Give each step's documents. If the block succeeds, the rejects replace any earlier ones at `path`."""
    if path is None:
        yield (step.documents for step in steps)
        return
    count = 0

    def batches() -> Iterator[list[Document]]:
        nonlocal count
        for step in steps:
            file.write(as_lines(step.rejects))
            count += len(step.rejects)
            yield step.documents

    with file_draft(path) as file:
        yield batches()
        REJECTS.check_target(path)
    if not count:
        path.resolve().unlink()
    warn_of_rejects(count, path)
