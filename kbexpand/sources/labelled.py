"""Labelled documents in any form that evaluation and training read."""

import re
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.sources.files import (
    JSON_LINES,
    beginning,
    is_stream,
    kind_of,
    read_records,
    visible_files,
    warn_of_unread,
)
from kbexpand.sources.rdf import is_rdf
from kbexpand.sources.sets.aida import read_aida
from kbexpand.sources.sets.atd import read_atd, read_atd_set
from kbexpand.sources.sets.bio import read_bio
from kbexpand.sources.sets.knp import read_knp, read_knp_set
from kbexpand.sources.sets.nif import read_nif
from kbexpand.sources.sets.pubtator import is_pubtator, read_pubtator
from kbexpand.sources.sets.stockmark import read_stockmark
from kbexpand.sources.sets.wned import read_wned

_ATD = re.compile(rb'[^{]*\{\s*"[^"]*"\s*:\s*\{\s*"(?:sections|sentences|mentions|entities)"\s*:\s*\{')
_STOCKMARK = re.compile(rb'[^{]*\[\s*\{\s*"curid"')

Labelled = Iterator[tuple[str, Document]]


def read_labelled(paths: Iterable[Path], split: str = "test", texts: Path | None = None) -> Labelled:
    """Yield each document after its place. A file's name or beginning, or a folder's layout, gives its form.

    `split` picks from the sets that have one. `texts` holds the travelogues that ATD-MCL leaves out.
    """
    for path in paths:
        yield from _folder(path, split, texts) if path.is_dir() else _file(path, split, texts)


def _folder(path: Path, split: str, texts: Path | None) -> Labelled:
    annotations = sorted(file for raw in path.rglob("RawText") for file in raw.parent.glob("*.xml"))
    if annotations:
        return (found for file in annotations for found in read_wned(file))
    if (path / "doc_id_lists").is_dir():
        return read_atd_set(path, split, texts)
    if (path / "knp").is_dir():
        return read_knp_set(path, split)
    files = sorted([*path.rglob(f"{split}.bio"), *path.rglob("*.knp")]) or _labelled_files(path)
    return read_labelled((file for file in files if not file.name.endswith(".tra.json")), split, texts)


def _labelled_files(folder: Path) -> list[Path]:
    """Its JSON, PubTator and NIF files."""
    visible = visible_files(folder)
    found = list(filter(_is_labelled, visible))
    if not found:
        raise InputError(
            f"{folder}: this folder has no JSON, PubTator or NIF file. Name the files themselves."
        )
    warn_of_unread(folder, sorted(set(visible) - set(found)))
    return found


def _is_labelled(path: Path) -> bool:
    if kind_of(path) in JSON_LINES:
        return True
    start = beginning(path)
    return is_pubtator(start) or is_rdf(start)


def _file(path: Path, split: str, texts: Path | None) -> Labelled:
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]} if path.is_file() else set()
    if ".zip" in suffixes:
        raise InputError(f"{path} is an archive. Unpack it, and give the file or folder that it holds.")
    if suffixes & {".tar", ".tgz"}:
        return _archive(path, split, texts)
    start = b"" if is_stream(path) else beginning(path)
    if is_pubtator(start):
        return read_pubtator(path)
    if is_rdf(start):
        return read_nif(path)
    if ".xml" in suffixes:
        return read_wned(path)
    if suffixes & {".tsv", ".conll"}:
        return read_aida(path)
    if ".bio" in suffixes:
        return read_bio(path)
    if ".knp" in suffixes:
        return iter([read_knp(path)])
    if path.suffix.lower() == ".json" and suffixes:
        if _ATD.match(start):
            return read_atd(path, texts)
        if _STOCKMARK.match(start):
            return read_stockmark(path, split)
    return read_records(Document, [path])


def _archive(path: Path, split: str, texts: Path | None) -> Labelled:
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as folder:
        try:
            with tarfile.open(path) as archive:
                archive.extractall(folder, filter="data")
            for place, document in _folder(Path(folder), split, texts):
                yield place.replace(folder, str(path)), document
        except (tarfile.TarError, EOFError) as error:
            raise InputError(f"{path} cannot be unpacked ({error}). Get a whole copy.") from None
        except InputError as error:
            raise InputError(str(error).replace(folder, str(path))) from None
