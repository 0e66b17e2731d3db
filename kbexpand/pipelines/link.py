"""Linking on Ray Data, with a pool of the `Linker` that users put in their own pipelines."""

from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa
import ray.data

from kbexpand.files.s3 import AnyPath
from kbexpand.integrations.batch_linker import Linker
from kbexpand.pipelines.cluster import connected
from kbexpand.pipelines.sharing import share_out
from kbexpand.records.core import Document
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
    """Each batch in its turn, with its version. They wait in Ray's object store, which spills to disk."""
    version = (store := Store(kb)).last.version
    with connected(workers or 0):
        blocks, sizes = [], []
        for batch in batches:
            records = [document.model_dump_json(exclude_unset=True) for document in batch]
            blocks += [ray.put(pa.table({"record": records}))] if batch else []
            sizes.append(len(batch))
        rows: Iterator[dict] = iter(())
        if blocks:
            share = share_out(workers, len(blocks), gpus)
            linked = ray.data.from_arrow_refs(blocks).map_batches(
                Linker,
                fn_constructor_args=(str(store.path), "record"),
                fn_constructor_kwargs={"records": True, **dict(options)},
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
