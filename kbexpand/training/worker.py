"""One worker's side of a run: its peers, its clock, and its checkpoints."""

import math
import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from kbexpand.model.base import Model
from kbexpand.model.device import best_device
from kbexpand.model.storage import MODEL, save_model
from kbexpand.training.recipe import Recipe
from kbexpand.training.run_folder import RunFolder, RunOutput
from kbexpand.training.schedule import Clock, Position, checkpoint_interval

T = TypeVar("T")


class Step(NamedTuple):
    """One stage of a run, ready to be called."""

    share: float
    """Of the run's time."""
    run: Callable[[], None]


@dataclass
class Worker:
    """One process of a run, with its model and its place in the run."""

    model: Model
    recipe: Recipe
    folder: RunFolder
    output: RunOutput
    position: Position
    clock: Clock
    device: torch.device
    keep: Callable[[Path], None]
    """Stores this worker's files of a checkpoint. Every worker must call it."""
    resumed_from: Path | None
    shares: Sequence[float] = (1.0,)
    """Each stage's share of the time."""
    _last_checkpoint: float = field(default_factory=time.monotonic)
    _checkpoint_cost: float = 0

    @property
    def rank(self) -> int:
        """Its number among the workers."""
        return dist.get_rank()

    @property
    def peers(self) -> int:
        """The number of workers, this one included."""
        return dist.get_world_size()

    def gather(self, value: T) -> list[T]:
        """Every worker's value, by rank."""
        values: list[Any] = [None] * self.peers
        dist.all_gather_object(values, value)
        return values

    def time_used(self) -> float:
        """The fraction of the stage's time that is gone, by the first worker's clock."""
        return self.gather(self.clock.used(self.position, self.shares))[0]

    def note(self, **event: Any) -> None:
        """Add an event to the run's progress. Only the first worker's counts."""
        if self.rank == 0:
            self.output.note(**event, seconds=round(self.clock.spent, 1), run_left=self.clock.left)

    def run(self, steps: Sequence[Step]) -> None:
        """Continue from this position. The first worker leaves the model in the run's folder."""
        self.shares = [step.share for step in steps]
        for number in range(self.position.stage, len(steps)):
            if self.position.step == 0:
                self.position = Position(stage=number, stage_began=self.clock.spent)
            steps[number].run()
            self.position = Position(stage=number + 1)
            if number + 1 < len(steps):
                self.checkpoint()
        if self.rank == 0:
            self.output.flush()
            with MODEL.writing(self.output.trained) as draft:
                save_model(self.model, draft)

    def checkpoint_is_due(self) -> bool:
        """Tell whether it is time for a checkpoint. All workers get the first one's answer."""
        recipe = self.recipe
        interval = checkpoint_interval(
            recipe.checkpoint_seconds, self._checkpoint_cost, recipe.checkpoint_share
        )
        return self.gather(time.monotonic() - self._last_checkpoint >= interval)[0]

    def checkpoint(self, save_optimiser: Callable[[Path], None] | None = None) -> None:
        """Store the run as it stands, so that it can resume from here."""
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="kbexpand-") as name:
            folder = Path(name)
            if save_optimiser:
                save_optimiser(folder)
            if self.rank == 0:
                save_model(self.model, folder)
                now = {"spent": self.clock.spent, "workers": self.peers}
                (folder / "position.json").write_text(self.position.model_copy(update=now).model_dump_json())
            self.keep(folder)
        self._last_checkpoint = time.monotonic()
        self._checkpoint_cost = self._last_checkpoint - began


def deepspeed_device() -> torch.device:
    """Return the best device, and tell DeepSpeed of it, which would make its own choice on import."""
    device = best_device()
    os.environ["DS_ACCELERATOR"] = device.type
    return device


@contextmanager
def lone_worker(
    model: Model, recipe: Recipe, minutes: float | None = None, folder: RunFolder | None = None
) -> Iterator[Worker]:
    """Yield the only worker of a run in this process, with no Ray. It keeps no checkpoints."""
    loopback = socket.if_indextoname(1)
    os.environ.update(LOCAL_RANK="0", GLOO_SOCKET_IFNAME=loopback)
    if not dist.is_initialized():  # DeepSpeed remembers the group, so it lasts as long as the process.
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
        folder = folder or RunFolder(Path(scratch))
        yield Worker(
            model=model,
            recipe=recipe.model_copy(update={"checkpoint_seconds": math.inf}),
            folder=folder,
            output=RunOutput(folder.path),
            position=Position(),
            clock=Clock(minutes, Position()),
            device=deepspeed_device(),
            keep=lambda files: None,
            resumed_from=None,
        )
