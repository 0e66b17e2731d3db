"""The checks of the paths that a command writes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from kbexpand.cli.flags import STDIN
from kbexpand.files.outputs import check_apart, check_outside_knowledge_bases
from kbexpand.files.s3 import AnyPath, S3Path, any_path
from kbexpand.records.errors import InputError

_STDOUT = Path("/dev/stdout")
_OUTPUTS = ("out", "rejects", "errors", "report")
"""The flags that name outputs. Every other path but the knowledge base's is an input."""
_PRINT_DATA = ("link", "suggest", "match", "export")
"""The commands whose standard output is an output too, unless they are given --out."""


def check_paths(command: str, parameters: Mapping[str, Any]) -> None:
    """Refuse outputs that name an input or each other, or that lie inside a knowledge base."""
    arguments: dict[str, Any] = {}
    for name, value in parameters.items():
        is_group = is_dataclass(value) and not isinstance(value, S3Path)
        arguments |= vars(value) if is_group else {name: value}

    outputs = list(_paths(arguments.get(flag) for flag in _OUTPUTS))
    if command in _PRINT_DATA and not arguments.get("out"):
        outputs.append(_STDOUT)
    outputs = [path for path in outputs if not is_device(path) or path.is_file()]

    inputs = list(_paths(value for flag, value in arguments.items() if flag not in (*_OUTPUTS, "kb")))
    model = arguments.get("model")
    if model and (model.lower().startswith("s3:") or Path(model).exists()):  # Or it is a name on the hub.
        inputs.append(any_path(model))
    if arguments.get("text") == () and not arguments["documents"]:
        inputs.append(STDIN)

    for number, output in enumerate(outputs):
        check_outside_knowledge_bases(output)
        check_apart(output, [*inputs, *outputs[:number]])


def check_folder_exists(flag: str, file: Path) -> None:
    """Refuse an output file whose folder is missing, before any work is done for it."""
    if not file.parent.is_dir():
        raise InputError(f"{flag}: the folder {file.parent} does not exist. Make it, or give another file.")


def is_device(path: AnyPath) -> bool:
    """Return whether a path is such as /dev/null or a pipe, which is written to and never replaced."""
    return isinstance(path, Path) and (path.is_fifo() or path.parent in (Path("/dev"), Path("/dev/fd")))


def _paths(values: Iterable[Any]) -> Iterator[AnyPath]:
    for value in values:
        if isinstance(value, Path | S3Path):
            yield value
        elif isinstance(value, tuple):
            yield from _paths(value)
