"""A training run in this process, with no Ray: the same preparation, stages and DeepSpeed, on one worker."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch.distributed as dist

from kbexpand.model.device import best_device
from kbexpand.model.model import Model
from kbexpand.model.storage import load_model
from kbexpand.pipelines.prepare import prepare
from kbexpand.pipelines.private_node import LOOPBACK
from kbexpand.sources.corpus import Corpus
from kbexpand.training.recipe import Recipe
from kbexpand.training.run_folder import RunDraft, RunFolder, RunOutput
from kbexpand.training.schedule import Clock, Position
from kbexpand.training.worker import Worker


def prepared(corpus: Path, base: str, recipe: Recipe) -> RunFolder:
    """The folder is made beside the corpus. One of over two parts needs Ray."""
    with RunDraft.of(home := corpus.with_suffix(".run"), {}) as draft:
        prepare(Corpus.open(corpus), Model.untrained(base, recipe.method), recipe, draft, None)
    return RunFolder(home)


@contextmanager
def one_worker(folder: RunFolder, recipe: Recipe) -> Iterator[Worker]:
    """Its checkpoints are thrown away."""
    with mock.patch.dict(os.environ, LOCAL_RANK="0", GLOO_SOCKET_IFNAME=LOOPBACK["GLOO_SOCKET_IFNAME"]):
        if not dist.is_initialized():  # DeepSpeed remembers the group, so it lasts as long as the process.
            dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        state = RunOutput(folder.path), Position(), Clock(None, Position()), best_device()
        yield Worker(load_model(folder.base), recipe, folder, *state, lambda files: None, None)
