"""Check that `--every-name` links all that a dictionary finds, on the sets whose labels are exhaustive.

PYTHONPATH=benchmarks python -m every_name DATA CACHE [--split test]
"""

import argparse
from pathlib import Path

from baselines import Dictionary
from kbexpand.records.options import LinkOptions
from recipes.knowledge_bases import Cache
from recipes.tasks.catalogues import sample
from standard_sets.raw import linked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    options = parser.parse_args()
    cache = Cache(options.data, options.cache)
    for name in (name for name, facts in cache.catalogues.items() if facts["form"] == "text, exhaustive"):
        dictionary = Dictionary(cache.open(name).store.snapshot())
        documents = sample(cache.documents(f"catalogues/{name}/{options.split}.jsonl.zst")).documents
        found = linked(cache, name, documents, LinkOptions(every_name=True))
        total = 0
        missed = []
        for document, mentions in zip(documents, found, strict=True):
            for start, end, _ in dictionary.links(document.text):
                total += 1
                if not any(m.link and m.start < end and start < m.end for m in mentions):
                    missed.append(document.text[max(0, start - 10) : end + 10])
        print(f"{name}: {total - len(missed)} of {total}", missed[:5], flush=True)


if __name__ == "__main__":
    main()
