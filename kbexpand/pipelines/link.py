"""Linking on Ray Data, with a pool of the `Linker` that users put in their own pipelines."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa
import ray.data

from kbexpand.files.s3 import AnyPath
from kbexpand.integrations.batch_linker import Linker
from kbexpand.pipelines.cluster import connected, is_cluster
from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.ingest import ingest_entities
from kbexpand.pipelines.sharing import share_out
from kbexpand.records.core import Document, Entity
from kbexpand.records.linked import load_linked
from kbexpand.records.options import LinkOptions
from kbexpand.store.store import Store


def link_on_ray(
    kb: AnyPath,
    batches: Iterable[list[Document]],
    options: LinkOptions,
    workers: int | None = None,
    gpus: float | None = None,
) -> Iterator[tuple[list[Document], int]]:
    """Yield each linked batch with its version. They wait in Ray's object store, which spills to disk."""
    store = Store(kb)
    version = store.last.version
    with connected(workers or 0):
        blocks = []
        sizes = []
        for batch in batches:
            records = [document.model_dump_json(exclude_unset=True) for document in batch]
            if batch:
                blocks.append(ray.put(pa.table({"record": records})))
            sizes.append(len(batch))
        rows: Iterator[dict] = iter(())
        if blocks:
            share = share_out(workers, len(blocks), gpus)
            linked = ray.data.from_arrow_refs(blocks).map_batches(
                Linker,
                fn_constructor_args=(str(store.path), "record"),
                fn_constructor_kwargs={"records": True, **options.model_dump(exclude_defaults=True)},
                batch_size=None,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(size=share.workers),
                **share.options(),
            )
            rows = iter(linked.iter_rows())
        for size in sizes:
            done = list(islice(rows, size))
            version = done[-1]["kb_version"] if done else version
            yield [load_linked(row["links"], options.top_k > 0) for row in done], version


@contextmanager
def catalogue_on_ray(
    entities: Iterable[Entity], beside: Path, model: str | None, workers: int | None, gpus: float | None
) -> Iterator[Path]:
    """Give the path of a knowledge base of these entities, which goes with the block. Ray runs meanwhile.

    A cluster's workers do not see this machine's scratch folder, so there it is made beside the given file.
    """
    parent = beside.resolve().parent if is_cluster() else None
    with tempfile.TemporaryDirectory(prefix=".kbexpand-", dir=parent) as scratch, connected(workers or 0):
        corpus = Path(scratch, "catalogue")
        kb = Path(scratch, "kb")
        ingest_entities(entities, corpus, workers)
        expand(corpus, kb, model, workers=workers, gpus=gpus)
        yield kb
