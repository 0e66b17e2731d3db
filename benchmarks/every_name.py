"""Check that `--every-name` links all that a dictionary finds, on the sets whose labels are exhaustive.

    PYTHONPATH=benchmarks python -m every_name DATA CACHE [--split test]

The dictionary finds each longest run of words that is a name or an alias, in any case or with a final s.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import regex

from kbexpand.records.core import names_of
from kbexpand.records.options import LinkOptions
from recipes.knowledge_bases import Cache, read_entities
from recipes.tasks.catalogues import sample
from standard_sets.raw import linked

_WORD = regex.compile(r"\w+")
_MOST_WORDS = 12


def _key(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold()))


def dictionary_spans(text: str, names: set[str]) -> Iterator[tuple[int, int]]:
    """Yield the spans that the dictionary finds, from left to right."""
    words = list(_WORD.finditer(text))
    done = 0
    for at, first in enumerate(words):
        for last in reversed(words[at : at + _MOST_WORDS] if first.start() >= done else []):
            key = _key(text[first.start() : last.end()])
            if key in names or key.removesuffix("s") in names:
                done = last.end()
                yield first.start(), done
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    options = parser.parse_args()
    cache = Cache(options.data, options.cache)
    for name in (name for name, facts in cache.catalogues.items() if facts["form"] == "text, exhaustive"):
        entities = read_entities(options.data / f"catalogues/{name}/entities.jsonl.zst")
        names = {_key(listed) for entity in entities for listed in names_of(entity)} - {""}
        documents = sample(cache.documents(f"catalogues/{name}/{options.split}.jsonl.zst")).documents
        found = linked(cache, name, documents, LinkOptions(every_name=True))
        total = 0
        missed = []
        for document, mentions in zip(documents, found, strict=True):
            for start, end in dictionary_spans(document.text, names):
                total += 1
                if not any(m.link and m.start < end and start < m.end for m in mentions):
                    missed.append(document.text[max(0, start - 10) : end + 10])
        print(f"{name}: {total - len(missed)} of {total}", missed[:5], flush=True)


if __name__ == "__main__":
    main()
