"""Accuracy on a knowledge base of all the Wikipedia entities.

    python benchmarks/accuracy.py KB DATA UNSEEN [--dev] [--only TABLE...]

DATA has wiki/ and news/, as their README describes them. UNSEEN is draw_unseen.py's folder.
"""

import argparse
import json
import logging
import os
import random
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from kbexpand import Document, Entity, KnowledgeBase
from kbexpand.evaluation.metrics import SPLITS, accuracy, score
from kbexpand.evaluation.outcomes import Outcome, outcomes
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.writer import remove
from kbexpand.sources.files import read_records
from kbexpand.sources.labelled import read_labelled
from kbexpand.store.store import Store
from kbexpand.store.view import View

TABLES = ("given", "registration", "open", "growth", "none", "raw", "wned")
Rows = Iterator[tuple[str, dict[str, Any]]]


class Study:
    def __init__(self, kb: Path, data: Path, unseen: Path, dev: bool) -> None:
        self.kb, self.data, self.unseen, self.split = kb, data, unseen, "dev" if dev else "test"
        self.view = (store := Store(kb)).snapshot()
        self.model = InstalledModel(store).model(self.view)
        news = ("kore50", "oke2015") if dev else ("msnbc", "aquaint", "ace2004")
        paths = {name: data / "news" / f"{name}.jsonl" for name in news}
        paths["wiki"] = data / "wiki" / f"{self.split}.jsonl"
        self.sets = {name: read(path) for name, path in paths.items()}
        self.open_outcomes = cache(lambda name: self.link(without_candidates(self.sets[name])))

    def link(self, documents: list[Document], view: View | None = None, find: bool = False) -> list[Outcome]:
        return list(outcomes(self.model, self.view if view is None else view, documents, find))

    def given(self) -> Rows:
        ranked = self.view.entities("id", "links").sort_by([("links", "descending"), ("id", "ascending")])
        head = set(ranked["id"][:5000].to_pylist())
        for name, documents in self.sets.items():
            yield name, accuracy(found := self.link(documents))
        ambiguous = list(filter(SPLITS["ambiguous"], found))
        yield "wiki, outside the 5,000 most linked", accuracy([o for o in ambiguous if o.answer not in head])
        for name, split in score(ambiguous)["splits"].items():
            yield f"wiki, {name}", split

    def registration(self) -> Rows:
        lists = {
            name: set(json.loads((self.unseen / f"{name}.json").read_text())) for name in ("test", "dev")
        }
        new, withheld, documents = lists[self.split], lists["test"] | lists["dev"], self.sets["wiki"]
        labels = [(m.entity, set(m.candidates or ())) for d in documents for m in d.mentions or ()]
        rivals = {id_ for _, ids in labels if ids & new for id_ in ids} - withheld
        groups = {
            "their mentions": [entity in new for entity, _ in labels],
            "their ambiguous mentions": [e in new and e in ids and len(ids) > 1 for e, ids in labels],
            "rivals' mentions": [entity in rivals and entity in ids for entity, ids in labels],
            "those that list a registered entity": [
                e in ids - withheld and bool(ids & new) for e, ids in labels
            ],
        }
        records = [row.entity for row in self.view.get(new).values() if row.entity]
        with tempfile.TemporaryDirectory(dir=self.kb.parent) as folder:
            store = Store(shutil.copytree(self.kb, Path(folder) / "kb", copy_function=os.link))
            for source in (kb := KnowledgeBase(store.path)).info()["sources"]:
                remove(store, source, sorted(withheld))
            for stage, sentences in (("before", None), ("description", 0), ("three sentences", 3)):
                if sentences is not None:
                    kb.register(as_registered(entity, sentences) for entity in records)
                found = self.link(documents, store.snapshot())
                for name, members in groups.items():
                    yield f"{stage}: {name}", accuracy([o for o, m in zip(found, members, strict=True) if m])

    def open(self) -> Rows:
        for name in self.sets:
            yield name, figures(self.open_outcomes(name), "candidate_recall", "calibration_error")

    def growth(self) -> Rows:
        small = {
            entity.id for _, entity in read_records(Entity, [self.data / "wiki/entities-small.jsonl.zst"])
        }
        view = self.view.only(lambda shard: shard.with_fact("id", sorted(small)))
        for name, documents in self.sets.items():
            pair = self.link(without_candidates(documents), view), self.open_outcomes(name)
            for size, found in zip((len(view), len(self.view)), pair, strict=True):
                yield f"{name}, {size:,} entities", accuracy([o for o in found if o.answer in small])

    def none(self) -> Rows:
        for name, documents in self.sets.items():
            answers = sorted({m.entity for d in documents for m in d.mentions or () if m.entity})
            removed = random.Random(0).sample(answers, len(answers) // 5)
            view = self.view.only(lambda shard, ids=removed: ~shard.with_fact("id", ids))
            found = self.link(without_candidates(documents), view)
            yield name, figures(found, "none_precision", "none_recall", "none_f1")

    def raw(self) -> Rows:
        for name, documents in self.sets.items():
            if name != "wiki" or self.split == "dev":
                yield name, figures(self.link(documents, find=True))

    def wned(self) -> Rows:
        for name in ("wned-wiki", "wned-cweb") if self.split == "test" else ():
            with (
                tempfile.TemporaryDirectory() as folder,
                tarfile.open(self.data / f"news/{name}.tar.xz") as tar,
            ):
                tar.extractall(folder, filter="data")
                documents = read(*Path(folder).glob("*/*.xml"))
            yield f"{name}, open", figures(self.link(documents), "candidate_recall", "calibration_error")
            yield f"{name}, raw", figures(self.link(documents, find=True))


def read(path: Path) -> list[Document]:
    return [document for _, document in read_labelled([path])]


def without_candidates(documents: Iterable[Document]) -> list[Document]:
    copies = [document.model_copy(deep=True) for document in documents]
    for mention in (m for document in copies for m in document.mentions or ()):
        mention.candidates = None
    return copies


def as_registered(entity: Entity, sentences: int) -> dict[str, Any]:
    fields = entity.model_dump(include={"id", "name", "aliases", "description"})
    return fields | {"sentences": entity.sentences[:sentences]}


def figures(found: list[Outcome], *more: str) -> dict[str, Any]:
    scores = score(found)
    chosen = {name: scores[name] for name in ("mentions", "precision", "recall", "f1", "baseline_f1", *more)}
    return chosen | {f"{name} interval": scores["intervals"][name] for name in ("f1", *more[-1:])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("kb", "data", "unseen"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--dev", action="store_true", help="use the dev sets")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    options = parser.parse_args()
    logging.getLogger("kbexpand").setLevel(logging.ERROR)
    study = Study(options.kb.resolve(), options.data, options.unseen, options.dev)
    for table in options.only:
        for name, row in getattr(study, table)():
            shown = json.loads(json.dumps(row), parse_float=lambda text: round(100 * float(text), 1))
            print(f"{table} | {name} |", *(f"{key} {value}," for key, value in shown.items()), flush=True)


if __name__ == "__main__":
    main()
