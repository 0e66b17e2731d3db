"""A job on Ray Train: prepare its run's folder, start the workers, and publish their model."""

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch

from kbexpand.errors import InputError
from kbexpand.folders import whole_folder
from kbexpand.model.storage import MODEL, load_model
from kbexpand.pipelines.cluster import connected, share_out
from kbexpand.pipelines.progress import following
from kbexpand.records import parse
from kbexpand.training.recipe import Recipe
from kbexpand.training.run_folder import RUN, RunFolder
from kbexpand.training.schedule import Clock, Position
from kbexpand.training.worker import Worker

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    data: dict[str, Any]
    """What identifies its data. Only a run with the same data and recipe is resumed."""
    recipe: Recipe
    smallest_batch: int
    fill: Callable[[RunFolder], None]
    work: Callable[[Worker], None]


def fit(job: Job, out: Path, minutes: float | None, workers: int | None, launched: float | None) -> None:
    launched = launched or time.time()
    MODEL.check_target(out)
    folder = RunFolder(out.resolve().with_name(out.resolve().name + ".training"))
    identity = {**job.data, "recipe": job.recipe.model_dump()}
    RUN.check_target(folder.path)
    if (resuming := RUN.holds(folder.path)) and _identity(folder) != identity:
        raise InputError(
            f"{folder.path} holds an unfinished run with another corpus or recipe. "
            "Repeat that command to resume it, or delete the folder to start afresh."
        )
    with connected(workers or 0):
        workers, cpus, gpus = share_out(workers, at_most=job.smallest_batch)
        if resuming:
            log.info("Resuming the run in %s", folder.path)
        else:
            with whole_folder(folder.path) as draft:
                job.fill(RunFolder(draft))
                RUN.write(draft, identity=identity)
        log.info("Starting %d workers", workers)
        trainer = ray.train.torch.TorchTrainer(
            _work,
            train_loop_config={
                "folder": folder,
                "recipe": job.recipe,
                "work": job.work,
                "minutes": minutes,
                "launched": launched,
                "threads": cpus,
            },
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu=gpus > 0, resources_per_worker={"CPU": cpus}
            ),
            run_config=ray.train.RunConfig(
                name="checkpoints",
                storage_path=str(folder.path),
                checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
                failure_config=ray.train.FailureConfig(max_failures=2),
            ),
        )
        with following(folder.progress):
            trainer.fit()
    with whole_folder(out, replace=True) as draft:
        shutil.copytree(folder.trained, draft, dirs_exist_ok=True)
        shutil.copy(folder.progress, draft / "training.jsonl")
    shutil.rmtree(folder.path)


def _identity(folder: RunFolder) -> dict[str, Any]:
    """An earlier release's run resumes with the defaults of the settings that it did not have."""
    identity = RUN.read(folder.path)["identity"]
    return identity | {"recipe": parse(Recipe, identity["recipe"], str(folder.path)).model_dump()}


def _work(config: dict[str, Any]) -> None:
    def keep(files: Path) -> None:
        ray.train.report({}, checkpoint=ray.train.Checkpoint.from_directory(files))

    torch.set_num_threads(config["threads"])
    folder, checkpoint = config["folder"], ray.train.get_checkpoint()
    with checkpoint.as_directory() if checkpoint else nullcontext() as directory:
        saved = Path(directory) if directory else None
        position = (
            Position.model_validate_json((saved / "position.json").read_text()) if saved else Position()
        )
        worker = Worker(
            model=load_model(saved or folder.base),
            recipe=config["recipe"],
            folder=folder,
            position=position,
            clock=Clock(config["minutes"], config["launched"], position),
            device=ray.train.torch.get_device(),
            keep=keep,
            resumed_from=saved,
        )
        config["work"](worker)
