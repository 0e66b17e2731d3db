"""A `kbexpand serve` in a process of its own."""

import os
import subprocess
from collections.abc import Sequence
from typing import Self

import httpx
import psutil

from rig.processes import PROGRAM, descendants, free_port, kill_tree, wait_until

TOKEN = "a token for trials"


def client_of(port: int, timeout: float = 600, token: str = TOKEN, host: str = "127.0.0.1") -> httpx.Client:
    """Return a client with the right to write. Threads may share it."""
    return httpx.Client(
        base_url=f"http://{host}:{port}/v1",
        headers={"Authorization": f"Bearer {token}"},
        timeout=timeout,
        trust_env=False,
        limits=httpx.Limits(max_connections=None),
    )


def is_ready(client: httpx.Client) -> bool:
    try:
        return client.get(client.base_url.join("/readyz")).is_success
    except httpx.TransportError:
        return False


def has_its_replicas(client: httpx.Client) -> bool:
    """A service on one machine answers by itself until Ray has started."""
    return 'deployment="Registrar"' in client.get(client.base_url.join("/metrics")).text


class Service:
    def __init__(self, kb: object, *flags: object, under: Sequence[str] = ()) -> None:
        """`under` is a command that runs it."""
        self.port = free_port()
        self._command = [*under, *PROGRAM, "serve", *map(str, ("--kb", kb, "--port", self.port, *flags))]
        self.client = client_of(self.port)

    def __enter__(self) -> Self:
        self.process = subprocess.Popen(self._command, env=os.environ | {"KBEXPAND_TOKEN": TOKEN})
        try:
            wait_until(lambda: is_ready(self.client) and has_its_replicas(self.client), self.process)
        except BaseException:
            kill_tree(self.process)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.process.terminate()
        self.process.wait()

    def replica(self, deployment: str) -> psutil.Process:
        (found,) = descendants(self.process, f":{deployment}")
        return found
