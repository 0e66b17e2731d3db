"""A `kbexpand serve` for the length of a benchmark."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx


@contextmanager
def served(kb: Path) -> Iterator[httpx.Client]:
    """A client with the right to write, once the service is ready. Threads may share it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "kbexpand", "serve", "--kb", str(kb), "--port", str(port)]
    environment = os.environ | {"KBEXPAND_TOKEN": ""}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            token = server.stdout.readline().strip().partition("=")[2]
            url, headers = f"http://127.0.0.1:{port}/v1", {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False) as client:
                yield client
        finally:
            server.terminate()
