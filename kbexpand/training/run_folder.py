"""The folder beside a model that holds its training run until the run ends."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from kbexpand.folders import Format

RUN = Format("training run", "run.json", version=1, made_by="kbexpand train")


@dataclass(frozen=True)
class RunFolder:
    """On a cluster, every worker must see it at the same path."""

    path: Path

    @property
    def base(self) -> Path:
        """The untrained model, so that workers need no hub."""
        return self.path / "base"

    @property
    def trained(self) -> Path:
        return self.path / "trained"

    @property
    def windows(self) -> Path:
        return self.path / "windows.arrow"

    @property
    def frequent(self) -> Path:
        """The entities of B′, in its order, and then their namesakes."""
        return self.path / "frequent.arrow"

    @property
    def withheld(self) -> Path:
        """The scorer's pages."""
        return self.path / "withheld.arrow"

    @property
    def rivals(self) -> Path:
        """The entities that the scorer's pages could link to."""
        return self.path / "rivals.arrow"

    @property
    def labelled(self) -> Path:
        """The place heads' documents."""
        return self.path / "labelled.jsonl"

    @property
    def progress(self) -> Path:
        return self.path / "progress.jsonl"

    def note(self, **event: Any) -> None:
        with self.progress.open("a") as log:
            log.write(json.dumps(event) + "\n")


def write_table(path: Path, table: pa.Table) -> None:
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write(table)


def map_table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
