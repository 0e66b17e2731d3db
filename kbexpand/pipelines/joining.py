"""What every ingest shares: its tasks, and joining its entities with their evidence on Ray Data.

Only the process that runs the command writes a corpus's draft. Tasks are sent what they read and send back
what they make, so they may run on any node, even where S3 is the only storage that the nodes share.
"""

import math
import shutil
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kbexpand.files.s3 import AnyPath, S3Path
from kbexpand.pipelines.cluster import Connection
from kbexpand.pipelines.tasks import attempt, result_of
from kbexpand.records.errors import warn_of_each
from kbexpand.sources.corpus import CORPUS, entity_table, parts, write_part
from kbexpand.sources.grouping import NOTES, Joined, join, link_notes
from kbexpand.sources.staging import uncollected

ENTITIES_PER_PART = 10_000
_FEW_TASKS = 3
"""So many, of some seconds each, are done sooner than Ray starts."""
_FEW_PARTS = 16
"""And so many parts are joined sooner."""

Work = TypeVar("Work")
Result = TypeVar("Result")
Read = Callable[[pa.Table], pa.Table]
Join = Callable[[list[dict[str, Any]]], Joined]


class Tasks(Connection):
    """Where the tasks of an ingest run."""

    def __init__(self, out: AnyPath, workers: int | None) -> None:
        super().__init__(workers)
        self._out = out

    def map(
        self, function: Callable[[Work], Result], work: Iterable[Work], opens_draft: bool = False
    ) -> Iterator[Result]:
        """Yield the results in order. Work is taken only as results are, which Ray Data would not do.

        A function that `opens_draft`, for an index too large to send, stays here if the corpus is in S3.
        """
        pieces = iter(work)
        first = list(islice(pieces, _FEW_TASKS + 1))
        if not first or not self.use(small=len(first) <= _FEW_TASKS):
            yield from map(function, chain(first, pieces))
            return
        import ray

        task = ray.remote(attempt)
        if opens_draft and isinstance(self._out, S3Path):
            task = task.options(label_selector={"ray.io/node-id": ray.get_runtime_context().get_node_id()})
        running: deque[ray.ObjectRef] = deque()
        for piece in chain(first, pieces):
            if len(running) >= (self.workers or 2 * ray.cluster_resources().get("CPU", 1)):
                yield result_of(ray.get(running.popleft()))
            running.append(task.remote(function, piece))
        yield from (result_of(ray.get(result)) for result in running)


def finish_corpus(
    tasks: Tasks, draft: Path, summary: dict[str, Any], expected_entities: int, **facts: str
) -> dict[str, Any]:
    """Turn the draft's notes and documents into its entities, and write its manifest, with these `facts`."""
    files = parts(draft / "notes") + parts(draft / "documents")
    join_notes = partial(join, source=summary["name"] if summary["documents"] else None)
    summary = {**summary, **join_in_buckets(tasks, draft, files, expected_entities, _as_notes, join_notes)}
    shutil.rmtree(draft / "notes", ignore_errors=True)
    CORPUS.write(draft, **summary, **facts)
    return summary


def _as_notes(table: pa.Table) -> pa.Table:
    is_documents = "mentions" in table.column_names
    return pa.Table.from_pylist(link_notes(table.to_pylist()), NOTES) if is_documents else table


def join_in_buckets(
    tasks: Tasks, draft: Path, files: list[Path], expected: int, read: Read, join: Join
) -> Counter[str]:
    """Group the files' rows by the `hash` that `read` gives them, and write each bucket's entities."""
    totals = Counter(entities=0, links=0, unknown_links=0)
    if not files:
        return totals
    buckets = max(1, math.ceil(expected / ENTITIES_PER_PART))
    contents = (pa.table({"content": [path.read_bytes()]}) for path in files)
    read_part = partial(_read_part, read, buckets)
    join_bucket = partial(_join_bucket, join)
    if tasks.use(small=len(files) <= _FEW_PARTS):
        results = _on_ray_data(contents, read_part, join_bucket, buckets, tasks.workers)
    else:
        notes = pa.concat_tables(map(read_part, contents))
        results = (join_bucket(notes.filter(pc.field("bucket") == n)) for n in notes["bucket"].unique())
    repeats = []
    for bucket, entities, joined in results:
        if entities:
            write_part(draft / "entities", bucket, entities)
        repeats += joined.repeats
        totals.update(entities=len(entities), links=joined.links, unknown_links=joined.unknown_links)
    warn_of_each(repeats, "%d more records are repeated.")
    return totals


def _on_ray_data(
    contents: Iterable[pa.Table],
    read: Read,
    join: Callable[[pa.Table], Result],
    buckets: int,
    cpus: int | None,
) -> Iterator[Result]:
    import ray.data

    dataset = ray.data.from_arrow_refs([ray.put(content) for content in contents])
    dataset.context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(cpu=cpus)
    notes = dataset.map_batches(lambda content: read(content), batch_size=None, batch_format="pyarrow")
    results = notes.groupby("bucket", num_partitions=buckets).map_groups(
        lambda bucket: pa.Table.from_pylist([attempt(join, bucket)]), batch_format="pyarrow"
    )
    return map(result_of, results.iter_rows())


@uncollected()
def _read_part(read: Read, buckets: int, contents: pa.Table) -> pa.Table:
    tables = (pq.ParquetFile(pa.BufferReader(content.as_buffer())).read() for content in contents["content"])
    notes = pa.concat_tables(map(read, tables))
    return notes.append_column("bucket", pa.array(notes["hash"].to_numpy() % buckets))


@uncollected()
def _join_bucket(join: Join, notes: pa.Table) -> tuple[int, pa.Table, Joined]:
    """The entities travel as a table, which is far quicker to send."""
    joined = join(notes.to_pylist())
    entities = entity_table(joined.entities)
    joined.entities = []
    return notes["bucket"][0].as_py(), entities, joined
