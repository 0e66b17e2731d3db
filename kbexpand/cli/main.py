"""The program's entry point. Results go to stdout and progress to stderr; bad input exits 2."""

import errno
import io
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stderr

from kbexpand.files.progress import Lines
from kbexpand.records.errors import ClusterError, InputError, StorageError, harmless
from kbexpand.records.unfinished import Unfinished


def main(arguments: Sequence[str] | None = None) -> int:
    log = logging.getLogger("kbexpand")
    log.handlers, log.propagate = [Lines()], False
    log.setLevel(logging.INFO)
    logging.lastResort = Lines(logging.WARNING)  # Libraries' warnings quote users' files too.
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack the characters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that drafts and Ray go too.
    try:
        from kbexpand.cli.paths import check_paths  # Here, where Ctrl-C is caught.

        options = _parse(arguments)
        check_paths(options)
        status = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # As in `kbexpand link ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except InputError as error:
        log.error("kbexpand: error: %s", error)
        return 2
    except (StorageError, ClusterError, Unfinished) as error:
        log.error("kbexpand: error: %s", error)
        return 1
    except OSError as error:
        if error.errno == errno.ENOSPC:
            log.error("kbexpand: error: the disk is full. Free some space, and repeat the command.")
            return 1
        if error.filename is None:
            raise
        log.error(
            "kbexpand: error: %s: %s. Check the path and its permissions.", error.filename, error.strerror
        )
        return 2
    except KeyboardInterrupt:
        log.error("Interrupted. Repeating `train`, `expand` or `link --out` resumes it.")
        return 130
    return status or 0


def _parse(arguments: Sequence[str] | None) -> Namespace:
    """argparse's errors quote the arguments, which a shell may have taken from the names of files."""
    from kbexpand.cli.parser import build_parser

    parser = build_parser()
    complaints = io.StringIO()
    try:
        with redirect_stderr(complaints):
            return parser.parse_args(arguments)
    finally:
        sys.stderr.write(harmless(complaints.getvalue()))
