"""Clients that keep a ledger of their writes outside the service, and its comparison with the table."""

import itertools
import random
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx

from kbexpand import Entity
from kbexpand.sources.corpus import CORPUS, entity_table, write_part
from kbexpand.store.rows import ONLINE, Row
from kbexpand.store.store import Store

ENTITIES = 2048
CHUNK = 512
"""Of a job's corpus, and of each of its commits."""
_GROUPS = 300
"""A batch is a group's three ids, of which two are in the corpus too."""


def write_corpus(folder: Path, edition: int) -> Path:
    entities = (
        Entity(id=f"e{n}", name=f"Item {n}", description=f"Edition {edition}") for n in range(ENTITIES)
    )
    with CORPUS.writing(folder) as draft:
        write_part(draft / "entities", 0, entity_table(entities))
        CORPUS.write(draft, name="job", documents=0, entities=ENTITIES)
    return folder


def _ids(group: int) -> list[str]:
    return [f"e{3 * group}", f"e{ENTITIES - 1 - 3 * group}", f"own{group}"]


def linked(client: httpx.Client, name: str, rest: str = "") -> tuple[str | None, dict]:
    """The id that a name links to, and the whole answer."""
    document = {"text": f"{name} is here.{rest}", "mentions": [{"start": 0, "end": len(name)}]}
    answer = client.post("/link", json={"documents": [document]}).raise_for_status().json()
    return (answer["documents"][0]["mentions"][0]["link"] or {}).get("id"), answer


class Ledger:
    """A write without an answer is never repeated, so that half of one would stay to be seen."""

    def __init__(self, kb: Path, seed: int) -> None:
        self._kb = kb
        self._seed = seed
        self._serials = itertools.count(1)
        self._sent: defaultdict[int, set[int]] = defaultdict(set)
        self._acknowledged: dict[int, int] = {}
        self._deleted: list[str] = []
        self.counts = Counter[str]()
        self.sending = threading.Event()

    @contextmanager
    def writing(
        self, clients: Sequence[httpx.Client], threads: int = 2, pause: float = 0.2
    ) -> Iterator[None]:
        """Each thread has its own groups, and takes the clients in turn."""
        done = threading.Event()

        def work(thread: int) -> None:
            draw = random.Random(self._seed + thread)
            turns = itertools.cycle(clients)
            while not done.wait(draw.uniform(0, 2 * pause)):
                try:
                    self._write(next(turns), clients[-1], draw.randrange(thread, _GROUPS, threads))
                except httpx.TransportError:
                    self.counts["no connection"] += 1
                except httpx.HTTPStatusError as error:
                    self.counts[f"status {error.response.status_code}"] += 1

        with ThreadPoolExecutor(threads) as pool:
            workers = [pool.submit(work, thread) for thread in range(threads)]
            try:
                yield
            finally:
                done.set()
            for worker in workers:
                worker.result()

    def _write(self, writer: httpx.Client, reader: httpx.Client, group: int) -> None:
        serial = next(self._serials)
        self._sent[group].add(serial)
        batch = [
            {"id": id_, "name": f"N{serial}{id_}", "attributes": {"serial": serial}} for id_ in _ids(group)
        ]
        self.sending.set()
        writer.post("/entities", json={"entities": batch}).raise_for_status()
        self._acknowledged[group] = serial
        self.counts["acknowledged"] += 1
        if serial % 10 == 0:
            writer.put(f"/entities/gone{serial}", json={"name": "Gone"}).raise_for_status()
            writer.delete(f"/entities/gone{serial}").raise_for_status()
            self._deleted.append(f"gone{serial}")
            self.counts["acknowledged"] += 2
        if serial % 4 == 0:
            assert linked(reader, batch[0]["name"])[0] == batch[0]["id"], (
                "a link missed an acknowledged write"
            )

    def compare(self) -> dict[str, Row]:
        """Open the knowledge base afresh, and check its table. Writes may go on meanwhile."""
        acknowledged = dict(self._acknowledged)
        deleted = list(self._deleted)
        rows = list(Store(self._kb).last.scan())
        held = {row.id: row for row in rows}
        assert len(held) == len(rows), "an id has two rows"
        for group in range(_GROUPS):
            of_group = (held.get(id_) for id_ in _ids(group))
            serials = {r.entity.attributes["serial"] if r and r.source == ONLINE else 0 for r in of_group}
            assert len(serials) == 1, f"half a batch: {serials} in group {group}"
            assert serials <= {0, *self._sent[group]}, f"group {group} holds what was never sent"
            assert serials.pop() >= acknowledged.get(group, 0), f"a write of group {group} was lost"
        assert not [id_ for id_ in deleted if held[id_].entity], "a deletion was lost"
        return held


def editions(held: dict[str, Row]) -> list[set[str | None]]:
    """For each chunk of the corpus, the editions of those of its rows that were not written online."""
    chunks = ([held.get(f"e{n}") for n in range(start, start + CHUNK)] for start in range(0, ENTITIES, CHUNK))
    return [{r and r.entity.description for r in rows if not r or r.source != ONLINE} for rows in chunks]
