"""The sources of the knowledge base, and their labelled documents."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from kbexpand import Document, Mention
from recipes.tasks.catalogues import answers, sample
from standard_sets.sets import NEWS, read, without_candidates

WIKIPEDIA = "wiki"
GEONAMES = "geonames"
SCORED_CATALOGUES = (
    "ror-affiliations",
    "glottolog-languages",
    "esco-skills",
    "ncbi-disease",
    "epa-substances",
)
"""Together they have just over 100,000 entities."""
_PLACES = {"dev": "geowebnews", "test": "lgl"}


def id_prefix(catalogue: str) -> str:
    """Return what keeps a catalogue's ids apart from the others'."""
    return f"{catalogue}:"


def labelled_sets(data: Path, split: str) -> Iterator[tuple[str, str, list[Document]]]:
    """Yield each set's name, its source, and its documents. Their mentions have no lists of candidates."""
    yield "news", WIKIPEDIA, without_candidates(read(*(data / f"news/{name}.jsonl" for name in NEWS[split])))
    yield _PLACES[split], GEONAMES, read(data / f"geo/geonames/{_PLACES[split]}.jsonl")
    for name in SCORED_CATALOGUES:
        documents = sample(read(data / f"catalogues/{name}/dev.jsonl.zst")).documents
        yield name, name, _with_prefix(documents, id_prefix(name))


def _with_prefix(documents: Sequence[Document], prefix: str) -> list[Document]:
    def prefixed(mention: Mention) -> Mention:
        ids = [prefix + id_ for id_ in answers(mention)]
        return Mention(start=mention.start, end=mention.end, entity=next(iter(ids), None), also=ids[1:])

    return [Document(text=each.text, mentions=list(map(prefixed, each.mentions))) for each in documents]
