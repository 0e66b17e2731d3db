"""Fit the model that weighs labels, and put it into the package.

    python -m recipes.labels DATA COLLECTION

COLLECTION is the scorer's. Its folder labels/ keeps the linked sets: delete that after a change to linking.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
import yaml

from kbexpand.linking.threads import single_threaded_blas
from kbexpand.model.device import NO_GPU
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.model.labels import MEMBERS, LabelModel
from kbexpand.training.recipe import load_recipe
from kbexpand.training.worker import lone_worker
from recipes.labels import episodes
from recipes.labels.objective import Episodes, LabelObjective, Settings
from recipes.labels.samples import KINDS, Samples
from recipes.prepare import ONLY_SCORED

_SETTINGS = Path(__file__).parent.with_suffix(".yaml")


@single_threaded_blas()
def simulate(samples: Samples, settings: Settings) -> dict[int, Episodes]:
    """Return each member's episodes. Every other ambiguous name is kept back for the benchmark."""
    random = np.random.default_rng(0)
    turns = range(settings.episodes)
    namesakes = [
        episodes.of_namesakes(group[kind], settings.stay_weights[kind], random)
        for group in samples.of_namesakes()[::2]
        for kind in KINDS * 3
    ]
    general = samples.of_raw_text("wiki")
    general_spans = [episodes.of_raw_text(general, random) for _ in range(2 * settings.episodes)]
    given = {member: Episodes([], namesakes, list(general_spans)) for member in range(MEMBERS)}
    for name, facts in samples.cache.catalogues.items():
        if facts["family"] in ONLY_SCORED:
            continue
        mentions = samples.of_catalogue(name)
        of_links = [episodes.of_catalogue(mentions, random) for _ in turns]
        raw = samples.of_raw_text(name) if facts["form"] == "text, exhaustive" else None
        of_spans = [episodes.of_raw_text(raw, random) for _ in turns] if raw else []
        for member in set(given) - {samples.fold_of(name)}:
            given[member].catalogues.extend(of_links)
            given[member].spans.extend(of_spans)
    return given


def fit(given: dict[int, Episodes], settings: Settings) -> LabelModel:
    """Return the fitted model."""
    linker = untrained_model(ENGLISH_BASE)
    recipe = load_recipe("warm")
    torch.manual_seed(recipe.seed)
    model = LabelModel()
    with lone_worker(linker, recipe) as worker:
        from kbexpand.training.loop import optimise  # Imports DeepSpeed, which picks its device then.

        objective = LabelObjective(model, recipe, settings, given, float(linker.scorer.threshold))
        optimise(worker, objective, "labels")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("collection", type=Path)
    options = parser.parse_args()
    settings = Settings.model_validate(yaml.safe_load(_SETTINGS.read_bytes()))
    os.environ.update(NO_GPU)  # The episodes are arrays in memory.
    fit(simulate(Samples(options.data, options.collection), settings), settings).ship()


if __name__ == "__main__":
    main()
