"""A pool of Ray Data actors that each hold a model, and commit their own chunks."""

import gc
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import faiss
import torch

from kbexpand.files.progress import counting
from kbexpand.files.s3 import AnyPath
from kbexpand.pipelines.cluster import Connection, is_cluster
from kbexpand.pipelines.tasks import Row, as_rows, carry_out, result_of
from kbexpand.store.store import Store
from kbexpand.store.upkeep import clean_up, merge_fragments, merge_shards

if TYPE_CHECKING:
    from kbexpand.pipelines.sharing import Share

log = logging.getLogger(__name__)

Work = TypeVar("Work", bound=Sized)
Result = TypeVar("Result")

SMALLEST_CHUNK = 512
_FEW_ENTITIES = 10_000
"""One process, with a thread for each core, encodes so many sooner than Ray and its workers would."""
_CHUNKS_PER_WORKER = 4
_FAILURES_IN_A_ROW = 3
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
"""Otherwise glibc hands each batch's tensors back to the system, and page faults cost a tenth of the time."""


def in_pool(
    connection: Connection,
    worker: Callable[[Work], Result],
    cut: Callable[[int], Iterable[Work]],
    entities: int,
) -> Iterator[Result]:
    """Yield the worker's result for each chunk. `cut` gives chunks of a size, each safe to repeat."""
    if entities and connection.use(small=entities <= _FEW_ENTITIES):
        done = _until_done(connection, worker, cut, entities)
        seconds_between_lines = 0
    else:
        done = ((chunk, worker(chunk)) for chunk in cut(_chunk_size(entities, workers=1)))
        seconds_between_lines = 10
    with counting("entities", entities, seconds_between_lines) as advance:
        for chunk, result in done:
            advance(len(chunk))
            yield result


def _chunk_size(entities: int, workers: int) -> int:
    return max(SMALLEST_CHUNK, math.ceil(entities / workers / _CHUNKS_PER_WORKER))


def _until_done(
    connection: Connection,
    worker: Callable[[Work], Result],
    cut: Callable[[int], Iterable[Work]],
    entities: int,
) -> Iterator[tuple[Work, Result]]:
    from ray.exceptions import RayError

    from kbexpand.pipelines.sharing import share_out

    share = share_out(connection.workers, math.ceil(entities / SMALLEST_CHUNK), connection.gpus)
    left = list(cut(_chunk_size(entities, share.workers)))
    failures = 0
    while left:
        try:
            for result in _map(worker, list(left), share):
                failures = 0
                yield left.pop(0), result
        except RayError as error:
            # A cluster may lose a node. On one machine an actor dies of lack of memory, and would again.
            failures += 1
            if not is_cluster() or failures > _FAILURES_IN_A_ROW:
                raise
            log.warning(
                "A worker was lost (%s). Going on with the nodes that are left.", type(error).__name__
            )
            time.sleep(2)  # For Ray to count the pool's resources as free.
            share = share_out(None, share.workers, connection.gpus)


def _map(worker: Callable[[Any], Any], work: list[Any], share: "Share") -> Iterator[Any]:
    import ray.data

    # Actors get names of things and return counts. No task reads or writes, so they can take every CPU.
    items = as_rows(work)
    reports = ray.data.from_items(items, override_num_blocks=len(items)).map(
        _Actor,
        fn_constructor_args=(worker, share.cpus),
        compute=ray.data.ActorPoolStrategy(size=share.workers, max_tasks_in_flight_per_actor=1),
        **share.options(**_KEEP_MEMORY),
        max_restarts=0,  # Ray would wait for a lost node's replacement, with its chunk in hand.
    )
    yield from map(result_of, reports.iter_rows())


class _Actor:
    def __init__(self, worker: Callable[[Any], Any], threads: int) -> None:
        torch.set_num_threads(threads)
        gc.freeze()  # A chunk's many records would have the collector walk all of torch again and again.
        self._worker = worker

    def __call__(self, row: Row) -> Row:
        return carry_out(row, self._worker)


def finish(connection: Connection, store: Store) -> None:
    """Merge the shards of a job's chunks, and clean up."""
    merge_shards(store, partial(_merge_groups, connection, store))
    clean_up(store)


def _merge_groups(connection: Connection, store: Store, groups: list[list[int]]) -> None:
    log.info("Merging the indexes")
    if len(groups) == 1 and not is_cluster():  # A task would only add the start of a process.
        merge_fragments(store, groups[0])
        return
    import ray.data

    from kbexpand.pipelines.sharing import share_out

    connection.use()
    share = share_out(None, len(groups), connection.gpus)
    tasks = ray.data.from_items([{"fragments": group} for group in groups], override_num_blocks=len(groups))
    tasks.map(_merge, fn_kwargs={"kb": store.path, "threads": share.cpus}, **share.options()).materialize()


def _merge(group: dict[str, Any], kb: AnyPath, threads: int) -> dict[str, Any]:
    faiss.omp_set_num_threads(threads)
    merge_fragments(Store(kb), list(map(int, group["fragments"])))
    return group
