"""The spaCy component `kbexpand`, which spaCy finds by its entry point."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from kbexpand.integrations.client import Client
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Mention
from kbexpand.records.errors import InputError
from kbexpand.records.mention_types import field

if TYPE_CHECKING:
    from kbexpand.kb.api import KnowledgeBase

NIL = "NIL"
"""What spaCy's own linker gives an entity with no link."""
_NUMBERS = ["CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"]


class Component:
    """Gives each entity of a `Doc` the id that it links to."""

    def __init__(
        self, kb: str, find: bool | None, labels_discard: Sequence[str], options: dict[str, Any]
    ) -> None:
        if not kb:
            raise InputError('give the component a knowledge base or a service: config={"kb": "..."}.')
        self._address = kb
        self._find = find
        self._discarded = labels_discard
        self._options = options
        self._opened: dict[int, KnowledgeBase | Client] = {}
        """By process id: each process of `nlp.pipe` opens the knowledge base, or connects, for itself."""

    @property
    def _kb(self) -> "KnowledgeBase | Client":
        if os.getpid() not in self._opened:
            self._opened[os.getpid()] = self._open()
        return self._opened[os.getpid()]

    def _open(self) -> "KnowledgeBase | Client":
        if self._address.lower().startswith(("http://", "https://")):
            return Client(self._address)
        from kbexpand.kb.api import KnowledgeBase  # Only now: spaCy imports this module for every pipeline.

        return KnowledgeBase(self._address)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": {}}

    def __call__(self, doc: Doc) -> Doc:
        """Return the linked doc."""
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 0) -> Iterator[Doc]:
        """Yield the linked docs. Batches are cut by their length, so `batch_size` is not used."""
        for batch in in_batches(docs):
            given = list(map(self._given, batch))
            documents = [
                {"text": doc.text, "mentions": _offsets(ents)} for doc, ents in zip(batch, given, strict=True)
            ]
            for doc, spans, linked in zip(
                batch, given, self._kb.link(documents, **self._options), strict=True
            ):
                mentions = linked.mentions or []
                pairs = _set_found(doc, mentions) if spans is None else zip(spans, mentions, strict=True)
                for span, mention in pairs:
                    for token in span:
                        token.ent_kb_id_ = mention.link.id if mention.link else NIL
                    doc.user_data[_key(span)] = mention.model_dump(exclude_unset=True)
                yield doc

    def _given(self, doc: Doc) -> list[Span] | None:
        """None if the mentions are to be found."""
        if self._find or (self._find is None and not doc.has_annotation("ENT_IOB")):
            return None
        return [span for span in doc.ents if span.label_ not in self._discarded]


def _key(span: Span) -> str:
    return f"kbexpand {span.start_char} {span.end_char}"


def _mention(span: Span) -> dict[str, Any] | None:
    """It is no lambda, since spaCy pickles it for other processes."""
    return span.doc.user_data.get(_key(span))


def _offsets(spans: list[Span] | None) -> list[dict[str, int]] | None:
    return None if spans is None else [{"start": span.start_char, "end": span.end_char} for span in spans]


def _set_found(doc: Doc, mentions: list[Mention]) -> list[tuple[Span, Mention]]:
    """They take the place of the entities that they overlap. One that ends inside a token gets all of it."""
    found = {}
    for mention in mentions:
        label = field(mention, "type") or "ENTITY"
        span = doc.char_span(mention.start, mention.end, label, alignment_mode="expand")
        if span:
            found[span] = mention
    spans = filter_spans(found)
    covered = {token.i for span in spans for token in span}
    doc.ents = (*spans, *(span for span in doc.ents if covered.isdisjoint(range(span.start, span.end))))
    return [(span, found[span]) for span in spans]


@Language.factory(
    "kbexpand",
    default_config={"kb": "", "find": None, "labels_discard": _NUMBERS, "options": {}},
    assigns=["token.ent_kb_id"],
)
def make_component(
    nlp: Language, name: str, kb: str, find: bool | None, labels_discard: list[str], options: dict[str, Any]
) -> Component:
    """Return the component for a pipeline's settings."""
    Span.set_extension("kbexpand", getter=_mention, force=True)
    return Component(kb, find, labels_discard, options)
