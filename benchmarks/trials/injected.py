"""Each file operation of a write, a compaction and a merge of shards fails or stops in turn.

The store runs with no model, at sizes that a dozen rows reach. After each fault it is opened afresh and
compared with a dictionary, and the work is repeated.
"""

import errno
import itertools
import json
import random
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import lance
import numpy as np

from kbexpand.records.core import Entity
from kbexpand.records.errors import Damaged
from kbexpand.store import snapshot, store, upkeep
from kbexpand.store.creation import create
from kbexpand.store.rows import Redirect, Row, Vectors
from kbexpand.store.store import Change, Store
from kbexpand.store.table import TABLE
from kbexpand.store.verify import faults
from rig.injector import MODES, fault, preloading

_IDS = [f"e{n}" for n in range(24)]
_WIDTH = 4
KINDS = ("write", "compaction", "merge", "write with a shard")
_ERRORS = (errno.EIO, errno.ENOSPC, errno.EMFILE)
Contents = dict[str, str | None]
"""The name under each id, `deleted` or `merged`. In a change, None removes the id."""


def run(
    folder: Path,
    base: Path | None,
    count: int = 5000,
    seed: int = 0,
    stride: int = 1,
    kinds: Sequence[str] = KINDS,
) -> Iterator[dict]:
    """Faults at every `stride`th operation of each of `kinds`, and then of other writes up to `count`."""
    command = [sys.executable, "-m", __name__, *map(str, (folder, count, seed, stride, *kinds))]
    environment = preloading(folder) | {"PYTHONPATH": ":".join(sys.path), "LANCE_LOG": "error"}
    environment |= dict.fromkeys(("TOKIO_WORKER_THREADS", "LANCE_CPU_THREADS"), "1")  # For a steady order.
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        yield from map(json.loads, process.stdout)
    assert process.returncode == 0, "a fault broke an invariant"


def _write(kb: Store, change: Contents) -> None:
    def row(id_: str, value: str) -> Row:
        if value in ("deleted", "merged"):
            return Row(id_, "online", None, redirect=Redirect(redirect="x") if value == "merged" else None)
        vector = np.random.default_rng(list(value.encode())).random(_WIDTH, np.float32)
        return Row(id_, "job", Entity(id=id_, name=value), Vectors(description=vector))

    rows = [row(id_, value) for id_, value in change.items() if value]
    kb.write(lambda _: Change(rows, [id_ for id_, value in change.items() if not value]))


def _contents(held: snapshot.Snapshot) -> Contents:
    """By the table, which the index of ids must agree with."""
    rows = list(held.scan())
    found = {r.id: r.entity.name if r.entity else "merged" if r.redirect else "deleted" for r in rows}
    assert len(found) == len(rows), "an id has two rows"
    assert not any(row.damaged for row in rows), "a row is damaged"
    assert held.locate(_IDS).keys() == found.keys(), "the index of ids differs from the table"
    return found


def _scenario(kb: Store, kind: str, draw: random.Random) -> tuple[Callable[[Store], None], Contents]:
    """Fill the store so that this kind of work is due. Returns the work, and what it changes."""

    def values(ids: list[str]) -> Contents:
        return {id_: f"Name {draw.randrange(999)}" for id_ in ids}

    if kind == "merge":
        for ids in (_IDS[:12], _IDS[12:]):
            _write(kb, values(ids))
        _write(kb, {draw.choice(_IDS): None})
        return upkeep.merge_shards, {}
    if kind == "compaction":
        for _ in range(2):
            _write(kb, values(draw.sample(_IDS[:8], 3)))
        return upkeep.compact, {}
    if kind == "write with a shard":
        _write(kb, values(_IDS[:4]))
        change = values(_IDS[: draw.randint(4, 6)])
        return lambda kb: _write(kb, change), change
    _write(kb, values(_IDS[: draw.randint(1, 3)]))
    ids = draw.sample(_IDS[:4], draw.randint(1, 3))
    change = {id_: draw.choice([name, name, "deleted", "merged", None]) for id_, name in values(ids).items()}
    return lambda kb: _write(kb, change), change


def _survives(
    reading: snapshot.Snapshot,
    before: Contents,
    work: Callable[[Store], None],
    change: Contents,
    *where: object,
) -> str | None:
    """The operation that met the fault, or None if the work has fewer."""
    path = Path(reading.dataset.uri).parent
    survivor = Store(path)
    survivor.last = reading
    after = {id_: value for id_, value in (before | change).items() if value}
    with fault(path, *where) as met:
        try:
            work(survivor)
            allowed = [after]
        except OSError:
            allowed = [before, after]
    try:
        reopened = Store(path)
        found = _contents(reopened.last)
        assert found in allowed, "a write was lost, or is half stored"
        assert reopened.last.version == lance.dataset(path / TABLE).version, "a reader missed a version"
        assert _contents(reading) == before, "a reader's version changed"
        repeating = reopened if "stops" in where else survivor
        work(repeating)
        assert _contents(repeating.snapshot()) == after, "repeating the work went wrong"
        if (path / "shards").exists():
            assert not list(faults(repeating)), "a saved shard differs from the table"
    except (AssertionError, OSError, Damaged) as error:
        error.add_note(f"The fault was {where} at {met}.")
        raise
    return met[0] if met else None


def _inject(folder: Path, count: int, seed: int, stride: int, kinds: list[str]) -> None:
    snapshot.SAVED_SHARD_ROWS = store.SAVED_SHARD_ROWS = 4
    upkeep.FAN_IN = 2
    upkeep.SETTLED_ROWS = 12
    upkeep.FEWEST_MERGED = 24
    model = folder / "model"
    model.mkdir()
    (model / "model.json").write_text('{"fingerprint": "none"}')
    draw = random.Random(seed)
    total = 0
    template = folder / "template"
    path = folder / "kb"
    further = itertools.takewhile(lambda _: total < count, itertools.repeat("write"))
    for kind in itertools.chain(kinds, further):
        for earlier in (path, template):
            shutil.rmtree(earlier, ignore_errors=True)
        create(path, model, "none", _WIDTH)
        work, change = _scenario(Store(path), kind, draw)
        shutil.copytree(path, template)
        operations: Counter[str] = Counter()
        reading = Store(path).last
        before = _contents(reading)
        for mode in MODES:
            for nth in itertools.count(draw.randint(1, stride), stride):
                shutil.rmtree(path, ignore_errors=True)
                shutil.copytree(template, path)
                met = _survives(reading, before, work, change, nth, mode, draw.choice(_ERRORS))
                if not met:
                    break
                operations[met.split()[0]] += 1
        assert kind != "merge" or Store(path).last.merged, "nothing was merged"
        assert kind != "compaction" or len(Store(path).last.fragments) == 1, "nothing was compacted"
        total += operations.total()
        print(json.dumps({"work": kind, "faults": operations, "so far": total}), flush=True)


if __name__ == "__main__":
    _inject(Path(sys.argv[1]), *map(int, sys.argv[2:5]), sys.argv[5:])
