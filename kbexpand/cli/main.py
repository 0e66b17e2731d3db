"""The program's entry point. Results go to stdout and progress to stderr, and bad input exits 2."""

import errno
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from kbexpand.files.progress import Lines
from kbexpand.records.errors import ClusterError, InputError, StorageError, Unfinished

log = logging.getLogger("kbexpand")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit status."""
    log.handlers = [Lines()]
    log.propagate = False
    log.setLevel(logging.INFO)
    logging.lastResort = Lines(logging.WARNING)  # Libraries' warnings quote users' files too.
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack the characters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that drafts and Ray go too.
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except BrokenPipeError:  # As in `kbexpand link ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except InputError as error:
        return _fail(2, error)
    except (StorageError, ClusterError, Unfinished) as error:
        return _fail(1, error)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            return _fail(1, "the disk is full. Free some space, and repeat the command.")
        if error.filename is None:
            raise
        return _fail(2, f"{error.filename}: {error.strerror}. Check the path and its permissions.")
    except KeyboardInterrupt:
        log.error("Interrupted. Repeating `train`, `expand` or `link --out` resumes it.")
        return 130


def _run(arguments: Sequence[str]) -> int:
    from kbexpand.cli.app import parse  # Here, where Ctrl-C is caught.
    from kbexpand.cli.paths import check_paths

    command, bound = parse(arguments)
    check_paths(command.__name__, bound.arguments)
    status = command(*bound.args, **bound.kwargs)
    sys.stdout.flush()
    return status or 0


def _fail(status: int, message: object) -> int:
    log.error("kbexpand: error: %s", message)
    return status
