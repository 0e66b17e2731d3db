"""Labelled documents in any form that evaluation and fine-tuning read."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kbexpand.errors import InputError
from kbexpand.records import Document
from kbexpand.sources.aida import read_aida
from kbexpand.sources.files import read_records
from kbexpand.sources.wned import read_wned


def read_labelled(paths: Iterable[Path]) -> Iterator[tuple[str, Document]]:
    """A file's name gives its form. A folder is WNED if it holds RawText, and otherwise of JSON Lines."""
    for path in paths:
        suffixes = {suffix.lower() for suffix in path.suffixes[-2:]} if path.is_file() else set()
        if (path / "RawText").is_dir() and (annotations := sorted(path.glob("*.xml"))):
            yield from (found for file in annotations for found in read_wned(file))
        elif suffixes & {".tar", ".zip"}:
            raise InputError(f"{path} is an archive. Unpack it, and give the file or folder that it holds.")
        elif ".xml" in suffixes:
            yield from read_wned(path)
        elif suffixes & {".tsv", ".conll"}:
            yield from read_aida(path)
        else:
            yield from read_records(Document, [path])
