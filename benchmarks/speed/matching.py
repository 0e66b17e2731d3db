"""The whole `match` command on places of GeoNames, against sentence-transformers on both tables' rows."""

import csv
import os
import subprocess
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from sentence_transformers import SentenceTransformer

from kbexpand import Entity
from kbexpand.model.hub import ENGLISH_BASE
from recipes.knowledge_bases import read_entities
from rig.processes import PROGRAM
from speed.workshop import Ratios, Workshop, seconds

_ROWS = int(os.environ.get("ROWS", 100_000))
_SAMPLE = 5_000
_COLUMNS = ("admin1", "country")


def _row(name: str, place: Entity) -> list[str]:
    return [name, *(place.attributes.get(column, "") for column in _COLUMNS)]


def _write(path: Path, rows: Sequence[list[str]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["name", *_COLUMNS], *rows])
    return path


def measure(workshop: Workshop) -> Ratios:
    """Each row of the table calls a place of the catalogue by an alias, if it has one."""
    places = list(islice(read_entities(workshop.data / "geo/geonames/entities.jsonl.zst"), _ROWS))
    catalogue = [_row(place.name, place) for place in places]
    table = [_row(next(iter(place.aliases), place.name), place) for place in places]
    texts = [", ".join(row) for row in (*catalogue, *table)]
    sample = texts[:: max(1, len(texts) // _SAMPLE)]
    theirs = SentenceTransformer(ENGLISH_BASE)
    theirs.encode(sample[:64])
    with workshop.scratch() as folder:
        files = _write(folder / "rows.csv", table), _write(folder / "catalogue.csv", catalogue)
        command = [*PROGRAM, "match", *files, "--model", ENGLISH_BASE, "--out", folder / "joined.csv"]
        ours = seconds(lambda: subprocess.run(command, capture_output=True, check=True))
    embedding = seconds(theirs.encode, sample) * len(texts) / len(sample)
    yield f"seconds to match {len(places):,} rows with as many, and to embed both", ours, embedding
