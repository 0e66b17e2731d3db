"""The last stage of `train`, which compares the trained model with the default on withheld pages."""

from collections.abc import Iterator

from kbexpand.model.base import Model
from kbexpand.model.kinds import as_default
from kbexpand.model.storage import load_model
from kbexpand.records.core import Document, Mention
from kbexpand.sources.corpus import Page
from kbexpand.training.scorer.pages import PageTasks
from kbexpand.training.scorer.tasks import TaskLinker
from kbexpand.training.withheld import Quality
from kbexpand.training.worker import Worker

_PAGE_CHARACTERS = 3000


def keep_unless_worse(worker: Worker, tasks: PageTasks) -> None:
    """Leave the worker with the most of the trained model that links no worse than the default."""
    if worker.rank > 0:
        return
    documents = [_opening(page) for page in worker.folder.table("checked").to_pylist()]
    task = tasks.as_they_are(documents)
    trained = worker.model.use_best_device()
    default = as_default(load_model(worker.folder.base)).use_best_device()
    before = Quality.of(default, TaskLinker(default).view(task), documents)
    view = TaskLinker(trained).view(task)
    worker.note(stage="check", model="default", **before._asdict())
    for dropped, model in _with_ever_fewer_parts(trained, default):
        after = Quality.of(model, view, documents)
        worker.note(stage="check", model="trained", dropped=dropped, **after._asdict())
        if after.is_no_worse_than(before):
            worker.model = model
            return
    worker.note(stage="check", model="default", dropped="weights throughout")
    worker.model = default


def _with_ever_fewer_parts(trained: Model, default: Model) -> Iterator[tuple[str, Model]]:
    """Yield the trained model, and then copies with parts of the default, each after those parts' names."""
    model = trained.copy()
    dropped = []
    yield "", model
    if model.own_spans is not None:
        model.keep_spans(None)
        dropped.append("span model")
        yield " and ".join(dropped), model
    if not model.scorer.is_default():
        model.scorer = default.scorer
        dropped.append("scorer")
        yield " and ".join(dropped), model


def _opening(page: Page) -> Document:
    mentions = [Mention(**link) for link in page["mentions"] if link["end"] <= _PAGE_CHARACTERS]
    return Document(text=page["text"][:_PAGE_CHARACTERS], mentions=mentions)
