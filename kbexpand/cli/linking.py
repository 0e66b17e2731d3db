"""The commands that link users' documents."""

import logging
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter
from pydantic_core import to_json as dump

from kbexpand.cli.flags import (
    Count,
    DocumentFlags,
    Filters,
    InputPath,
    KbPath,
    Texts,
    Workers,
    layout_of,
    parsed_by,
)
from kbexpand.cli.printing import show_table, write_data
from kbexpand.records.core import Document, parse, surface_counts, to_json
from kbexpand.records.errors import InputError
from kbexpand.records.geojson import to_geojson
from kbexpand.records.importing import lasting_imports
from kbexpand.records.options import LinkOptions

if TYPE_CHECKING:
    from kbexpand.cli.documents import BatchLinker

log = logging.getLogger(__name__)

OnRay = Annotated[bool, Parameter(help="Link on Ray Data: the cluster in RAY_ADDRESS, or a private one.")]
_FORMATS_BY_ENDING = {".csv": "csv", ".geojson": "geojson"}


def _degrees(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise ValueError("give degrees with commas between them, such as 35.68,139.77") from None


def _point(text: str) -> dict[str, float]:
    numbers = _degrees(text)
    if len(numbers) != 2:
        raise ValueError("give a latitude and a longitude, such as 35.68,139.77")
    return {"lat": numbers[0], "lon": numbers[1]}


def link(
    *documents: InputPath,
    kb: KbPath,
    text: Texts = (),
    format: Literal["jsonl", "csv", "table", "text", "geojson"] | None = None,
    always_link: bool = False,
    every_name: bool = False,
    ignore: Path | None = None,
    include: tuple[str, ...] = (),
    top_k: int = 0,
    explain: bool = False,
    bbox: Annotated[object, parsed_by(_degrees, "W,S,E,N", allow_leading_hyphen=True)] = None,
    near: Annotated[object, parsed_by(_point, "LAT,LON", allow_leading_hyphen=True)] = None,
    out: Path | None = None,
    overwrite: bool = False,
    only_changed: bool = False,
    on_error: Literal["stop", "skip"] = "stop",
    rejects: Path | None = None,
    ray: OnRay = False,
    filters: Filters = Filters(),
    files: DocumentFlags = DocumentFlags(),
    workers: Workers = Workers(),
) -> None:
    """Find the mentions in documents, unless they are given, and link them.

    ```sh
    kbexpand link --text 'She drove her Jaguar to work.' --kb kb --format text
    kbexpand link texts/ --kb kb --out links.csv
    kbexpand link reviews.xlsx --column text=Review --kb kb --out linked.jsonl --on-error skip
    ```

    Args:
        documents: Files or folders of texts, HTML, PDF, Word, mail, tables or JSON, or - for stdin.
        text: A document given here. It may be repeated.
        format: The form of the output, by default jsonl, or csv if --out ends so.
        always_link: Link every mention that has a candidate.
        every_name: Link every occurrence of a name or alias in raw text.
        ignore: A file of surfaces that are never linked, one on each line.
        include: Add this attribute, or same_as, to each link. It may be repeated.
        top_k: List this many of each mention's likeliest candidates.
        explain: Give the reasons for each link.
        bbox: Prefer places in this box.
        near: Prefer places near this point.
        out: Write to this file, with the knowledge base's version. Repeat the command to resume.
        overwrite: Start afresh, whatever --out holds.
        only_changed: Link again only the documents that the knowledge base's changes can touch.
        on_error: What to do with a bad document.
        rejects: The file for skipped documents. The default is rejects.jsonl, or OUT.rejects.jsonl.
    """
    with lasting_imports():
        from kbexpand.cli.documents import BatchLinker, DocumentReader
        from kbexpand.cli.long_run import link_to_file
        from kbexpand.cli.run_files import rejects_path
        from kbexpand.sources.files import read_text

    ignored = read_text(ignore).splitlines() if ignore else []
    flags = filters.as_options() | {
        "always_link": always_link,
        "every_name": every_name,
        "ignore": [line.strip() for line in ignored if line.strip()],
        "include": include,
        "top_k": top_k,
        "explain": explain,
        "bbox": bbox,
        "near": near,
    }
    options = parse(LinkOptions, flags, "the flags")
    form = format or _FORMATS_BY_ENDING.get(out.suffix.lower() if out else "", "jsonl")
    if only_changed and (overwrite or not out):
        raise InputError("--only-changed updates a finished --out. Give that, and leave out --overwrite.")
    skips_bad = on_error == "skip" or rejects is not None
    reader = DocumentReader(documents, text, layout_of(files), skips_bad, numbered=form in ("csv", "table"))
    linker = BatchLinker(reader, kb, options, workers, ray)
    inputs = [*reader.paths, *filter(None, [ignore])]
    skipped = rejects_path(rejects, out, inputs) if skips_bad else None
    if out:
        link_to_file(linker, form, out, skipped, inputs, overwrite=overwrite, only_changed=only_changed)
    else:
        _print_links(linker, form, skipped)


def _print_links(linker: "BatchLinker", form: str, rejects: Path | None) -> None:
    from kbexpand.cli import formats, views
    from kbexpand.cli.run_files import saving_rejects

    batches = linker.batches()
    first = next(batches)  # A fault so far leaves nothing on stdout.
    with saving_rejects(rejects) as save:

        def linked() -> Iterator[list[Document]]:
            for batch in chain([first], batches):
                save(batch.rejects)
                yield batch.documents

        if form in formats.RESUMABLE:
            writer = formats.LinkWriter(form, linker.options, linker.reader.copied)
            write_data(writer.header())
            for documents in linked():
                write_data(writer.lines(documents))
        elif form == "geojson":
            write_data(dump(to_geojson(chain.from_iterable(linked()))) + b"\n")
        elif form == "table":
            views.show_as_table(list(chain.from_iterable(linked())), linker.options)
        else:
            views.show_as_text(list(chain.from_iterable(linked())), linker.options)


def suggest(
    *documents: InputPath,
    kb: KbPath,
    text: Texts = (),
    format: Literal["jsonl", "csv", "table"] = "jsonl",
    limit: Count | None = None,
    min_mentions: Count = 1,
    min_score: float = 0.5,
    ray: OnRay = False,
    files: DocumentFlags = DocumentFlags(),
    workers: Workers = Workers(),
) -> None:
    """Draft entities for the names that link to nothing, most frequent first, to review and `expand`.

    ```sh
    kbexpand suggest texts/ --kb kb --min-mentions 3 > drafts.jsonl
    ```

    Args:
        documents: The documents, as `link` takes them.
        text: A document given here. It may be repeated.
        format: The form of the drafts, of which `expand` reads jsonl and csv.
        limit: Draft only this many.
        min_mentions: Draft only the names that have this many mentions.
        min_score: A link below this probability counts as none.
    """
    from kbexpand.cli.documents import BatchLinker, DocumentReader
    from kbexpand.cli.formats import drafts_as_csv
    from kbexpand.linking.suggestions import Suggestions
    from kbexpand.store.store import Store

    options = parse(LinkOptions, {"min_score": min_score}, "the flags")
    reader = DocumentReader(documents, text, layout_of(files))
    suggestions = Suggestions()
    for batch in BatchLinker(reader, kb, options, workers, ray).batches():
        for document in batch.documents:
            suggestions.add(document)
    drafts = suggestions.drafts(Store(kb).snapshot(), min_mentions, limit)
    if not drafts:
        log.info("No name that links to nothing is that frequent.")
    if format == "jsonl":
        write_data(b"".join(to_json(draft).encode() + b"\n" for draft in drafts))
    elif format == "csv":
        write_data(drafts_as_csv(drafts))
    else:
        rows = [
            [surface_counts(d).total(), d.name, ", ".join(d.aliases), d.sentences[0].text] for d in drafts
        ]
        show_table(["mentions", "name", "aliases", "a sentence"], rows)
