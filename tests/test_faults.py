"""Damage, a full disk, and a short run of the kills in benchmarks/faults.py."""

import shutil
import subprocess
import sys

import pytest
from helpers import document, linked_ids

from kbexpand import InputError, KnowledgeBase
from kbexpand.store.store import Change, Store
from trials import full_disk, injected, kills


@pytest.fixture
def kb(empty_kb, tmp_path):
    empty_kb.register({"id": f"e{n}", "name": f"Item {n}"} for n in range(300))
    return tmp_path / "kb"


def tear_newest(kb, keep):
    manifest = min(kb.glob("entities.lance/_versions/*.manifest"))
    manifest.write_bytes(manifest.read_bytes()[:keep])


@pytest.mark.parametrize("keep", [0, 200])
def test_a_torn_manifest_is_named_and_repaired_under_a_running_reader(run, empty_kb, kb, keep):
    lost = empty_kb.register([{"id": "lost", "name": "Lost"}])
    tear_newest(kb, keep)
    with pytest.raises(InputError, match="kbexpand repair"):
        KnowledgeBase(kb)
    status, out, _ = run("repair", "--kb", kb)
    assert (status, f"version {lost} was torn" in out, "ok: 300 entities" in out) == (0, True, True)
    KnowledgeBase(kb).register([{"id": "next", "name": "Next"}])  # Its fragment gets the lost one's id.
    assert linked_ids(empty_kb, document("Lost", "Lost"), document("Next", "Next")) == [None, "next"]


def test_a_torn_manifest_that_others_followed_costs_no_row(run, empty_kb, kb):
    manifest = min(kb.glob("entities.lance/_versions/*.manifest"))
    empty_kb.register([{"id": "next", "name": "Next"}])
    manifest.write_bytes(b"")
    assert "No row is lost.\nok: 301 entities" in run("repair", "--kb", kb)[1]
    assert run("compact", "--kb", kb)[0] == 0


def test_any_damaged_file_of_a_shard_is_rebuilt_before_its_use(kb):
    for path in list(kb.glob("shards/*/*")):
        whole = path.read_bytes()
        path.write_bytes(damaged := whole[: len(whole) // 2] + bytes(reversed(whole[len(whole) // 2 :])))
        assert len(Store(kb).last.name_matches("Item 7")) == 1
        assert path.read_bytes() != damaged


def test_a_damaged_row_is_named_and_can_be_registered_again(run, empty_kb, kb):
    vector = Store(kb).last.get(["e7"])["e7"].vectors.description
    (data,) = kb.glob("entities.lance/data/*")
    data.write_bytes(data.read_bytes().replace(vector.tobytes(), (2 * vector).tobytes()))
    Store(kb).write(lambda snapshot: Change(list(snapshot.scan())))  # As a compaction does.
    status, out, _ = run("repair", "--kb", kb)
    assert (status, out.count("\n"), "'e7' does not match its checksum" in out) == (1, 1, True)
    empty_kb.register([{"id": "e7", "name": "Item 7"}])
    assert run("verify", "--kb", kb)[0] == 0


ON_FULL_DISK = """
import errno, sys
from pathlib import Path
from kbexpand.store.rows import Row
from kbexpand.store.store import Change, Store
from kbexpand.store.verify import faults

store, filler = Store(Path(sys.argv[1], "kb")), Path(sys.argv[1], "filler")
with filler.open("wb", buffering=0) as file:
    for refusals in range(100):
        file.truncate(file.tell() - 4096 * refusals**2 if refusals else file.write(bytes(60_000_000)))
        try:
            store.write(lambda _: Change([Row("e7", "online", None)]))
            break
        except OSError as error:
            assert error.errno == errno.ENOSPC and "is full" in str(error), error
            assert Store(store.path).last.name_matches("Item 7")
assert refusals > 1, refusals
assert not store.snapshot().name_matches("Item 7")
assert not (found := list(faults(store))), found
"""


def test_a_full_disk_refuses_a_write_at_each_of_its_steps_and_harms_nothing(kb, tmp_path):
    under = full_disk.on_small_disk(kb, disk := tmp_path / "disk")
    if subprocess.run([*under, "true"]).returncode:
        pytest.skip("this user cannot mount a tmpfs in a namespace of their own")
    subprocess.run([*under, sys.executable, "-c", ON_FULL_DISK, disk], check=True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="it needs Linux and a compiler")
def test_no_fault_at_a_file_operation_breaks_an_invariant(tmp_path):
    figures = list(injected.run(tmp_path, None, count=0, seed=1, stride=29))
    assert tuple(own["work"] for own in figures if own["faults"]) == injected.KINDS


@pytest.mark.slow  # It starts the service and `expand` several times.
def test_no_kill_loses_an_acknowledged_write(tiny_base, tmp_path):
    (figures,) = kills.run(tmp_path, tiny_base, rounds=5)
    assert figures["kills"].keys() == {"Registrar", "Linker", "service", "expand", "compaction"}
