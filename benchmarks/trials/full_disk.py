"""A service whose disk fills up: a small tmpfs in a mount namespace of its own."""

import errno
import itertools
from collections.abc import Iterator
from pathlib import Path

from kbexpand import KnowledgeBase
from rig.serving import Service
from trials.ledger import linked


def on_small_disk(kb: Path, disk: Path) -> list[str]:
    """The beginning of a command that sees a copy of `kb` in `disk`, which holds 50 MB."""
    disk.mkdir()
    script = 'mount -t tmpfs -o size=50m none "$1" && cp -r "$0" "$1/kb" && shift && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(kb), str(disk)]


def fill(path: Path) -> None:
    try:
        path.write_bytes(bytes(60_000_000))
    except OSError as error:
        assert error.errno == errno.ENOSPC


def run(folder: Path, base: Path) -> Iterator[dict]:
    KnowledgeBase.create(folder / "kb", base).register([{"id": "before", "name": "Before"}])
    disk = folder / "disk"
    with Service(disk / "kb", under=on_small_disk(folder / "kb", disk)) as service:
        client = service.client
        filler = Path(f"/proc/{service.process.pid}/root{disk}/filler")
        fill(filler)
        stored = ["Before"]
        refusals = []
        for number in itertools.takewhile(lambda _: len(refusals) < 30, itertools.count()):
            answer = client.put(f"/entities/new{number}", json={"name": f"New{number}"})
            (stored if answer.is_success else refusals).append(
                f"New{number}" if answer.is_success else answer
            )
            assert linked(client, stored[-1])[0] == stored[-1].lower()
            with filler.open("r+b") as file:  # A page more each time, so that each step of a commit fails.
                file.truncate(filler.stat().st_size - 4096 * (number % 2))
        assert {answer.status_code for answer in refusals} == {507}, [answer.text for answer in refusals]
        filler.unlink()
        client.put("/entities/after", json={"name": "After"}).raise_for_status()
        assert all(linked(client, name)[0] == name.lower() for name in [*stored, "After"])
        assert client.get("/kb").json()["entities"] == len(stored) + 1
    yield {
        "refused": len(refusals),
        "stored meanwhile": len(stored) - 1,
        "detail": refusals[0].json()["detail"],
    }
