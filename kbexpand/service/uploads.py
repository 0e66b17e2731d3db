"""Reading the files that a user opens in the web page."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.service.replies import Refusal
from kbexpand.service.settings import ENCODINGS, UPLOADS
from kbexpand.sources.files import Undecodable
from kbexpand.sources.inputs.columns import Layout, MissingColumns, distinct_keys
from kbexpand.sources.inputs.documents import Reject, read_documents
from kbexpand.sources.inputs.tables import Table, read_table

_ADVICE_OF_FLAGS = re.compile(r"(?<=\. )[A-Z][^.]* --[a-z].*")


def uploaded_documents(name: str, content: bytes, encoding: str, column: str, most: int) -> list[Document]:
    """Return a file's documents, as `link` reads them. `column` holds the texts, if it is a table."""
    layout = Layout(columns=[("text", column)] if column else [], encoding=encoding)
    documents = []
    with _as_file(name, content, encoding) as path:
        for item in islice(read_documents([path], layout), most + 1):
            if isinstance(item, Reject):
                raise InputError(item.error)
            documents.append(item.model_copy(update={"id": name}) if item.id == str(path) else item)
    if not documents:
        raise InputError(f"{name}: has no documents. Choose another file.")
    if len(documents) > most:
        raise InputError(f"{name}: has over {most:,} documents. Split it, or raise --max-items.")
    return documents


def uploaded_table(name: str, content: bytes, encoding: str) -> Table:
    """Return a file's table. A header that is repeated gets its number, so that each can be chosen."""
    with _as_file(name, content, encoding) as path:
        table = read_table(path, Layout(encoding=encoding))
    if not table.rows:
        raise InputError(f"{name}: has no rows below its header. Choose another file.")
    return Table(distinct_keys(table.headers, str), table.rows)


@contextmanager
def _as_file(name: str, content: bytes, encoding: str) -> Iterator[Path]:
    """Give the content as a file. A fault in reading it is told under its name, in the page's terms."""
    suffix = Path(name).suffix.lower()
    if suffix not in UPLOADS:
        raise InputError(f"{name}: the page reads files that end in {', '.join(UPLOADS)}. Save it as one.")
    if encoding not in ENCODINGS:
        raise InputError(f"encoding: give one of {', '.join(ENCODINGS)}.")
    with TemporaryDirectory() as folder:
        path = Path(folder, f"upload{suffix}")
        path.write_bytes(content)
        try:
            content.decode(encoding)
            yield path
        except (UnicodeError, Undecodable):
            raise Refusal(415, f"{name} is not in {ENCODINGS[encoding]}. Choose its encoding.") from None
        except MissingColumns:
            raise InputError(f"{name}: has no header row. Add one, or choose another file.") from None
        except InputError as error:
            raise InputError(in_page_terms(error).replace(str(path), name)) from None


def in_page_terms(error: InputError) -> str:
    """Return an error's message without its closing advice, if that is about the command line's flags."""
    return _ADVICE_OF_FLAGS.sub("Correct the file, and open it again.", str(error))
