"""A collection: the knowledge bases and the tasks of many fields, from which a scorer is fitted afresh.

collection.json    lists the sets
name-pairs.jsonl   teaches the model of differences
tasks/NAME.jsonl   has one set's tasks
kbs/NAME/          is a knowledge base
examples/          keeps each set's features, once a run has computed them
"""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from kbexpand.files.folders import Format
from kbexpand.kb.install import InstalledModel
from kbexpand.model.base import Model
from kbexpand.records.core import Record, parse
from kbexpand.sources.files import read_records
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store
from kbexpand.training.scorer.differences import NamePair
from kbexpand.training.scorer.tasks import Task

COLLECTION = Format("collection", "collection.json", version=1, made_by="python -m recipes.prepare")


class TaskSet(Record):
    """One file of tasks."""

    name: str
    kb: str
    family: str | None
    """Sets that share a source are left out of a fit together. Of a set with none, a part is left out."""
    share: float
    """What its examples weigh in all. A set with no share is only scored."""
    chooses: bool = False
    """Whether it is like what users bring, so that the threshold is chosen on it."""
    raw: bool = False
    """Whether every mention is labelled. Such a set teaches the mention model, and not the scorer."""


class Collection:
    """The folder of a collection, on this machine."""

    def __init__(self, path: Path, is_draft: bool = False) -> None:
        """The examples of a draft are kept apart."""
        self.path = path
        self._examples = path / "examples" / "draft" if is_draft else path / "examples"
        self.sets = [parse(TaskSet, listed, str(path)) for listed in COLLECTION.read(path)["sets"]]
        self._models: dict[str, InstalledModel] = {}
        self._stores = lru_cache(maxsize=1)(lambda name: Store(path / "kbs" / name))

    def name_pairs(self) -> list[NamePair]:
        """Return the pairs of names."""
        return [pair for _, pair in read_records(NamePair, [self.path / "name-pairs.jsonl"])]

    def tasks(self, name: str) -> Iterator[Task]:
        """Yield one set's tasks."""
        return (task for _, task in read_records(Task, [self.path / "tasks" / f"{name}.jsonl"]))

    def examples(self, listed: TaskSet) -> Path:
        """Return the file that keeps a set's examples."""
        self._examples.mkdir(parents=True, exist_ok=True)
        return self._examples / f"{listed.name}.npz"

    def fold_of(self, family: str, folds: int) -> int:
        """Return the fold that has this family. They are dealt in the order of their names."""
        fitted = {listed.family for listed in self.sets if listed.family and listed.share}
        return sorted({*fitted, family}).index(family) % folds

    def open(self, kb: str) -> tuple[Model, Snapshot]:
        """Return a knowledge base, and a copy of its model whose scorer may be replaced."""
        store = self._stores(kb)
        snapshot = store.snapshot()
        installed = self._models.setdefault(snapshot.model_id, InstalledModel(store))
        return installed.model(snapshot).copy(), snapshot
