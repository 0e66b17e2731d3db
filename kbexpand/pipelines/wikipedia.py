"""Ingesting MediaWiki exports: Ray tasks unpack and parse their pages, and Ray Data groups them."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kbexpand.files.progress import counting
from kbexpand.files.s3 import AnyPath, files_under
from kbexpand.pipelines.joining import Tasks, finish_corpus
from kbexpand.sources.corpus import CORPUS, part_path
from kbexpand.sources.files import open_bytes
from kbexpand.sources.wikipedia.passes import Passes
from kbexpand.sources.wikipedia.unpacking import Packed, Unpacked, cut


class _Step(NamedTuple):
    """A function of a draft's folder, and the one file there that it reads."""

    function: Callable[[Path], Any]
    reads: Path


def ingest_wikipedia(
    exports: Sequence[Path], out: AnyPath, name: str | None = None, workers: int | None = None
) -> dict[str, Any]:
    """Make a corpus of these exports' articles, and return its summary."""
    for path in exports:
        open_bytes(path).close()  # A mistyped last file should not cost the hours of reading the first.
    with CORPUS.writing(out) as draft, Tasks(out, workers) as tasks:
        passes = Passes(draft)
        passes.scratch.mkdir()
        files = list(cut(exports, passes.scratch))
        unpacked = {file: file.unpack() for file in files if not file.section}
        sections = [file for file in files if file.section]
        steps = [_Step(partial(_unpack, section, draft), section.path) for section in sections]
        unpacked.update(zip(sections, _on_any_node(tasks, draft, steps, "parts unpacked"), strict=True))
        parts = range(passes.gather([(file, unpacked.pop(file)) for file in files]))

        counts = Counter(documents=0, redirects=0, disambiguation_pages=0, unparsed_pages=0)
        steps = [_Step(partial(_parse, passes, part), part_path(passes.scratch, part)) for part in parts]
        for found in _on_any_node(tasks, draft, steps, "parts parsed"):
            counts.update(found)
        passes.index_titles()
        with counting("parts resolved", len(parts)) as advance:
            for found in tasks.map(passes.resolve, parts, opens_draft=True):
                counts.update(found)
                advance(1)
        shutil.rmtree(passes.scratch)
        wiki = next((site.name for site in passes.sites.values() if site.name), out.resolve().name)
        summary = {"name": name or wiki, **counts}
        return finish_corpus(tasks, draft, summary, counts["documents"], kind="wikipedia", wiki=wiki)


def _unpack(section: Packed, draft: Path, copy: Path) -> Unpacked:
    path = copy / section.path.relative_to(draft)
    return replace(section, path=path, folder=copy / section.folder.relative_to(draft)).unpack()


def _parse(passes: Passes, part: int, copy: Path) -> Counter[str]:
    return replace(passes, draft=copy).parse(part)


def _on_any_node(tasks: Tasks, draft: Path, steps: Sequence[_Step], noun: str) -> Iterator[Any]:
    """Yield each step's result. It runs on a copy of its file, and what it writes comes back to the draft."""
    work = ((step.function, str(step.reads.relative_to(draft)), step.reads.read_bytes()) for step in steps)
    with counting(noun, len(steps)) as advance:
        for result, written in tasks.map(_on_a_copy, work):
            _write_files(draft, written)
            yield result
            advance(1)


def _on_a_copy(work: tuple[Callable[[Path], Any], str, bytes]) -> tuple[Any, dict[str, bytes]]:
    function, given, content = work
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
        copy = Path(scratch)
        _write_files(copy, {given: content})
        result = function(copy)
        return result, {name: (copy / name).read_bytes() for name in files_under(copy) if name != given}


def _write_files(folder: Path, contents: dict[str, bytes]) -> None:
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
