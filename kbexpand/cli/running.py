"""The commands that run the demo, the service, and jobs on a cluster."""

import logging
import re
import sys
from typing import Annotated

from cyclopts import Parameter, validators

from kbexpand.cli.flags import KbPath, parsed_by
from kbexpand.cli.printing import show_table
from kbexpand.records.errors import InputError
from kbexpand.service.settings import TILES, Limits, Settings

log = logging.getLogger(__name__)

RowAddress = Annotated[
    str | None,
    Parameter(metavar="URL", help="The cluster, such as http://HEAD:8265. The default is RAY_ADDRESS."),
]
JobId = Annotated[str, Parameter(help="The id that `job submit` printed.")]


def demo() -> int:
    """Run every stage on a small sample, and link an entity registered a moment before."""
    from kbexpand.demo.tour import run

    return 0 if run() else 1


def _tile_address(text: str) -> str:
    if not re.fullmatch(TILES, text):
        raise ValueError("give an address such as https://HOST/{z}/{x}/{y}.png")
    return text


def serve(
    *,
    kb: KbPath,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=65535))] = 8000,
    open_reads: bool = False,
    allow_host: tuple[str, ...] = (),
    allow_origin: tuple[str, ...] = (),
    tiles: Annotated[str | None, parsed_by(_tile_address, "URL")] = None,
    tiles_credit: str = "",
    limits: Annotated[Limits, Parameter(name="*", group="Limits")] = Limits(),
) -> None:
    """Serve the web page and the HTTP API. Writes need KBEXPAND_TOKEN, or the token that is printed.

    Args:
        host: The address to listen on. On any but loopback, reads need a token too.
        port: The port to listen on.
        open_reads: Let anyone link and read with no token.
        allow_host: Accept a proxy's Host header. Reads then need a token. It may be repeated.
        allow_origin: A site whose pages may reconcile. It may be repeated.
        tiles: The tiles of the page's map, as `https://HOST/{z}/{x}/{y}.png`.
        tiles_credit: The attribution that those tiles ask for.
    """
    from kbexpand.service.launch import serve_forever

    settings = Settings(
        kb=str(kb),
        open_reads=open_reads,
        allowed_hosts=list(allow_host),
        allowed_origins=list(allow_origin),
        tiles=tiles,
        tiles_credit=tiles_credit,
        **dict(limits),
    )
    serve_forever(settings, host, port)


def submit(
    *command: Annotated[str, Parameter(allow_leading_hyphen=True)],
    address: RowAddress = None,
    no_wait: bool = False,
) -> int:
    """Run a kbexpand command on a cluster, print the job's id, and follow it.

    ```sh
    kbexpand job submit --address http://head:8265 expand /data/corpus --kb /data/kb
    ```

    Args:
        command: The command, with the paths that the cluster sees.
        no_wait: Do not follow the job.
    """
    from kbexpand.cli.app import parse

    if not command:
        raise InputError("there is no command to run. Add one, such as `expand CORPUS --kb KB`.")
    parse(command)  # A mistyped flag is refused here, and not minutes later.
    from kbexpand.pipelines.submission import Jobs

    jobs = Jobs(address)
    job = jobs.submit(list(command))
    print(job, flush=True)
    return 0 if no_wait else follow(job, address=jobs.address)


def follow(job: JobId, /, *, address: RowAddress = None) -> int:
    """Show a job's output until it ends, and exit 1 unless it succeeds. Ctrl-C leaves it running."""
    from kbexpand.pipelines.submission import Jobs

    try:
        ended = Jobs(address).follow(job, sys.stderr.write)
    except KeyboardInterrupt:
        log.info("The job goes on. To end it: kbexpand job stop %s", job)
        return 130
    log.info("%s: %s", job, ended.status.lower())
    return 0 if ended.status == "SUCCEEDED" else 1


def stop(job: JobId, /, *, address: RowAddress = None) -> None:
    """End a job. Submitting the same `train`, `expand` or `reencode` again resumes it."""
    from kbexpand.pipelines.submission import Jobs

    print(f"{job}: {Jobs(address).stop(job).status.lower()}")


def list_(*, address: RowAddress = None) -> None:
    """List a cluster's jobs."""
    from kbexpand.pipelines.submission import Jobs

    rows = [[job.submission_id, job.status.lower(), job.entrypoint] for job in Jobs(address).all()]
    show_table(["job", "status", "command"], rows)
