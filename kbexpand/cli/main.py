"""The program's entry point. Results go to stdout and progress to stderr; bad input exits 2."""

import errno
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from kbexpand.files.progress import Lines
from kbexpand.records.errors import ClusterError, InputError, StorageError


def main(arguments: Sequence[str] | None = None) -> int:
    log = logging.getLogger("kbexpand")
    log.handlers, log.propagate = [Lines()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack the characters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that drafts and Ray go too.
    try:
        from kbexpand.cli.parser import build_parser  # Here, where Ctrl-C is caught.
        from kbexpand.cli.paths import check_paths

        options = build_parser().parse_args(arguments)
        check_paths(options)
        status = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # As in `kbexpand link ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except InputError as error:
        log.error("kbexpand: error: %s", error)
        return 2
    except (StorageError, ClusterError) as error:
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
