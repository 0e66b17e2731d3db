"""SeaweedFS's S3 server, behind a relay that can refuse its calls and cut it off."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Literal

from pyarrow.fs import S3FileSystem

from rig.processes import free_port, kill_tree, listens, wait_until

BUCKET = "trials"
KEY = "loopback-key"
SECRET = "loopback-secret"
WEED = shutil.which("weed") or shutil.which("weed", path=Path(sys.prefix, "tools", "bin"))
"""`make tools` installs it."""


def environment(port: int, host: str = "127.0.0.1") -> dict[str, str]:
    """Return the variables that lead every client to this server, and to no other."""
    return {
        "AWS_ENDPOINT_URL": f"http://{host}:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://{host}:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


_REFUSALS = {"throttles": (503, "SlowDown"), "forbids": (403, "AccessDenied")}
_METHODS = (b"GET /", b"PUT /", b"HEAD /", b"POST /", b"DELETE /")


class Relay:
    """It passes calls to the server, and counts them."""

    def __init__(self, host: str, port: int, server: int) -> None:
        self.port = port
        self._server = server
        self.calls = 0
        self.outage: Literal["resets", "hangs", "throttles", "forbids"] | None = None
        self.during = range(2**62)
        """The values of `calls` at which the outage holds."""
        self.ignores_conditions = False
        """Whether every conditional put seems to succeed, as on a server that lacks them."""
        self._loop = asyncio.new_event_loop()
        self._listener = self._loop.run_until_complete(asyncio.start_server(self._connect, host, port))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._listener.close)

    async def _connect(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        answers, server = await asyncio.open_connection("127.0.0.1", self._server)
        await asyncio.gather(
            self._pass_requests(requests, server, client), self._pass_answers(answers, client)
        )

    async def _pass_requests(
        self, requests: asyncio.StreamReader, server: asyncio.StreamWriter, client: asyncio.StreamWriter
    ) -> None:
        with suppress(OSError):
            while data := await requests.read(2**20):
                if data.startswith(_METHODS):
                    self.calls += 1
                    outage = self.outage if self.calls in self.during else None
                    while outage == self.outage == "hangs":
                        await asyncio.sleep(0.05)
                    if outage in _REFUSALS:
                        client.write(_refusal(*_REFUSALS[outage], with_body=not data.startswith(b"HEAD")))
                        while await requests.read(2**20):
                            pass
                    if outage not in (None, "hangs"):
                        break
                server.write(data)
                await server.drain()
        server.close()

    async def _pass_answers(self, answers: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await answers.read(2**20):
                if self.ignores_conditions and data.startswith(b"HTTP/1.1 412"):
                    data = data.replace(b"412", b"200", 1).replace(b"Error>", b"Other>")
                client.write(data)
                await client.drain()
        client.close()


def _refusal(status: int, code: str, with_body: bool) -> bytes:
    body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>" * with_body
    head = (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nConnection: close\r\nContent-Length: {len(body)}"
    )
    return f"{head}\r\n\r\n{body}".encode()


@contextmanager
def s3_server(port: int, host: str = "127.0.0.1") -> Iterator[Relay]:
    """Run a server that has `BUCKET` at this address, and point this process's AWS variables at it."""
    with tempfile.TemporaryDirectory(prefix="s3-") as folder:
        identity = {
            "name": KEY,
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        config = Path(folder, "s3.json")
        config.write_text(json.dumps({"identities": [identity]}))
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        settings = ports | {"ip": "127.0.0.1", "dir": folder, "s3.config": config, "s3.port.iceberg": 0}
        settings |= {"master.telemetry": "false", "master.peers": "none", "volume.minFreeSpace": "100MiB"}
        settings |= {"master.volumeSizeLimitMB": 1000, "volume.max": 100}
        command = [WEED, f"-logdir={folder}", "server", "-s3", *(f"-{k}={v}" for k, v in settings.items())]
        server = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL, env={"HOME": folder})
        relay = Relay(host, port, ports["s3.port"])
        try:
            wait_until(lambda: listens(ports["s3.port"]), server)
            os.environ.update(environment(port, host))
            wait_until(lambda: _takes_a_write(ports["s3.port"]), server)
            yield relay
        finally:
            relay.close()
            kill_tree(server)


def _takes_a_write(port: int) -> bool:
    address = {"endpoint_override": f"http://127.0.0.1:{port}", "region": "us-east-1"}
    s3 = S3FileSystem(access_key=KEY, secret_key=SECRET, allow_bucket_creation=True, **address)
    try:
        s3.create_dir(BUCKET)
        with s3.open_output_stream(f"{BUCKET}/probe") as probe:
            probe.write(bytes(10_000))
    except OSError:
        return False
    return True
