"""The commands that read a knowledge base, with no Ray. Each docstring is its command's help."""

import sys
from argparse import Namespace
from pathlib import Path

from pydantic_core import to_json

from kbexpand.cli.printing import show
from kbexpand.geojson import to_geojson
from kbexpand.records import Document

_STDIN = Path("/dev/stdin")


def link(options: Namespace) -> None:
    """Link documents, and print them as JSON Lines or their places as GeoJSON."""
    from kbexpand.options import LinkOptions
    from kbexpand.records import parse
    from kbexpand.sources.files import in_batches, read_records

    where: dict[str, list[str]] = {}
    for name, value in options.where:
        where.setdefault(name, []).append(value)
    flags = {name: getattr(options, name) for name in LinkOptions.model_fields} | {"where": where}
    wanted = parse(LinkOptions, flags, "the flags")
    paths = document_paths(options)
    for _ in read_records(Document, [path for path in paths if path != _STDIN and not path.is_fifo()]):
        pass  # A bad line stops the command before it prints anything. A pipe can be read only once.
    documents = (document for _, document in read_records(Document, paths))
    from kbexpand.api import KnowledgeBase

    kb = KnowledgeBase(str(options.kb))
    linked = (document for batch in in_batches(documents) for document in kb.link(batch, **dict(wanted)))
    if options.format == "geojson":
        sys.stdout.buffer.write(to_json(to_geojson(linked)) + b"\n")
        return
    for document in linked:
        sys.stdout.buffer.write(document.model_dump_json(exclude_unset=True).encode() + b"\n")


def info(options: Namespace) -> None:
    """Describe a knowledge base."""
    from kbexpand.api import KnowledgeBase

    show(KnowledgeBase(str(options.kb)).info(), options.json)


def document_paths(options: Namespace) -> list[Path]:
    return [_STDIN if path == Path("-") else path for path in options.documents]
