"""The one optimiser loop. It runs any `Objective` on DeepSpeed."""

import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import deepspeed
import torch

from kbexpand.training.objective import Objective
from kbexpand.training.schedule import ExampleOrder, rate_factor
from kbexpand.training.worker import Worker

_TAG = "optimiser"


def optimise(worker: Worker, objective: Objective[Any], name: str) -> None:
    """Run one stage from where the worker stands, and leave the result in its model."""
    stage = objective.stage
    position = worker.position
    batch = max(stage.batch, worker.peers)  # Every worker needs an example.
    steps = math.ceil(stage.epochs * len(objective.weights) / batch)
    if not steps:
        return
    micro_batches = min(math.ceil(batch / worker.peers / stage.micro_batch), batch // worker.peers)
    rates = [group["lr"] for group in objective.parameter_groups()]
    engine = _engine(worker, objective)
    order = ExampleOrder(objective.weights, (worker.recipe.seed, position.stage))
    if position.step == 0:
        _keep_if_best(worker, objective, name)

    def save_optimiser(folder: Path) -> None:
        engine.save_checkpoint(str(folder), tag=_TAG, save_latest=False)

    def measure_progress() -> float:
        return max(position.step / steps, worker.time_used())

    # Preparing a stage may take minutes, which say nothing of its pace.
    first_time = worker.clock.spent
    first_progress = measure_progress()
    progress = first_progress
    while progress < 1:
        for group, rate in zip(engine.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * rate_factor(max(progress, 0.5 / steps), position.step)
        loss = _step(worker, engine, order, batch, micro_batches)
        position.step += 1
        before = progress
        progress = measure_progress()
        pace = (worker.clock.spent - first_time) / (progress - first_progress)
        worker.note(
            stage=name,
            step=position.step,
            loss=loss,
            left=max(0, round(pace * (1 - progress))),
            share=round(progress, 3),
        )
        if progress >= 1 or int(progress * stage.dev_checks) > int(before * stage.dev_checks):
            _keep_if_best(worker, objective, name)
            checks_since_best = stage.dev_checks * progress * (1 - position.best_step / position.step)
            if stage.patience and round(checks_since_best) >= stage.patience:
                break
        if progress < 1 and worker.checkpoint_is_due():
            if position.best_loss is None:
                objective.publish()
            worker.checkpoint(save_optimiser)
    if position.step == 0:
        worker.note(stage=name, step=0, out_of_time=True)
    engine.destroy()


def _step(worker: Worker, engine: Any, order: ExampleOrder, batch: int, micro_batches: int) -> float:
    """One update. The loss is the mean over the whole batch's labels, however they fall among workers."""
    objective = engine.module
    position = worker.position
    torch.manual_seed(hash((worker.recipe.seed, position.stage, position.step, worker.rank)))
    first = position.step * batch
    turns = range(first + worker.rank, first + batch, worker.peers)
    examples = [objective.example(*order.draw(turn)) for turn in turns]
    labels = max(1, sum(worker.gather(sum(map(objective.labels, examples)))))
    total = 0.0
    with engine.coalesce_grad_reduction():  # ZeRO-2 would send all of B′'s gradient for each micro-batch.
        for start in range(micro_batches):
            loss = engine(examples[start::micro_batches]) / labels
            engine.backward(loss * worker.peers)  # DeepSpeed averages over the workers.
            total += loss.item()
        _fill_gradients(objective)
    engine.step()
    return sum(worker.gather(total))


def _fill_gradients(objective: Objective[Any]) -> None:
    """Give a gradient of zeros to each weight that this worker's examples have not used.

    ZeRO adds up the workers' gradients in turn, and skips a missing one. It would mix up different weights'.
    """
    for weight in objective.parameters():
        if weight.requires_grad and weight.grad is None:
            weight.grad = torch.zeros_like(weight)


def _keep_if_best(worker: Worker, objective: Objective[Any], name: str) -> None:
    loss = worker.gather(objective.dev_loss() if worker.rank == 0 else None)[0]
    position = worker.position
    if loss is not None:
        worker.note(stage=name, step=position.step, dev_loss=loss)
    if loss is None or position.best_loss is None or loss < position.best_loss:
        position.best_loss = loss
        position.best_step = position.step
        objective.publish()


def _engine(worker: Worker, objective: Objective[Any]) -> Any:
    # On a CPU, DeepSpeed would compile a shared-memory operator that ZeRO does not use.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    objective.to(worker.device).train()
    engine, *_ = deepspeed.initialize(
        args=SimpleNamespace(device_rank=worker.device.index or 0),
        model=objective,
        optimizer=torch.optim.AdamW(objective.parameter_groups(), weight_decay=0.01, eps=1e-6, fused=True),
        config={
            "train_micro_batch_size_per_gpu": objective.stage.micro_batch,
            "gradient_clipping": 1.0,
            "zero_optimization": {"stage": worker.recipe.zero_stage, "reduce_bucket_size": 25_000_000},
        },
    )
    # ZeRO's shards fit one number of workers. With another, the weights resume and Adam starts afresh.
    if worker.position.step and worker.position.workers == worker.peers:
        engine.load_checkpoint(str(worker.resumed_from), tag=_TAG)
    return engine
