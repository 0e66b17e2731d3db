"""A training run in this process, with no Ray: the same preparation, stages and DeepSpeed, on one worker."""

from contextlib import AbstractContextManager
from pathlib import Path

from kbexpand.model.kinds import model_to_train
from kbexpand.model.storage import load_model
from kbexpand.pipelines.prepare import prepare
from kbexpand.sources.corpus import Corpus
from kbexpand.training.recipe import Recipe
from kbexpand.training.run_folder import RunDraft, RunFolder
from kbexpand.training.worker import Worker, lone_worker


def prepared(corpus: Path, base: str, recipe: Recipe) -> RunFolder:
    """The folder is made beside the corpus. One of over two parts needs Ray."""
    with RunDraft.of(home := corpus.with_suffix(".run"), {}) as draft:
        prepare(Corpus.open(corpus), model_to_train(base, recipe.method), recipe, draft, None)
    return RunFolder(home)


def one_worker(folder: RunFolder, recipe: Recipe) -> AbstractContextManager[Worker]:
    """The worker of a prepared run."""
    return lone_worker(load_model(folder.base), recipe, folder=folder)
