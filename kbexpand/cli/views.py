"""Linked documents on a terminal."""

from collections.abc import Sequence

from rich.text import Text

from kbexpand.cli.formats import link_heads, link_rows
from kbexpand.cli.printing import console, show_table
from kbexpand.records.core import Document, Link
from kbexpand.records.errors import harmless
from kbexpand.records.options import LinkOptions
from kbexpand.records.reasons import in_one_line, reasons_of


def show_as_table(documents: Sequence[Document], options: LinkOptions) -> None:
    """Print a row for each mention, without the columns that no row fills."""
    heads = link_heads(options)
    rows = [row for document in documents for row in link_rows(document, options)]
    kept = [n for n, head in enumerate(heads) if head == "mention" or any(row[n] is not None for row in rows)]
    show_table([heads[n] for n in kept], [[row[n] for n in kept] for row in rows])


def show_as_text(documents: Sequence[Document], options: LinkOptions) -> None:
    """Print each text with its mentions as `[mention → id score]`, which stands out without colour too."""
    for number, document in enumerate(documents):
        if number:
            print()
        console().print(_highlighted(document), soft_wrap=True)
        if options.explain:
            _show_reasons(document)


def _show_reasons(document: Document) -> None:
    for mention in document.mentions or ():
        for reason in reasons_of(mention):
            line = f"  {document.text[mention.start : mention.end]}: {in_one_line([reason])}"
            console().print(Text(harmless(line), "dim"), soft_wrap=True)


def _highlighted(document: Document) -> Text:
    text = Text()
    if document.id is not None:
        text.append(harmless(f"{document.id}\n"), "bold")
    written = 0
    for mention in sorted(document.mentions or (), key=lambda mention: (mention.start, -mention.end)):
        surface = harmless(document.text[mention.start : mention.end])
        text.append(harmless(document.text[written : mention.start]))
        text.append("[", "dim")
        text.append(surface, "bold green" if mention.link else "bold yellow")
        text.append(harmless(f" → {_label(mention.link, surface)}]"), "dim")
        written = max(written, mention.end)
    return text.append(harmless(document.text[written:].rstrip()))


def _label(link: Link | None, surface: str) -> str:
    if link is None:
        return "?"
    name = "" if link.name == surface or link.name in link.id else f" ({link.name})"
    return f"{link.id}{name} {link.score:.2f}"
