"""The accuracy of the prior alone, among each mention's given candidates.

    python benchmarks/prior.py KB DOCUMENTS.jsonl...

It takes the candidate most linked by the mention's exact words, and then the one most linked at all.
"""

import sys
from pathlib import Path

from kbexpand import Document, KnowledgeBase, Link
from kbexpand.evaluation.metrics import score
from kbexpand.records import surface_counts
from kbexpand.sources.files import read_records


def link_by_prior(kb: KnowledgeBase, document: Document) -> Document:
    for mention in document.mentions or ():
        surface = document.text[mention.start : mention.end]
        best = likeliest(kb, surface, mention.candidates or [])
        mention.link = None if best is None else Link(id=best, name=surface, score=1.0)
    return document


def likeliest(kb: KnowledgeBase, surface: str, candidates: list[str]) -> str | None:
    counts = {entity.id: surface_counts(entity) for entity in map(kb.get, candidates) if entity}
    return max(counts, key=lambda id_: (counts[id_][surface], counts[id_].total()), default=None)


def main(folder: str, *files: str) -> None:
    kb = KnowledgeBase(folder)
    for path in map(Path, files):
        linked = (link_by_prior(kb, document) for _, document in read_records(Document, [path]))
        print(f"{path.name}  {score(linked)['accuracy']:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
