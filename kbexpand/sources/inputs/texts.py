"""The text of a PDF, a Word document or a mail."""

import email
import email.policy
import io
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any

from kbexpand.records.errors import InputError
from kbexpand.sources.files import checked, open_bytes
from kbexpand.sources.inputs.grids import reading

PAGE_STARTS = "page_starts"
"""The field of a PDF's document that has the offset at which each page begins."""
_PDF_MARKS = str.maketrans("", "", "\r\x02\ufffe")
"""PDFium ends a line with two characters, and marks where it has joined a hyphenated word."""


def prose(page: str) -> str:
    """Return the visible text of a web page."""
    import html_text

    return html_text.extract_text(page)


def _pdf(path: Path, encoding: str) -> dict[str, Any]:
    import pypdfium2

    with reading(path, "a PDF", "Get a whole copy that needs no password."), open_bytes(path) as file:
        pages = [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(file.read())]
    pages = [page.translate(_PDF_MARKS) + "\n\n" for page in pages]
    if not "".join(pages).strip():
        raise InputError(f"{path} has no text, and may be a scan. Give it one by OCR, as ocrmypdf does.")
    return {"text": "".join(pages), PAGE_STARTS: list(accumulate(map(len, pages[:-1]), initial=0))}


def _word(path: Path, encoding: str) -> dict[str, Any]:
    """The body's paragraphs, with those in tables and text boxes, and with tracked changes accepted."""
    import docx

    with reading(path, "a Word document", "Save it again as .docx."), open_bytes(path) as file:
        body = docx.Document(io.BytesIO(file.read())).element.body
    # A text box is stored twice, the second time as a fallback for older programs.
    paragraphs = body.xpath(".//w:p[not(ancestor::*[local-name() = 'Fallback'])]")
    runs = "./w:r | ./*[not(self::w:del or self::w:moveFrom)]//w:r[not(ancestor::w:txbxContent)]"
    texts = ("".join(run.text for run in paragraph.xpath(runs)) for paragraph in paragraphs)
    return {"text": "\n\n".join(filter(str.strip, texts))}


def _mail(path: Path, encoding: str) -> dict[str, Any]:
    """The subject, and then the body. Attachments are left out."""
    with reading(path, "a mail", "Save it again as .eml."), open_bytes(path) as file:
        message: Any = email.message_from_binary_file(file, policy=email.policy.default)
        subject = str(message["subject"] or "")
        part = message.get_body(("plain", "html"))
        charset = part.get_content_charset(encoding) if part else encoding
        if part and "content-transfer-encoding" in part:  # With a space after it, nothing would be decoded.
            part.replace_header("content-transfer-encoding", part["content-transfer-encoding"].cte)
        body = part.get_payload(decode=True).decode(charset, "surrogateescape") if part else ""
    body = checked(body, str(path), charset).replace("\r\n", "\n")
    body = prose(body) if part and part.get_content_subtype() == "html" else body
    return {"text": "\n\n".join(filter(None, [subject, body]))}


READERS: dict[str, Callable[[Path, str], dict[str, Any]]] = {".pdf": _pdf, ".docx": _word, ".eml": _mail}
"""By a file's ending, what gives the fields of its document. It takes the encoding that the user named."""
