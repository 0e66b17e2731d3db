"""A job on Ray Train: prepare its run's folder, start the workers, and publish their model."""

import json
import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch

from kbexpand.files.outputs import foreign_files
from kbexpand.files.s3 import AnyPath, S3Path, copy_tree, remove_tree
from kbexpand.migrations.runs import upgrade_recipe
from kbexpand.model.storage import MODEL, load_model
from kbexpand.pipelines.cluster import connected, is_cluster
from kbexpand.pipelines.following import following
from kbexpand.pipelines.sharing import Share, gpus_are_usable, share_out
from kbexpand.records.core import parse
from kbexpand.records.errors import ClusterError, InputError
from kbexpand.training.recipe import Recipe
from kbexpand.training.run_folder import RUN, RunDraft, RunFolder, RunOutput
from kbexpand.training.schedule import Clock, Position
from kbexpand.training.worker import Worker, deepspeed_device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """What one run of Ray Train is to do."""

    data: dict[str, Any]
    """What identifies its data. Only a run with the same data and recipe is resumed."""
    recipe: Recipe
    smallest_batch: int
    fill: Callable[[RunDraft], None]
    work: Callable[[Worker], None]


def fit(
    job: Job,
    out: AnyPath,
    minutes: float | None,
    workers: int | None,
    gpus: float | None = None,
) -> None:
    """Run a job, or resume it, and write its model to `out`."""
    MODEL.check_target(out)
    home = out.resolve().with_name(out.resolve().name + ".training")
    identity = {**job.data, "recipe": job.recipe.model_dump()}
    RUN.check_target(home)
    resuming = RUN.holds(home)
    if resuming and _identity(home) != identity:
        raise InputError(
            f"{home} holds an unfinished run with another corpus or recipe. "
            "Repeat that command to resume it, or delete the folder to start afresh."
        )
    with connected(workers or 0):
        workers, cpus, gpus = share = _share(workers, job.smallest_batch, gpus)
        if resuming:
            log.info("Resuming the run in %s", home)
        else:
            with RunDraft.of(home, identity) as draft:
                job.fill(draft)
        log.info("Starting %d workers", workers)
        trainer = ray.train.torch.TorchTrainer(
            _work,
            train_loop_config={
                "home": home,
                "recipe": job.recipe,
                "work": job.work,
                "minutes": minutes,
                "threads": cpus,
            },
            scaling_config=ray.train.ScalingConfig(
                # After losing a node, a cluster goes on from the last checkpoint with the workers that fit.
                num_workers=(1, workers) if is_cluster() and workers > 1 else workers,
                use_gpu=gpus > 0,
                resources_per_worker={"CPU": cpus} | ({"GPU": gpus} if gpus else {}),
            ),
            run_config=ray.train.RunConfig(
                name="checkpoints",
                storage_path=home.key if isinstance(home, S3Path) else str(home),
                storage_filesystem=home.filesystem if isinstance(home, S3Path) else None,
                checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
                worker_runtime_env={"env_vars": share.environment()},
                failure_config=ray.train.FailureConfig(max_failures=2),
            ),
        )
        with following((output := RunOutput(home)).events):
            try:
                trainer.fit()
            except ray.train.TrainingFailedError as error:
                raise ClusterError.of("training stopped", error) from error
    _check_steps(output, home)
    _report_check(output)
    with MODEL.writing(out) as draft:
        copy_tree(MODEL.content(output.trained), draft)
        (draft / "training.jsonl").write_bytes(output.events())
    _remove_run(home)


def _remove_run(home: AnyPath) -> None:
    """Remove a run's folder, unless someone has put a file into it meanwhile."""
    foreign = next(foreign_files(home, RUN.manifest), None)
    if foreign is None:
        remove_tree(home)
    else:
        log.warning("%s holds %s, so it stays. Training has no more need of it.", home, foreign)


def _share(workers: int | None, at_most: int, gpus: float | None) -> Share:
    if gpus and not gpus_are_usable():
        raise InputError(
            "the installed torch cannot use the GPUs that Ray counts. Install a CUDA build of torch that has "
            "kernels for them, or give --gpus 0."
        )
    if gpus and gpus < 1:  # NCCL refuses two workers on one GPU.
        if (workers or 1) > 1:
            raise InputError("several training workers need a whole GPU each. Give --gpus 1, or --workers 1.")
        workers = 1
    return share_out(workers, at_most, gpus)


def _check_steps(output: RunOutput, home: AnyPath) -> None:
    """Refuse a run that made no step, and warn of each stage that made none."""
    events = [json.loads(line) for line in output.events().splitlines()]
    stepped = {event["stage"] for event in events if event.get("step")}
    if not stepped:
        _remove_run(home)
        raise InputError(
            "the time ran out before the first step, so no model was written. Give more --minutes."
        )
    for stage in sorted({event["stage"] for event in events if event.get("out_of_time")} - stepped):
        log.warning("The %s had no time for a step, and stays untrained. Give more --minutes.", stage)


def _report_check(output: RunOutput) -> None:
    """Say which of the trained parts linked the withheld pages worse than the default model's do."""
    events = [json.loads(line) for line in output.events().splitlines()]
    for event in [event for event in events if event.get("dropped")][-1:]:
        log.warning(
            "Training made linking worse on withheld pages, so the model has the default's %s. "
            "Give more --minutes or more documents.",
            event["dropped"],
        )


def _identity(home: AnyPath) -> dict[str, Any]:
    """An earlier release's run resumes with the defaults of the settings that it did not have."""
    identity = RUN.read(home)["identity"]
    return identity | {"recipe": parse(Recipe, upgrade_recipe(identity["recipe"]), str(home)).model_dump()}


def _work(config: dict[str, Any]) -> None:
    def keep(files: Path) -> None:
        ray.train.report({}, checkpoint=ray.train.Checkpoint.from_directory(files))

    torch.set_num_threads(config["threads"])
    if ray.get_gpu_ids():  # The workers of one node see each other's.
        torch.cuda.set_device(ray.train.torch.get_device())
    device = deepspeed_device()
    home = config["home"]
    folder = RunFolder.on_this_machine(home)
    checkpoint = ray.train.get_checkpoint()
    with checkpoint.as_directory() if checkpoint else nullcontext() as directory:
        saved = Path(directory) if directory else None
        position = (
            Position.model_validate_json((saved / "position.json").read_text()) if saved else Position()
        )
        worker = Worker(
            model=load_model(saved or folder.base),
            recipe=config["recipe"],
            folder=folder,
            output=RunOutput(home),
            position=position,
            clock=Clock(config["minutes"], position),
            device=device,
            keep=keep,
            resumed_from=saved,
        )
        config["work"](worker)
    if isinstance(home, S3Path):
        worker.gather(None)
        remove_tree(folder.path.parent)
