"""The folder beside a model that holds its training run until the run ends."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
from filelock import FileLock

from kbexpand.files.folders import Format, whole_folder
from kbexpand.files.s3 import AnyPath, copy_tree
from kbexpand.model.base import Model
from kbexpand.model.storage import MODEL, save_model

RUN = Format("training run", "run.json", version=2, made_by="kbexpand train")
_SECONDS_BETWEEN_UPLOADS = 10

Table = Literal["windows", "frequent", "checked", "withheld", "rivals", "span-pages", "span-entities"]
"""The ED model's examples; the entities of B′, and their namesakes; the pages of the last check and of the
scorer, which pretraining must not see, and the other entities that they could link to; the span model's
pages, and the other entities that they link to."""


@dataclass(frozen=True)
class RunDraft:
    """A run's folder while it is prepared. Any node of a cluster may write to it."""

    path: AnyPath

    @classmethod
    @contextmanager
    def of(cls, home: AnyPath, identity: dict[str, Any]) -> Iterator["RunDraft"]:
        """`home` holds a run only once the block has succeeded."""
        if isinstance(home, Path):
            with RUN.writing(home) as draft:
                yield cls(draft)
                RUN.write(draft, identity=identity)
        else:
            name = RUN.unfinished[0] + uuid.uuid4().hex[:12]
            yield cls(home / name)
            RUN.write(home, identity=identity, content=name)

    def write_base(self, model: Model) -> None:
        """Store the model that the run starts from."""
        with MODEL.writing(self.path / "base") as folder:
            save_model(model, folder)

    def write(self, name: Table, part: int, table: pa.Table) -> None:
        """Store one part of a table."""
        with pa.ipc.new_file(content := pa.BufferOutputStream(), table.schema) as writer:
            writer.write(table)
        (self.path / f"{name}-{part:06}.arrow").write_bytes(content.getvalue().to_pybytes())

    def write_labelled(self, lines: bytes) -> None:
        """Store the labelled documents, as JSON Lines."""
        (self.path / "labelled.jsonl").write_bytes(lines)


@dataclass(frozen=True)
class RunFolder:
    """What a run reads."""

    path: Path

    @classmethod
    def on_this_machine(cls, home: AnyPath) -> "RunFolder":
        """The run's own folder or, of one in S3, the copy that this machine's workers share."""
        content = RUN.content(home)
        if isinstance(content, Path):
            return cls(content)
        with FileLock(content.cache / "lock"):
            copy = content.cache / "run"
            if not copy.exists():
                with whole_folder(copy) as draft:
                    copy_tree(content, draft)
        return cls(copy)

    @property
    def source(self) -> str:
        """The name that the corpus's links are counted under."""
        return self.table("span-pages").schema.metadata[b"source"].decode()

    @property
    def base(self) -> Path:
        """The untrained model, so that workers need no hub."""
        return self.path / "base" / MODEL.read(self.path / "base").get("content", "")

    def table(self, name: Table) -> pa.Table:
        """All its parts, mapped: only what is read takes memory, which a machine's workers share."""
        return pa.concat_tables(map(_mapped, sorted(self.path.glob(f"{name}*.arrow"))))

    def has(self, name: Table) -> bool:
        """Tell whether the run has any rows of this table."""
        return any(self.path.glob(f"{name}*.arrow")) and len(self.table(name)) > 0

    @property
    def labelled(self) -> Path:
        """The place heads' documents."""
        return self.path / "labelled.jsonl"


class RunOutput:
    """What a run's first worker writes."""

    def __init__(self, home: AnyPath) -> None:
        self.trained = home / "trained"
        self.progress = home / "progress.jsonl"
        self._unsent = b""
        self._sent_at = 0.0

    def note(self, **event: Any) -> None:
        """Add an event to the run's progress."""
        self._unsent += json.dumps(event).encode() + b"\n"
        if isinstance(self.progress, Path) or time.time() > self._sent_at + _SECONDS_BETWEEN_UPLOADS:
            self.flush()

    def flush(self) -> None:
        """Write the events that are not yet stored."""
        if isinstance(self.progress, Path):
            with self.progress.open("ab") as log:
                log.write(self._unsent)
        else:  # S3 cannot append.
            self.progress.write_bytes(self.events() + self._unsent)
        self._unsent = b""
        self._sent_at = time.time()

    def events(self) -> bytes:
        """The whole lines so far."""
        content = self.progress.read_bytes() if self.progress.is_file() else b""
        return content[: content.rfind(b"\n") + 1]


def _mapped(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()
