"""The one optimiser loop, on two real workers of DeepSpeed."""

import os
import socket

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn

from kbexpand.model.device import NO_GPU
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Stage, load_recipe
from kbexpand.training.worker import lone_worker

TARGETS = [1.0, -1.0]


class Separate(Objective):
    """Each example pulls one weight to its target, and leaves the other with no gradient."""

    def example(self, index, random):
        return index

    def forward(self, examples):
        return sum((self.part[index] - TARGETS[index]).square().sum() for index in examples)


def train_as(rank, folder):
    os.environ.update(NO_GPU, GLOO_SOCKET_IFNAME=socket.if_indextoname(1))
    dist.init_process_group("gloo", store=dist.FileStore(str(folder / "peers"), 2), rank=rank, world_size=2)
    weights = nn.ParameterList(torch.zeros(4) for _ in TARGETS)
    recipe = load_recipe("warm")
    stage = Stage(epochs=150, share=1, batch=2, learning_rate=0.05)
    with lone_worker(None, recipe) as worker:
        from kbexpand.training.loop import optimise

        optimise(worker, Separate(weights, stage, recipe, np.ones(2)), "separate")
    torch.save([weight.mean().item() for weight in weights], folder / f"{rank}.pt")


@pytest.mark.slow
def test_a_weight_that_only_one_worker_has_used_gets_its_own_gradient(tmp_path):
    torch.multiprocessing.spawn(train_as, (tmp_path,), nprocs=2)
    for rank in range(2):
        assert torch.load(tmp_path / f"{rank}.pt") == pytest.approx(TARGETS, abs=0.05)
