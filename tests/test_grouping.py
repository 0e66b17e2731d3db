import errno
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import document

from kbexpand import Document, Entity
from kbexpand.kb.engine import Engine
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.records.abandoning import Abandoned, stop_if_abandoned, unless
from kbexpand.records.errors import Unavailable
from kbexpand.records.options import LinkOptions
from kbexpand.service.grouping import GroupedLinks, GroupedRegistrations
from kbexpand.service.handlers import Handlers
from kbexpand.service.settings import Settings
from rig.processes import wait_until


def behind_a_slow_commit(register, requests, most=100):
    """The outcome of each request, where all arrive in order while an earlier one is being committed."""
    entered, release = threading.Event(), threading.Event()

    def held(requests):
        if entered.is_set():
            return register(requests)
        entered.set()
        release.wait()
        return [(0, {})]

    requests = [[Entity(id=id_, name=name) for id_, name in request] for request in requests]
    return queued(GroupedRegistrations(held, most), [], requests, entered, release)


def queued(grouped, first, requests, entered, release):
    outcomes, call = [], getattr(grouped, "link", grouped)
    with ThreadPoolExecutor(len(requests) + 1) as pool:
        pool.submit(call, first)
        entered.wait()
        for request in requests:
            outcomes.append(pool.submit(call, request))
            while sum(outcome.done() for outcome in outcomes) + len(grouped._waiting) < len(outcomes):
                release.wait(0.001)
        release.set()
    return outcomes


def test_links_with_equal_options_share_a_batch_and_a_long_one_does_not_wait(empty_kb):
    empty_kb.register([{"id": "a", "name": "Name1", "attributes": {"n": 1}}, {"id": "b", "name": "Name2"}])
    entered, release, batches = threading.Event(), threading.Event(), []

    def link(documents, options):
        batches.append(len(documents))
        entered.set()
        if not documents:
            release.wait()
        return empty_kb._engine.link_newest(documents, options)

    def request(texts, **options):
        return [Document(**document(text, text)) for text in texts], LinkOptions(**options)

    requests = [request(["Name1"]), request(["Name2", "Name1"]), request(["Name1"] * 70)]
    requests += [request(["Name1"], where={"n": 1}), request(["Name1"], where={"n": True})]
    outcomes = queued(GroupedLinks(link), request([]), requests, entered, release)
    found = [[d.mentions[0].link and d.mentions[0].link.id for d in o.result()[0]] for o in outcomes]
    assert found == [["a"], ["b", "a"], ["a"] * 70, ["a"], [None]]
    assert batches == [0, 70, 3, 1, 1]


def test_a_link_stops_at_its_next_batch_once_its_caller_has_left(empty_kb, tmp_path, monkeypatch):
    handlers, batches = Handlers(Settings(kb=str(tmp_path / "kb"))), []
    monkeypatch.setattr(Engine, "link", lambda _, snapshot, batch, options: batches.append(batch) or batch)
    body = json.dumps({"documents": [{"text": "a"}] * 1000}).encode()
    with unless(lambda: len(batches) == 2):
        assert (handlers.handle("link", body).status, len(batches)) == (408, 2)
    assert (handlers.handle("link", body).status, len(batches)) == (200, 6)


def test_a_group_goes_on_while_one_of_its_callers_waits():
    entered, release, linked = threading.Event(), threading.Event(), []

    def link(documents, options):
        entered.set()
        release.wait()
        stop_if_abandoned()
        linked.extend(document.text for document in documents)
        return documents, {}

    class Links(GroupedLinks):
        def link(self, text):
            with unless(lambda: text.startswith("left")):
                return super().link(([Document(text=text)], LinkOptions(top_k=len(text))))

    outcomes = queued(Links(link), "first", ["left 1", "stayed", "left alone"], entered, release)
    assert (linked, type(outcomes[2].exception())) == (["first", "left 1", "stayed"], Abandoned)


def test_writes_behind_a_storage_that_hangs_fail_with_the_first():
    entered, release, tries = threading.Event(), threading.Event(), []

    def register(entities):
        tries.append(entities)
        entered.set()
        release.wait()
        raise Unavailable(errno.ETIMEDOUT, "It does not answer.")

    (outcome,) = queued(GroupedRegistrations(register, 9), [], [[Entity(id="a", name="A")]], entered, release)
    assert (type(outcome.exception()), len(tries)) == (Unavailable, 1)


def test_waiting_requests_are_encoded_together_and_each_is_undone_alone(empty_kb, monkeypatch):
    empty_kb.register([{"id": "old", "name": "name1"}])
    before = empty_kb.info()["version"]
    batches, encode = [], RowEncoder.encode_texts
    monkeypatch.setattr(
        RowEncoder, "encode_texts", lambda self, texts: batches.append(texts) or encode(self, texts)
    )
    requests = [[("a", "name1")], [("b", "name2"), ("c", "name3")]]
    first, second = (
        outcome.result() for outcome in behind_a_slow_commit(empty_kb._engine.register_each, requests)
    )
    assert (first[0], list(first[1])) == (before + 1, ["a"])
    assert second == (before + 2, {})
    assert {len(batch) for batch in batches if batch} == {3}
    empty_kb.rollback(first[0])
    assert [id_ for id_ in "abc" if empty_kb.get(id_)] == ["b", "c"]


def test_a_group_ends_at_a_repeated_id_and_at_its_limit(empty_kb):
    groups = []

    def register(requests):
        groups.append([entity.name for request in requests for entity in request])
        return empty_kb._engine.register_each(requests)

    requests = [[("a", "first")], [("a", "second")], [("b", "b")], [(id_, id_) for id_ in "cde"]]
    behind_a_slow_commit(register, requests, most=2)
    assert groups == [["first"], ["second", "b"], ["c", "d", "e"]]
    assert empty_kb.get("a").name == "second"


def test_a_failed_commit_fails_the_rest_of_its_group_and_no_other_request(empty_kb):
    def register(requests):
        yield from empty_kb._engine.register_each(requests[:1])
        if requests[1:]:
            raise OSError("No space left on device")

    requests = [[("a", "a")], [("b", "b")], [("c", "c")], [("a", "again")]]
    first, *failed, later = behind_a_slow_commit(register, requests)
    for outcome in failed:
        with pytest.raises(OSError, match="No space"):
            outcome.result()
    assert later.result()[0] == first.result()[0] + 1 == empty_kb.info()["version"]
    assert (empty_kb.get("a").name, empty_kb.get("b")) == ("again", None)


def test_two_light_reads_run_side_by_side():
    both = threading.Barrier(2)
    links = GroupedLinks(lambda documents, options: (documents, both.wait(timeout=60)), light=True)
    requests = [([Document(text="Ask Ada.")], LinkOptions(top_k=n)) for n in (1, 2)]
    with ThreadPoolExecutor(2) as callers:
        assert {arrival for _, arrival in callers.map(links.link, requests)} == {0, 1}


def test_light_reads_that_come_during_a_shared_batch_share_the_next():
    entered, release, batches = threading.Semaphore(0), threading.Semaphore(0), []

    def link(documents, options):
        batches.append(len(documents))
        entered.release()
        release.acquire(timeout=60)
        return documents, {}

    links = GroupedLinks(link, light=True)
    with ThreadPoolExecutor(7) as callers:

        def send(count):
            for _ in range(count):
                callers.submit(links.link, ([Document(text="Ask Ada.")], LinkOptions()))

        for _ in range(2):
            send(1)
            entered.acquire()
        send(2)
        wait_until(lambda: len(links._waiting) == 2)
        release.release()
        entered.acquire()
        release.release()  # One thread is now free, and the other holds the batch of two.
        send(3)
        wait_until(lambda: len(links._waiting) == 3 or len(batches) > 3)
        release.release(5)
    assert batches == [1, 1, 2, 3]


def test_a_light_read_leaves_faiss_and_numpy_one_core():
    script = (
        "import faiss, threadpoolctl; from kbexpand.service.threads import thread_pool;"
        "pools = thread_pool(1, light=True).submit(threadpoolctl.threadpool_info).result();"
        "print({pool['num_threads'] for pool in pools})"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "{1}\n"


def test_a_small_group_uses_one_core_and_the_others_all():
    script = (
        "import torch; from kbexpand import Document; from kbexpand.records.options import LinkOptions;"
        "from kbexpand.service.grouping import GroupedLinks; torch.set_num_threads(2);"
        "links = GroupedLinks(lambda documents, options: (documents, torch.get_num_threads()));"
        "texts = ['We asked Ada. ' * count for count in (9, 500, 9, 9000)];"
        "print([links.link(([Document(text=text)], LinkOptions()))[1] for text in texts])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1, 2, 1, 2]\n"
