"""Knowledge bases in a real S3 server. The jobs run on it in test_cluster.py."""

import json
import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import document, linked_ids

from kbexpand import InputError, KnowledgeBase
from kbexpand.files import s3 as s3_paths
from kbexpand.files.s3 import any_path
from kbexpand.records.errors import Damaged, Unavailable
from kbexpand.service import freshness
from kbexpand.service.handlers import Handlers
from kbexpand.service.replies import Conditions
from kbexpand.service.settings import Settings
from kbexpand.sources.corpus import CORPUS
from kbexpand.store import shard_folders, upkeep
from kbexpand.store.rows import ONLINE, Row
from kbexpand.store.store import Change, Store
from kbexpand.store.table import storage_options
from rig.processes import wait_until
from rig.s3 import BUCKET, KEY, SECRET, environment


@pytest.fixture
def address(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("KBEXPAND_CACHE", str(tmp_path / "cache"))
    return f"s3://{BUCKET}/{tmp_path.name}/a kb 東京"


def on_another_node(address, monkeypatch, opened=KnowledgeBase):
    monkeypatch.setenv("KBEXPAND_CACHE", os.environ["KBEXPAND_CACHE"] + "x")
    return opened(address)


def test_the_server_lets_one_of_many_conditional_puts_win(s3):
    def put(number):
        url = f"http://127.0.0.1:{s3.port}/{BUCKET}/contested"
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY}:{SECRET}", "--noproxy", "*"]
        headers = ["-H", "If-None-Match: *", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        command = ["curl", "-s", "-o", os.devnull, "-w", "%{http_code}", "-X", "PUT", "-d", str(number)]
        return subprocess.run([*command, *signing, *headers, url], capture_output=True, text=True).stdout

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(put, range(8)))
    assert (statuses.count("200"), put(8)) == (1, "412")
    assert any_path(f"s3://{BUCKET}/contested").read_bytes() == str(statuses.index("200")).encode()


def test_a_server_that_ignores_conditional_puts_is_refused_for_writes(
    run, s3, address, tiny_base, monkeypatch
):
    (kb := KnowledgeBase.create(address, tiny_base)).register([{"id": "a", "name": "A"}])
    probed = s3_paths._probe.cache_info().misses
    kb.delete("a")
    assert s3_paths._probe.cache_info().misses == probed
    before = kb.info()
    s3_paths._probe.cache_clear()  # As in a new process.
    monkeypatch.setattr(s3, "ignores_conditions", True)
    for write in (
        lambda: kb.register([{"id": "b", "name": "B"}]),
        lambda: KnowledgeBase.create(f"{address} new", tiny_base),
    ):
        with pytest.raises(OSError, match="ignores conditional puts"):
            write()
    status, _, error = run("backup", "--kb", address, "--out", f"{address} copy")
    assert (status, "ignores conditional puts" in error) == (1, True)
    assert (kb.info(), any_path(f"{address} new").files()) == (before, {})


def test_nodes_that_share_no_lock_leave_one_row_an_id(run, address, tiny_base, monkeypatch):
    KnowledgeBase.create(address, tiny_base)

    def write(numbered):
        for n in range(8):
            numbered[1].register(
                [{"id": f"{numbered[0]}-{n}", "name": "Own"}, {"id": n, "name": f"N{numbered[0]}"}]
            )

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, enumerate([on_another_node(address, monkeypatch) for _ in range(3)])))
    assert run("verify", "--kb", address)[1].startswith("ok: 32 entities")


def test_shards_are_fetched_once_merged_and_repaired(run, s3, address, tiny_base, monkeypatch):
    monkeypatch.setattr(upkeep, "SETTLED_ROWS", 256)
    monkeypatch.setattr(upkeep, "FEWEST_MERGED", 512)
    kb, shards = KnowledgeBase.create(address, tiny_base), any_path(address) / "shards"
    for start in (0, 300):
        kb.register({"id": f"e{n}", "name": f"Item {n}"} for n in range(start, start + 300))
    ((merged, written),) = shards.files().items()
    reader, text = on_another_node(address, monkeypatch), document("Item 7, Item 307", "Item 7", "Item 307")
    assert linked_ids(reader, text) == ["e7", "e307"]
    calls = s3.calls
    assert linked_ids(reader, text) == ["e7", "e307"]
    assert (s3.calls - calls <= 2, shards.files()) == (True, {merged: written})

    (shards / merged).write_bytes((shards / merged).read_bytes()[:20_000])
    assert run("verify", "--kb", address)[0] == 1
    assert linked_ids(on_another_node(address, monkeypatch), text) == ["e7", "e307"]
    assert run("repair", "--kb", address)[0] == 0
    assert list(shards.files()) == [merged]


@pytest.mark.parametrize("outage", ["resets", "hangs", "forbids"])
def test_in_an_outage_links_are_stale_and_writes_are_refused(s3, address, tiny_base, monkeypatch, outage):
    def link():
        body = json.dumps({"documents": [document("Old, New", "Old", "New")]}).encode()
        answer = json.loads(handlers.handle("link", body).body)
        return answer.get("stale"), [bool(m["link"]) for m in answer["documents"][0]["mentions"]]

    (kb := KnowledgeBase.create(address, tiny_base)).register([{"id": "old", "name": "Old"}])
    handlers = on_another_node(Settings(kb=address), monkeypatch, Handlers)
    kb.register([{"id": "new", "name": "New"}])
    with monkeypatch.context() as patch:
        patch.setattr(freshness, "_PATIENCE", 0.2)
        patch.setattr(s3, "outage", outage)
        assert [link(), link()] == [(True, [True, False])] * 2
        assert handlers.fresh.gauges()["stale"]
        if outage == "resets":
            refusal = handlers.handle("put", "x", b'{"name": "X"}', Conditions())
            assert (refusal.status, address in json.loads(refusal.body)["detail"]) == (503, True)
    wait_until(lambda: link() == (None, [True, True]))
    assert handlers.handle("put", "x", b'{"name": "X"}', Conditions()).status == 200


def test_after_a_refusal_a_link_does_not_wait_for_the_next_one(s3, address, tiny_base, monkeypatch):
    KnowledgeBase.create(address, tiny_base)
    fresh = freshness.Freshness(Store(any_path(address)))
    monkeypatch.setattr(freshness, "_PATIENCE", 600)
    assert not fresh.snapshot()[1]
    with monkeypatch.context() as patch:
        patch.setattr(s3, "outage", "forbids")
        assert fresh.snapshot()[1]
        patch.setattr(s3, "outage", "hangs")
        assert fresh.snapshot()[1]
    # The look that hung was still under way, and had not failed, when that answer was given.
    assert fresh._unanswered.exception() is None
    assert not fresh.snapshot()[1]


def test_an_interrupted_write_leaves_the_object_as_it_was(address):
    (path := any_path(address) / "object").write_bytes(b"whole")
    with pytest.raises(KeyboardInterrupt), path.open("wb") as file:
        file.write(b"ha")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"whole"


def test_an_upload_in_parts_that_fails_midway_leaves_the_object_as_it_was(s3, address, monkeypatch):
    (path := any_path(address) / "object").write_bytes(b"whole")
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(s3, "outage", "forbids")
        patch.setattr(s3, "during", range(s3.calls + 3, s3.calls + 4))
        path.write_bytes(bytes(20_000_000))
    assert path.read_bytes() == b"whole"


def mark(store, entity_id):
    return store.write(lambda _: Change([Row(entity_id, ONLINE, None)]))


@pytest.fixture
def store(address, tiny_base):
    KnowledgeBase.create(address, tiny_base).register({"id": id_, "name": id_} for id_ in "abc")
    return Store(any_path(address))


@pytest.mark.parametrize(
    ("outage", "cause"),
    [("forbids", "refused access"), ("throttles", "throttling"), ("hangs", "does not answer")],
)
def test_an_outage_is_named_and_is_not_taken_for_damage(s3, store, monkeypatch, outage, cause):
    def failure(call):
        with pytest.raises(Unavailable, match=cause):
            call()

    snapshot = store.snapshot()
    monkeypatch.setattr(s3_paths, "SILENCE", 1 if outage == "hangs" else s3_paths.SILENCE)
    monkeypatch.setattr(s3_paths, "_PAUSES", (0.1,))
    monkeypatch.setattr(s3, "outage", outage)
    calls = [lambda: mark(store, "a"), lambda: Store(store.path), (store.path / "kb.json").read_bytes]
    calls += [lambda: (store.path / "note").write_bytes(b"text")]
    calls += [lambda: snapshot.get(["a"])] * (outage == "forbids")
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(failure, calls))


def test_calls_back_off_until_the_throttling_ends(s3, store, monkeypatch):
    monkeypatch.setattr(s3, "outage", "throttles")
    for call in (lambda: mark(store, "a"), lambda: (store.path / "note").write_bytes(b"text")):
        monkeypatch.setattr(s3, "during", range(s3.calls + 5))
        call()
    assert (len(store.snapshot()), (store.path / "note").read_bytes()) == (2, b"text")


@pytest.mark.parametrize("keep", [0, 200])
def test_a_torn_manifest_is_still_damage(store, keep):
    versions = store.path / "entities.lance" / "_versions"
    manifest = versions / min(versions.files())
    manifest.write_bytes(manifest.read_bytes()[:keep])
    with pytest.raises(Damaged, match="kbexpand repair"):
        Store(store.path)


@pytest.mark.parametrize("form", ["{}", "services = own\n[services own]\ns3 =\n  {}"], ids=["all", "S3"])
def test_the_table_and_the_files_follow_a_profile(s3, address, tiny_base, tmp_path, monkeypatch, form):
    endpoint = f"http://127.0.0.1:{s3.port}"
    (config := tmp_path / "config").write_text(
        "[profile own]\nregion = eu-west-1\n" + form.format(f"endpoint_url = {endpoint}")
    )
    (keys := tmp_path / "keys").write_text(
        f"[own]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}"
    )
    for name in environment(s3.port).keys() - {"AWS_EC2_METADATA_DISABLED"} | {"AWS_DEFAULT_REGION"}:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(keys))
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(InputError, match="AWS_PROFILE"):
        s3_paths.server()
    monkeypatch.setenv("AWS_PROFILE", "own")
    # Checked before any call, so that none can leave this machine.
    assert s3_paths.server() == (endpoint, "eu-west-1")
    assert storage_options(any_path(address))["aws_endpoint"] == endpoint
    KnowledgeBase.create(address, tiny_base).register([{"id": "a", "name": "A"}])
    assert KnowledgeBase(address).get("a").name == "A"


def test_a_shard_s_archive_cannot_write_outside_its_folder(store):
    with (store.path / "shards" / "x.tar").open("wb") as file, tarfile.TarFile(None, "w", file) as tar:
        tar.addfile(tarfile.TarInfo("../escaped"))
    store.shards.fetch(store.shards.root / "x")
    assert not list(store.shards.root.iterdir())


def test_a_folder_is_replaced_whole_and_another_kind_is_left_alone(address, tiny_base):
    folder = any_path(address)
    for edition in (1, 2):
        with CORPUS.writing(folder) as draft:
            CORPUS.write(draft, edition=edition)
    with pytest.raises(KeyboardInterrupt), CORPUS.writing(folder) as draft:
        CORPUS.write(draft, edition=3)
        raise KeyboardInterrupt
    with pytest.raises(InputError, match="Give a new path"):
        KnowledgeBase.create(address, tiny_base)
    assert (CORPUS.read(CORPUS.content(folder))["edition"], len(folder.files())) == (2, 2)


@pytest.mark.parametrize(
    ("kb", "message"),
    [
        ("gs://bucket/kb", "not supported"),
        (f"s3://{BUCKET}", "s3://BUCKET/FOLDER"),
        (f"s3://{BUCKET}/absent", "it does not exist"),
        ("s3://absent/kb", "it does not exist"),
    ],
)
def test_a_wrong_address_is_explained(s3, kb, message):
    with pytest.raises(InputError, match=message):
        KnowledgeBase(kb)


def test_a_link_takes_one_call_and_a_new_entity_seven(s3, address, tiny_base, monkeypatch):
    monkeypatch.setattr(shard_folders, "_SECONDS_BETWEEN_LISTINGS", 600)
    kb = KnowledgeBase.create(address, tiny_base)
    kb.register([{"id": "a", "name": "Alpha"}])
    before = s3.calls
    kb.register([{"id": "b", "name": "Beta"}])
    registered = s3.calls
    assert linked_ids(kb, document("Beta", "Beta")) == ["b"]
    assert (registered - before, s3.calls - registered) == (7, 1)
