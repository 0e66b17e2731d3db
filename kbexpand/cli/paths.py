"""Checking the paths that any command writes against those that it reads."""

from argparse import Namespace
from pathlib import Path

from kbexpand.files.outputs import check_apart, check_outside_knowledge_bases
from kbexpand.files.s3 import AnyPath, S3Path, any_path

STDIN, STDOUT = Path("/dev/stdin"), Path("/dev/stdout")
_OUTPUTS = ("out", "rejects", "errors", "report")
"""The flags that name outputs. Every other path among a command's flags is an input."""


def check_paths(options: Namespace) -> None:
    """Refuse outputs that name an input or each other, or that lie inside a knowledge base.

    A command whose result goes to standard output says so with `prints_result`. Its redirection then counts.
    """
    outputs = [path for flag in _OUTPUTS for path in _paths(getattr(options, flag, None))]
    if getattr(options, "prints_result", False) and not getattr(options, "out", None) and STDOUT.is_file():
        outputs.append(STDOUT)
    outputs = [path for path in outputs if not is_device(path) or path.is_file()]
    for number, output in enumerate(outputs):
        check_outside_knowledge_bases(output)
        check_apart(output, [*inputs_of(options), *outputs[:number]])


def inputs_of(options: Namespace) -> list[AnyPath]:
    """Return the files and folders that a command reads, other than its knowledge base."""
    flags = {flag: value for flag, value in vars(options).items() if flag not in (*_OUTPUTS, "kb")}
    paths = [path for value in flags.values() for path in _paths(value)]
    model = flags.get("model") or ""
    if model.lower().startswith("s3:") or (
        model and Path(model).exists()
    ):  # Else it names a base on the hub.
        paths.append(any_path(model))
    if flags.get("text") == [] and not flags["documents"]:
        paths.append(STDIN)
    return [STDIN if path == Path("-") else path for path in paths]


def is_device(path: AnyPath) -> bool:
    """Whether it is such as /dev/null, /dev/stdout or a pipe, which is written to and never replaced."""
    return isinstance(path, Path) and (path.is_fifo() or path.parent in (Path("/dev"), Path("/dev/fd")))


def _paths(value: object) -> list[AnyPath]:
    values = value if isinstance(value, list) else [value]
    return [one for one in values if isinstance(one, Path | S3Path)]
