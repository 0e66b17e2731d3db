"""The stages that train the paper's model: B′, the ED model, and then the two encoders."""

import copy
from functools import partial

import torch

from kbexpand.model.paper.model import PaperModel
from kbexpand.training.ed_objective import EDObjective
from kbexpand.training.encoder_objective import EncoderObjective
from kbexpand.training.first_rows import start_rows
from kbexpand.training.frequent import FrequentEntities
from kbexpand.training.loop import optimise
from kbexpand.training.recipe import EDStage
from kbexpand.training.worker import Step, Worker


def paper_steps(worker: Worker, frequent: FrequentEntities) -> list[Step]:
    """Return the stages in their order."""
    recipe = worker.recipe
    return [
        Step(recipe.rows_share, partial(start_rows, worker, frequent)),
        *(Step(s.share, partial(_pretrain, worker, frequent, s)) for s in recipe.pretraining.stages),
        Step(recipe.description.share, partial(_train_encoder, worker, frequent, "description")),
        Step(recipe.hyperlink.share, partial(_train_encoder, worker, frequent, "hyperlink")),
    ]


def _pretrain(worker: Worker, frequent: FrequentEntities, stage: EDStage) -> None:
    model = worker.model
    recipe = worker.recipe
    assert isinstance(model, PaperModel)
    objective = EDObjective(model, stage, recipe, worker.folder.table("windows"), frequent[: len(model.rows)])
    optimise(worker, objective, "ED model")
    if worker.position.step:
        model.mark_trained()
    if stage is recipe.pretraining.stages[-1]:  # The namesakes get estimated rows, like any other.
        model.rows = model.rows[: recipe.rows]
        model.row_keys = model.row_keys[: recipe.rows]


def _train_encoder(worker: Worker, frequent: FrequentEntities, name: str) -> None:
    """An encoder starts as a copy of the trained ED model, unless it is the function that made B′."""
    model = worker.model
    assert isinstance(model, PaperModel)
    encoder = getattr(model, name)
    is_warm = worker.recipe.method.warm_rows
    if worker.position.step == 0 and not (name == "description" and is_warm):
        encoder.transformer.load_state_dict(copy.deepcopy(model.ed.transformer.state_dict()), assign=True)
        if not is_warm:
            # Learned rows are far shorter than the transformer's outputs. A head that did not start at
            # their mean would first teach the transformer to say the same of every entity.
            head = {"weight": torch.zeros_like(encoder.head.weight), "bias": model.rows.mean(dim=0)}
            encoder.head.load_state_dict(head, assign=True)
    objective = EncoderObjective(model, name, worker.recipe, frequent[: len(model.rows)])
    optimise(worker, objective, f"{name} encoder")
