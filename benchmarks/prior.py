"""The accuracy of the prior alone, among each mention's given candidates.

    python benchmarks/prior.py KB DOCUMENTS.jsonl...

It takes the candidate most linked by the mention's exact words, and then the one most linked at all.
"""

import sys
from pathlib import Path

from kbexpand import Document, KnowledgeBase
from kbexpand.records import surface_counts
from kbexpand.sources.files import read_records


def likeliest(kb: KnowledgeBase, surface: str, candidates: list[str]) -> str | None:
    counts = {entity.id: surface_counts(entity) for entity in map(kb.get, candidates) if entity}
    return max(counts, key=lambda id_: (counts[id_][surface], counts[id_].total()), default=None)


def main(folder: str, *files: str) -> None:
    kb = KnowledgeBase(folder)
    for path in map(Path, files):
        right = [
            likeliest(kb, document.text[mention.start : mention.end], mention.candidates or [])
            == mention.entity
            for _, document in read_records(Document, [path])
            for mention in document.mentions or ()
            if mention.entity
        ]
        print(f"{path.name}  {sum(right) / len(right):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
