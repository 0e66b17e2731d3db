"""The daily routine of docs/sources.md, on 29 days of Monaco that a local server replays."""

import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import osmium
import pytest
from helpers import shared_data

from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.osm import ingest_osm
from kbexpand.sources.corpus import Corpus

FIRST = 3047
"""The extract's own number in its series of changes."""


@pytest.fixture
def updates(tmp_path):
    """A call publishes the changes up to a day, and gives the server's address."""
    (folder := tmp_path / "server/000/003").mkdir(parents=True)

    def publish(days):
        for day in range(days + 1):
            state = f"sequenceNumber={FIRST + day}\ntimestamp=2021-08-{day + 1:02}T20\\:21\\:40Z\n"
            for path in (folder / f"{FIRST % 1000 + day:03}.state.txt", tmp_path / "server/state.txt"):
                path.write_text(state)
            if day:
                shutil.copyfile(
                    shared_data(f"formats/osm/{(name := f'{FIRST % 1000 + day:03}.osc.gz')}"), folder / name
                )
        return f"http://127.0.0.1:{server.server_port}/"

    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "server")
    ) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield publish
        finally:
            server.shutdown()


@pytest.mark.slow
def test_applying_changes_and_syncing_equals_a_fresh_import(updates, empty_kb, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # The published extract names its publisher's server, so this copy names the local one.
    source, header = shared_data("formats/osm/monaco-210801.osm.pbf"), osmium.io.Header()
    header.set("osmosis_replication_base_url", updates(0))
    header.set("osmosis_replication_sequence_number", str(FIRST))
    with osmium.SimpleWriter(str(extract := tmp_path / "monaco.osm.pbf"), header=header) as writer:
        osmium.apply(str(source), writer)
    tool, before = Path(sys.executable).with_name("pyosmium-up-to-date"), {}
    for days in (0, 29):
        if days:
            local = ["--server", updates(days), "--force-update-of-old-planet"]
            subprocess.run([tool, *local, extract], check=True)
        ingest_osm([extract], tmp_path / "corpus")
        now = {entity.id: entity for entity in Corpus.open(tmp_path / "corpus").read_entities()}
        counts = expand(tmp_path / "corpus", tmp_path / "kb", sync=True).counts
        stored = {
            id_: empty_kb.get(id_).model_copy(update={"id": id_}) for id_ in now
        }  # Some keep older ids.
        assert stored == now != before
        assert empty_kb.info()["entities"] == len(now)
        assert counts["encoded"] <= sum(before.get(id_) != entity for id_, entity in now.items())
        assert not days or counts["unchanged"] > 0.95 * len(now)
        before = now
