"""A corpus's pages as texts for the span model.

Links are not all the mentions of a page: Wikipedia links a name once, and a user may label only the entities
that matter to them. So the shipped model's findings complete them, and what is in doubt teaches nothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

from kbexpand.linking.mentions.name_matching import NameMatcher
from kbexpand.model.passages import description_text
from kbexpand.model.spans.units import Units
from kbexpand.records.core import Entity
from kbexpand.sources.corpus import Page
from kbexpand.sources.evidence import gather, without_evidence
from kbexpand.store.view import View
from kbexpand.text.names import unqualified
from kbexpand.text.words import sentence_starts
from kbexpand.training.spans.catalogues import Catalogues, names_only
from kbexpand.training.spans.labelled import OTHER, TERM, UNSURE, Label, Labelled, without_overlaps

FEWEST_PAGES = 50
"""With fewer, too few can be withheld to show a gain."""
PAGE_CHARACTERS = 8000
"""The rest of a page is not read."""
_EXCERPT = 1600
"""In characters."""
_WITHHELD, _MOST_WITHHELD = 0.2, 100
_SURE = 0.6
"""What the shipped model finds with a higher probability is taken as a mention. The rest is in doubt."""


@dataclass(frozen=True, eq=False)
class Excerpt:
    text: str
    links: list[Label]
    view: View
    """The corpus's entities, as they would be had it never held this page."""


class CorpusTexts:
    def __init__(self, pages: Sequence[Page], entities: Iterable[Entity], source: str) -> None:
        """`source` is the name that the pages' links are counted under."""
        self._entities = {entity.id: entity.model_copy(update={"sentences": []}) for entity in entities}
        self._linked = {page["text"][m["start"] : m["end"]] for page in pages for m in page["mentions"]}
        self._lowered = {surface.lower() for surface in self._linked}
        # With its own links counted, a page would have no unknown name. So each half gets the other's.
        views = [self._view_without(pages[half::2], source) for half in (0, 1)]
        excerpts = [list(self._excerpts(page, views[number % 2])) for number, page in enumerate(pages)]
        count = min(_MOST_WITHHELD, round(_WITHHELD * len(pages)))
        self.withheld = [excerpt for own in excerpts[:count] for excerpt in own[:1]]
        self.taught = [excerpt for own in excerpts[count:] for excerpt in own]
        named = [(unqualified(e.name), e.description or e.name) for e in self._entities.values()]
        namesakes = {name.lower(): about for name, about in named if " " not in name}
        brands = [word for name, _ in named for word in name.split()[:1]]
        self._catalogues = Catalogues(namesakes, [about for _, about in named], brands)

    def _view_without(self, pages: Sequence[Page], source: str) -> View:
        evidence, entities = gather(pages), []
        for entity in self._entities.values():
            own = without_evidence(entity, evidence[entity.id], source) if entity.id in evidence else entity
            counts = {name: links for name, links in own.counts.items() if links}
            entities.append(own.model_copy(update={"id": description_text(own), "counts": counts}))
        return View.of([names_only(entities)])

    def _excerpts(self, page: Page, view: View) -> Iterator[Excerpt]:
        """Whole sentences where it can be. Only those with a link count, as the rest may be unlabelled."""
        text, start = page["text"][:PAGE_CHARACTERS], 0
        cuts = [*sentence_starts(text), len(text)]
        while start < len(text):
            end = max((cut for cut in cuts if start < cut <= start + _EXCERPT), default=start + _EXCERPT)
            inside = [m for m in page["mentions"] if m["start"] < end and m["end"] > start]
            links = without_overlaps(self._label(page["text"], m, start, min(end, len(text))) for m in inside)
            if links and len(Units.of(text[start:end])):
                yield Excerpt(text[start:end], links, view)
            start = end

    def _label(self, text: str, link: dict, start: int, end: int) -> Label:
        if link["start"] < start or link["end"] > end:
            return Label(max(link["start"], start) - start, min(link["end"], end) - start, UNSURE)
        label = Label(
            link["start"] - start, link["end"] - start, self._kind(text[link["start"] : link["end"]])
        )
        entity = self._entities.get(link["entity"])
        return label._replace(name=unqualified(entity.name), about=entity.description) if entity else label

    def _kind(self, surface: str) -> str:
        """'Asthma' is a term too, if the corpus also links 'asthma'."""
        is_term = surface.islower() or (surface.lower() != surface and surface.lower() in self._linked)
        return TERM if is_term else OTHER

    def completed(self, excerpt: Excerpt, found: Iterable[tuple[int, int, float]]) -> Labelled:
        """`found` has the start, end and probability of each span that the shipped model finds."""
        text, units = excerpt.text, Units.of(excerpt.text)
        others = [Label(int(a), int(b), self._kind(text[a:b]) if p > _SURE else UNSURE) for a, b, p in found]
        # What is linked elsewhere may be a mention here too, which nobody linked again.
        matches, _ = NameMatcher(excerpt.view).find(text, units)
        spans = ((int(units.offsets[a, 0]), int(units.offsets[b - 1, 1])) for a, b in matches.spans)
        repeats = [Label(a, b, UNSURE) for a, b in spans if text[a:b].lower() in self._lowered]
        return Labelled(text, without_overlaps([*excerpt.links, *others, *repeats]))

    def with_made_up_catalogue(self, text: Labelled, draw: Random) -> tuple[Labelled, View]:
        """The names that it lacks must be found all the same, but not the terms."""
        held, entities = self._catalogues.draw(text, draw)
        labels = without_overlaps([*held.labels, *text.without_terms().labels])
        return Labelled(text.text, labels), View.of([names_only(entities)] if entities else [])
