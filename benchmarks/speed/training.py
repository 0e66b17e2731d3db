"""The ED model's stage on Ray Train and DeepSpeed, against a bare loop over the same examples made before."""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path

import torch

from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.pipelines.fit import Job, fit
from kbexpand.pipelines.prepare import prepare
from kbexpand.sources.corpus import CORPUS, Corpus
from kbexpand.training.frequent import Frequent
from kbexpand.training.recipe import load_recipe
from kbexpand.training.worker import Worker
from speed.workshop import Ratios, Workshop

_STEPS, _WARM_UP = 14, 2


def both_loops(result: Path, worker: Worker) -> None:
    from kbexpand.training.ed_objective import EDObjective
    from kbexpand.training.loop import optimise

    model, recipe, windows = worker.model, worker.recipe, worker.folder.table("windows")
    frequent = Frequent(worker.folder.table("frequent"))
    torch.manual_seed(0)  # Encoding B′ is an earlier stage, and random rows cost this one the same.
    model.rows = torch.nn.functional.normalize(torch.randn(len(frequent), model.config.shape.width))
    (stage,), worker.shares, calls = recipe.pretraining.stages, [1], []
    stage.epochs = _STEPS * stage.batch / len(windows)
    objective = EDObjective(model, stage, recipe, windows, frequent)
    objective.register_forward_pre_hook(lambda _, inputs: calls.append((time.perf_counter(), inputs[0])))
    optimise(worker, objective, "ED model")
    # From the start of one step to the start of the last, so that all between steps counts.
    each = len(calls) // worker.position.step
    ours, timed = calls[-each][0] - calls[_WARM_UP * each][0], calls[_WARM_UP * each : -each]
    batches = [examples for own in zip(*worker.gather(timed), strict=True) for _, examples in own]
    if worker.rank == 0:
        bare = bare_loop(EDObjective(model, stage, recipe, windows, frequent), batches, each * worker.peers)
        tokens = sum(len(example.passage) for examples in batches for example in examples)
        result.write_text(json.dumps([tokens / ours, tokens / bare]))
    worker.gather(None)
    worker.finish()


def bare_loop(objective: torch.nn.Module, batches: list, in_step: int) -> float:
    torch.set_num_threads(os.cpu_count() or 1)
    optimiser = torch.optim.AdamW(objective.train().parameter_groups(), fused=True)
    objective(batches[0]).backward()
    began = time.perf_counter()
    for number, examples in enumerate(batches, 1):
        objective(examples).backward()
        if number % in_step == 0:
            optimiser.step()
            optimiser.zero_grad()
    return time.perf_counter() - began


def measure(workshop: Workshop) -> Ratios:
    from ray import cloudpickle

    if not CORPUS.holds(path := workshop.folder / "tenth-corpus"):
        workshop.ingest(*workshop.tenth_of_wiki(), path)
    recipe = load_recipe("warm")
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Workers cannot import this module.

    def fill(folder):
        prepare(Corpus.open(path), untrained_model(ENGLISH_BASE), recipe, folder, minutes=1)

    with workshop.scratch() as folder:
        job = Job(
            {}, recipe, recipe.pretraining.stages[0].batch, fill, partial(both_loops, folder / "result")
        )
        fit(job, folder / "model", None, None)
        yield "tokens a second, and a bare loop", *json.loads((folder / "result").read_text())
