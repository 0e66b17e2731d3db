"""What rows in a faster precision cost in accuracy, on the news sets with their candidates."""

import numpy as np
import torch

from kbexpand import Document, KnowledgeBase
from kbexpand.model.precision import has_bfloat16
from kbexpand.store.rows import combine, unit
from kbexpand.store.store import Store
from speed.workshop import NEWS, Ratios, Workshop


def faster_precisions() -> dict[str, str]:
    """Each with its value of KBEXPAND_PRECISION."""
    return {"bfloat16": "", "int8": "int8"} if has_bfloat16(torch.device("cpu")) else {"int8": ""}


def accuracy(kb: KnowledgeBase, documents: list[Document]) -> float:
    mentions = [m for document in kb.link(documents) for m in document.mentions or () if m.entity]
    return 100 * sum(bool(m.link and m.link.id == m.entity) for m in mentions) / len(mentions)


def measure(workshop: Workshop) -> Ratios:
    documents, exact = workshop.documents(*NEWS), workshop.news_kb("float32")
    ids = Store(exact).snapshot().entities("id")["id"].to_pylist()
    reference = accuracy(KnowledgeBase(exact), documents)
    for name, setting in faster_precisions().items():
        path = workshop.news_kb(setting)
        yield f"accuracy in {name}, and in float32", accuracy(KnowledgeBase(path), documents), reference
        views = [Store(kb).snapshot() for kb in (exact, path)]
        first, second = (unit(combine(view.vectors(map(view.locate(ids).get, ids)))) for view in views)
        cosines = np.sum(first * second, axis=1)
        yield f"cosine of {name} rows to float32's: least, and mean", cosines.min(), cosines.mean()
