"""B′ before training."""

import torch
from torch import nn
from torch.nn import functional as F

from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.model.passages import description_text
from kbexpand.training.frequent import FrequentEntities
from kbexpand.training.worker import Worker

_CHUNK = 512
_STEADYING = 20
"""The centre is shrunk as if this many more rows were zero: a few entities have no reliable centre."""


def start_rows(worker: Worker, frequent: FrequentEntities) -> None:
    """Give the model its B′ as it is before any training."""
    model = worker.model
    if worker.recipe.method.warm_rows:
        embeddings = _embed(worker, frequent)
        centre = embeddings.sum(dim=0) / (len(embeddings) + _STEADYING)
        model.rows = F.normalize(embeddings - centre, dim=-1)
        model.description.head.bias = nn.Parameter(-centre)  # Now it is the function that made B′.
        model.hyperlink.head.bias = nn.Parameter(-centre.clone())
    else:
        random = torch.Generator().manual_seed(worker.recipe.seed)
        model.rows = torch.randn(len(frequent), model.config.shape.width, generator=random).mul_(0.02)
    model.row_keys = torch.from_numpy(frequent[: len(model.rows)].column("key"))


def _embed(worker: Worker, frequent: FrequentEntities) -> torch.Tensor:
    """The descriptions' embeddings, of as many entities as the stage has time for."""
    encoder = RowEncoder(worker.model)
    chunks = []
    worker.model.description.to(worker.device)
    for start in range(0, len(frequent), _CHUNK * worker.peers):
        entities = frequent[start : start + _CHUNK * worker.peers]
        texts = [description_text(entity) for entity in entities[worker.rank :: worker.peers]]
        chunk = torch.empty(len(entities), worker.model.config.shape.width)
        for rank, rows in enumerate(worker.gather(encoder.encode_texts(texts))):
            chunk[rank :: worker.peers] = torch.from_numpy(rows)
        chunks.append(chunk)
        worker.note(stage="rows", done=start + len(entities), of=len(frequent))
        if worker.time_used() >= 1:
            break
    worker.model.description.cpu()
    return torch.cat(chunks)
