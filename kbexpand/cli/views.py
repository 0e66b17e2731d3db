"""Linked documents and draft entities, for the eye."""

from collections.abc import Sequence

from kbexpand.cli.formats import link_heads, link_rows
from kbexpand.cli.printing import console, show_table
from kbexpand.records.core import Document, Entity, Link, surface_counts
from kbexpand.records.errors import harmless
from kbexpand.records.options import LinkOptions
from kbexpand.records.reasons import in_one_line, reasons_of


def _show_table(documents: Sequence[Document], wanted: LinkOptions) -> None:
    columns = zip(link_heads(wanted), *link_rows(documents, wanted), strict=True)
    filled = [
        column for column in columns if column[0] == "mention" or any(c is not None for c in column[1:])
    ]
    heads, *rows = zip(*filled, strict=True)
    show_table(heads, rows)


def _show_text(documents: Sequence[Document], wanted: LinkOptions) -> None:
    """As `[mention → id score]`, which stands out without colour too."""
    from rich.text import Text

    for number, document in enumerate(documents):
        text, written = Text("\n" * bool(number)), 0
        if document.id is not None:
            text.append(harmless(f"{document.id}\n"), "bold")
        for mention in sorted(document.mentions or (), key=lambda mention: (mention.start, -mention.end)):
            text.append(harmless(document.text[written : mention.start]))
            link, surface = mention.link, harmless(document.text[mention.start : mention.end])
            text.append("[", "dim").append(surface, "bold green" if link else "bold yellow")
            text.append(harmless(f" → {_label(link, surface)}]") if link else " → ?]", "dim")
            written = max(written, mention.end)
        console().print(text.append(harmless(document.text[written:].rstrip())), soft_wrap=True)
        if wanted.explain:
            _show_reasons(document)


def _show_reasons(document: Document) -> None:
    from rich.text import Text

    for mention in document.mentions or ():
        surface = document.text[mention.start : mention.end]
        for reason in reasons_of(mention):
            line = f"  {surface}: {in_one_line([reason])}"
            console().print(Text(harmless(line), "dim"), soft_wrap=True)


def _label(link: Link, surface: str) -> str:
    name = "" if link.name == surface or link.name in link.id else f" ({link.name})"
    return f"{link.id}{name} {link.score:.2f}"


VIEWS = {"table": _show_table, "text": _show_text}


def show_drafts(drafts: Sequence[Entity]) -> None:
    rows = [[surface_counts(d).total(), d.name, ", ".join(d.aliases), d.sentences[0].text] for d in drafts]
    show_table(["mentions", "name", "aliases", "a sentence"], rows)
