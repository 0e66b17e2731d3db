"""The first stage: a document's mentions, given or found, with the types of those that are places."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kbexpand.linking.mentions.finding import Found, likeliest, worth_linking
from kbexpand.linking.places.recognition import found_places, given_places, place_types
from kbexpand.model.base import Model
from kbexpand.model.batch import Span, without_overlaps
from kbexpand.model.spans.coreference import Places
from kbexpand.records import mention_types
from kbexpand.records.core import Document, Mention
from kbexpand.store.view import View


@dataclass(frozen=True, eq=False)
class Detected:
    """One document's mentions. The lists have an entry for each. Those that were found may still overlap."""

    text: str
    mentions: list[Mention]
    types: list[str | None]
    antecedents: list[int | None]
    found: Mapping[Span, Found] = field(default_factory=dict)
    """What is known of each mention of a raw text. It is empty if the mentions were given."""
    trusted: bool = False
    """Whether the types and antecedents are the document's labels."""
    tentative: bool = False
    """Whether the types hold only for the mentions that get no link."""

    @classmethod
    def untyped(cls, text: str, mentions: list[Mention]) -> "Detected":
        """Return mentions of which nothing more is known."""
        return cls(text, mentions, [None] * len(mentions), [None] * len(mentions))

    @property
    def spans(self) -> list[Span]:
        """Where each mention starts and ends."""
        return list(map(_span, self.mentions))

    def surface(self, mention: Mention, longest: int) -> str:
        """Return what to look up for one of its mentions, cut to so many characters."""
        found = self.found.get(_span(mention))
        if found and found.form:
            return found.form
        return self.text[mention.start : min(mention.end, mention.start + longest)].strip()

    def only(self, numbers: Sequence[int]) -> "Detected":
        """Return just these of its mentions."""
        moved: dict[int | None, int] = {old: new for new, old in enumerate(numbers)}
        return replace(
            self,
            mentions=[self.mentions[number] for number in numbers],
            types=[self.types[number] for number in numbers],
            antecedents=[moved.get(self.antecedents[number]) for number in numbers],
        )


def given_mentions(model: Model, document: Document, trusted: bool) -> Detected:
    """With `trusted`, mentions that are labelled with a `cluster` keep it, and their `type`."""
    mentions = document.mentions or []
    if trusted and any(mention_types.field(mention, "cluster") is not None for mention in mentions):
        return _labelled(document.text, mentions)
    detected = Detected.untyped(document.text, mentions)
    places = given_places(model, document.text, detected.spans) if mentions else None
    return _typed(detected, places) if places else detected


def found_mentions(
    model: Model, view: View, text: str, found: dict[Span, Found], every_name: bool
) -> Detected:
    """Return those of a raw text's spans that are worth linking."""
    names = {span: found[span] for span in found if every_name and found[span].is_name}
    worth = worth_linking(model, found)
    spans = likeliest(worth_linking(model, {s: f._replace(is_match=False) for s, f in worth.items()}))
    places = found_places(model, text, worth, spans)
    if places:
        found = found | dict.fromkeys(places.found, Found(1.0))
        kept = {span: found[span] for span in _with_places(spans, places.found, text, view)}
        return _typed(_at(text, names | _matches_beside(places.found, worth) | kept), places)
    detected = _at(text, names | worth)
    types = place_types(model, text, detected.found)
    return replace(
        detected, types=list(map(types.get, detected.spans)), tentative=bool(model.shipped_spans.types)
    )


def _at(text: str, found: dict[Span, Found]) -> Detected:
    mentions = [Mention(start=start, end=end) for start, end in sorted(found)]
    return replace(Detected.untyped(text, mentions), found=found)


def _typed(detected: Detected, heads: Places) -> Detected:
    spans = detected.spans
    types = list(map(heads.types.get, spans))
    places = sorted((number for number, kind in enumerate(types) if kind), key=spans.__getitem__)
    antecedents = list(detected.antecedents)
    for number, earlier in zip(places, heads.antecedents([spans[n] for n in places]), strict=True):
        antecedents[number] = None if earlier is None else places[earlier]
    return replace(detected, types=types, antecedents=antecedents)


def _span(mention: Mention) -> Span:
    return mention.start, mention.end


def _with_places(spans: list[Span], places: list[Span], text: str, view: View) -> list[Span]:
    """What the place heads found gives way only to a longer name that is known.

    The heads were trained on their user's text, so they alone judge the unknown words in lower case.
    """
    known = [span for span in spans if view.name_matches(text[slice(*span)])]
    others = [span for span in spans if not text[slice(*span)].islower()]
    ordered = sorted(places + known, key=lambda span: span[0] - span[1]) + others
    return [ordered[number] for number in without_overlaps(ordered, range(len(ordered)))]


def _matches_beside(places: list[Span], found: dict[Span, Found]) -> dict[Span, Found]:
    """The matches that overlap no place. The mention model judges those, as it does without place heads."""
    return {
        (start, end): known
        for (start, end), known in found.items()
        if known.is_match and not any(start < last and first < end for first, last in places)
    }


def _labelled(text: str, mentions: list[Mention]) -> Detected:
    last: dict[str, int] = {}
    antecedents: list[int | None] = [None] * len(mentions)
    for number in sorted(range(len(mentions)), key=lambda n: _span(mentions[n])):
        cluster = mention_types.field(mentions[number], "cluster")
        if cluster is not None:
            antecedents[number] = last.get(str(cluster))
            last[str(cluster)] = number
    types = [
        next((kind for kind in mention_types.labelled_types(mention) if kind in mention_types.TYPES), None)
        for mention in mentions
    ]
    return Detected(text, mentions, types, antecedents, trusted=True)
