"""Streaming the pages of a MediaWiki XML export, of any schema from 0.3."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, ParseError, iterparse
from xml.parsers.expat import errors

import regex

from kbexpand.records.errors import InputError
from kbexpand.sources.files import open_bytes
from kbexpand.sources.wikipedia.site import Site

# Old schemas do not mark redirects. Every language's keyword is in capitals, where its script has them.
_REDIRECT = regex.compile(r"\s*[#＃](?:(?i:redirect)|\p{Lu}{5,}|転送|重定向|넘겨주기)\s*:?\s*\[\[([^\]|]+)")
_FIRST_LINK = regex.compile(r"\[\[([^\]|]+)")
_ENDS_EARLY = {
    errors.codes[message]
    for message in (
        errors.XML_ERROR_NO_ELEMENTS,
        errors.XML_ERROR_UNCLOSED_TOKEN,
        errors.XML_ERROR_PARTIAL_CHAR,
        errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}


@dataclass(frozen=True)
class WikiPage:
    """A page at its newest revision."""

    site: Site
    namespace: int
    title: str
    page_id: int | None
    timestamp: str
    wikitext: str
    redirect: str | None


def read_export(source: Path, name: str | None = None) -> Iterator[WikiPage]:
    """Yield the pages of an export. Messages call it `name`, by default its path."""
    pages = 0
    path = name or str(source)
    with open_bytes(source) as file:
        try:
            for page in _pages(iterparse(file, ("start", "end")), path):
                pages += 1
                yield page
        except (OSError, ParseError) as error:
            if isinstance(error, OSError) or error.code in _ENDS_EARLY:
                fault = f"is truncated or damaged: it breaks off after {pages:,} pages ({error})"
                raise InputError(f"{path} {fault}. Download it again.") from None
            if pages or error.position[0] > 1:
                raise InputError(f"{path} is not well-formed XML ({error}). Download it again.") from None
            raise _not_an_export(path) from None


def _not_an_export(path: str) -> InputError:
    return InputError(
        f"{path} is not a MediaWiki XML export. Give a file such as enwiki-latest-pages-articles.xml.bz2, "
        "and leave out a multistream dump's index."
    )


def _pages(events: Iterator[tuple[str, Element]], path: str) -> Iterator[WikiPage]:
    _, root = next(events)
    if root.tag.rpartition("}")[2] != "mediawiki":
        raise _not_an_export(path)
    site = Site()
    newest = ("", "")
    for event, element in events:
        if event == "start":
            continue
        tag = element.tag.rpartition("}")[2]
        try:
            if tag == "siteinfo":
                site = _site(element)
            elif tag == "revision":
                timestamp = element.findtext("{*}timestamp", "")
                if timestamp >= newest[0]:
                    newest = timestamp, element.findtext("{*}text", "")
                element.clear()  # A page's history can be larger than memory.
            elif tag == "page":
                yield _page(element, site, *newest)
                newest = ("", "")
                root.clear()
        except ValueError as error:
            name = element.findtext("{*}title", "")
            raise InputError(
                f"{path}: the <{tag}> {name!r} is malformed ({error}). Export it again."
            ) from None


def _site(element: Element) -> Site:
    namespaces = element.iterfind("{*}namespaces/{*}namespace")
    return Site(
        name=element.findtext("{*}dbname", ""),
        host=urlsplit(element.findtext("{*}base", "")).netloc,
        capitalises=element.findtext("{*}case") != "case-sensitive",
        namespaces={space.text.lower(): int(space.get("key", "")) for space in namespaces if space.text},
    )


def _page(element: Element, site: Site, timestamp: str, wikitext: str) -> WikiPage:
    title = element.findtext("{*}title", "").strip()
    if not title:
        raise ValueError("it has no title")
    namespace = element.findtext("{*}ns")
    page_id = element.findtext("{*}id")
    mark = element.find("{*}redirect")
    link = _REDIRECT.match(wikitext) if mark is None else _FIRST_LINK.search(wikitext)
    target = (None if mark is None else mark.get("title")) or (link and site.title(link[1]))
    return WikiPage(
        site,
        int(namespace) if namespace else site.namespace(title),
        title,
        int(page_id) if page_id else None,
        timestamp,
        wikitext,
        target,
    )
