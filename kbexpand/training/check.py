"""The last stage of `train`, which compares the trained model with the default on withheld pages."""

from collections.abc import Iterator, Sequence
from functools import cache

from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.model.kinds import as_default
from kbexpand.model.model import Model
from kbexpand.model.storage import load_model
from kbexpand.records.core import Document, Entity, Mention
from kbexpand.sources.corpus import Page
from kbexpand.store.rows import Row
from kbexpand.store.shard import Shard
from kbexpand.store.view import View
from kbexpand.training.scorer_examples import ExampleMaker
from kbexpand.training.withheld import Quality
from kbexpand.training.worker import Worker

_PAGE_CHARACTERS = 3000


def keep_unless_worse(worker: Worker, maker: ExampleMaker) -> None:
    """Leave the worker with the most of the trained model that links no worse than the default."""
    if worker.rank > 0:
        return
    documents = [_opening(page) for page in worker.folder.table("checked").to_pylist()]
    entities = maker.rivals_and_answers(documents)
    trained = worker.model.use_best_device()
    default = as_default(load_model(worker.folder.base)).use_best_device()
    view_of = cache(lambda model: _knowledge_base(model, entities))
    before = Quality.of(default, view_of(default), documents)
    worker.note(stage="check", model="default", **before._asdict())
    for dropped, model in _with_ever_fewer_parts(trained, default):
        after = Quality.of(model, view_of(trained), documents)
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


def _knowledge_base(model: Model, entities: Sequence[Entity]) -> View:
    vectors = RowEncoder(model).encode(entities)
    rows = [Row(entity.id, "", entity, encoded) for entity, encoded in zip(entities, vectors, strict=True)]
    return View.of([Shard.build(rows, model.config.shape.width)])
