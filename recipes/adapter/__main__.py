"""Make the corpus that the default adapters are trained on.

    python -m recipes.adapter DATA CORPUS [--wikipedia SHARE] [--fields NAME...]

`ingest` would give each entity the sentences of the very links that it is then trained to find.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from kbexpand.sources.corpus import CORPUS, DOCUMENTS, entity_table, to_page, write_part
from kbexpand.sources.evidence import Evidence, gather
from recipes.adapter.other_text import Material, borrowed_names, listed_names, running_text
from recipes.adapter.wikipedia import Wikipedia

_NAME = "adapter"
_GROUPS = 750
_LISTS = ("ncbi-disease", "melo-en", "ror-affiliations")


def materials(data: Path, share: float, fields: Sequence[str]) -> Iterator[Material]:
    """Yield this share of the usual material from Wikipedia, and then the catalogues'."""
    random = np.random.default_rng(0)
    entities, passages = Wikipedia(data, random).material(share)
    yield entities, passages
    yield from borrowed_names(entities, round(share * _GROUPS), random)
    yield from (listed_names(data / "catalogues" / name, random) for name in _LISTS if name not in fields)
    yield from (running_text(data / "catalogues" / name, random) for name in fields)


def write_corpus(parts: Sequence[Material], out: Path) -> None:
    """Write a corpus in which every entity has a link, since training reads no other."""
    pages = [to_page(document) for _, documents in parts for document in documents]
    evidence = defaultdict(Evidence, gather(pages))
    entities = [
        entity.model_copy(update={"counts": {_NAME: evidence[entity.id].counts or {entity.name: 1}}})
        for entities, _ in parts
        for entity in entities
    ]
    with CORPUS.writing(out) as draft:
        write_part(draft / "entities", 0, entity_table(entities))
        write_part(draft / "documents", 0, pa.Table.from_pylist(pages, DOCUMENTS))
        CORPUS.write(draft, name=_NAME, entities=len(entities), documents=len(pages), kind="records")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--wikipedia", type=float, default=1.0, metavar="SHARE", help="of the usual material")
    parser.add_argument("--fields", nargs="+", default=(), metavar="NAME", help="catalogues to add")
    options = parser.parse_args()
    write_corpus(list(materials(options.data, options.wikipedia, options.fields)), options.corpus)
