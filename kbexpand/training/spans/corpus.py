"""The stage of `train` that adapts the shipped span model to a corpus's pages.

Links are not all the mentions of a page: Wikipedia links a name once, and a user may label only the entities
that matter to them. So the shipped model's findings complete them, and what is in doubt teaches nothing.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from random import Random

import numpy as np

from kbexpand.linking.mentions.name_matching import NameMatcher
from kbexpand.model.base import Model
from kbexpand.model.passages import description_text
from kbexpand.model.spans.units import Units
from kbexpand.records.core import Entity
from kbexpand.sources.corpus import Page
from kbexpand.sources.evidence import gather, without_evidence
from kbexpand.store.view import View
from kbexpand.text.names import unqualified
from kbexpand.training.recipe import Recipe
from kbexpand.training.schedule import Position
from kbexpand.training.spans.catalogues import Catalogues, names_only
from kbexpand.training.spans.examples import ExampleMaker, SpanExample, found_in, span_f1
from kbexpand.training.spans.labelled import OTHER, TERM, UNSURE, Label, Labelled, without_overlaps
from kbexpand.training.spans.objective import SpanObjective
from kbexpand.training.spans.variants import retyped

FEWEST_PAGES = 50
"""With fewer, too few can be withheld to show a gain."""
PAGE_CHARACTERS = 8000
"""The rest of a page is not read."""
_EXCERPT = 1600
"""In characters."""
_WITHHELD = 0.2
_MOST_WITHHELD = 100
_TOLERANCE = 2.0
"""The points of F1 that finding names with no knowledge base may lose."""


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A part of a page, with only its links as labels."""

    linked: Labelled
    view: View
    """The corpus's entities, as they would be had it never held this page."""


class CorpusTexts:
    """A corpus's pages, cut into excerpts of which some are withheld."""

    def __init__(self, pages: Sequence[Page], entities: Iterable[Entity], source: str) -> None:
        """`source` is the name that the pages' links are counted under."""
        self._entities = {entity.id: entity.model_copy(update={"sentences": []}) for entity in entities}
        self._linked = {page["text"][m["start"] : m["end"]] for page in pages for m in page["mentions"]}
        self._lowered = {surface.lower() for surface in self._linked}
        # With its links counted, a page would have no unknown name. So each half gets the other's.
        views = [self._view_without(pages[half::2], source) for half in (0, 1)]
        excerpts = [list(self._excerpts(page, views[number % 2])) for number, page in enumerate(pages)]
        count = min(_MOST_WITHHELD, round(_WITHHELD * len(pages)))
        self.withheld = [excerpt for of_page in excerpts[:count] for excerpt in of_page[:1]]
        self.taught = [excerpt for of_page in excerpts[count:] for excerpt in of_page]
        named = [(unqualified(e.name), e.description or e.name) for e in self._entities.values()]
        self._catalogues = Catalogues(
            namesakes={name.lower(): about for name, about in named if " " not in name},
            descriptions=[about for _, about in named],
            names=[name for name, _ in named],
            terms=sorted(surface for surface in self._linked if surface.islower()),
        )

    def _view_without(self, pages: Sequence[Page], source: str) -> View:
        evidence = gather(pages)
        entities = []
        for entity in self._entities.values():
            if entity.id in evidence:
                entity = without_evidence(entity, evidence[entity.id], source)
            counts = {name: links for name, links in entity.counts.items() if links}
            entities.append(entity.model_copy(update={"id": description_text(entity), "counts": counts}))
        return names_only(entities)

    def _excerpts(self, page: Page, view: View) -> Iterator[Excerpt]:
        """Only those with a link count, as the rest may be unlabelled."""
        links = without_overlaps(self._label(page["text"], link) for link in page["mentions"])
        for text in Labelled(page["text"][:PAGE_CHARACTERS], links).excerpts(_EXCERPT):
            if text.labels:
                yield Excerpt(text, view)

    def _label(self, text: str, link: dict) -> Label:
        label = Label(link["start"], link["end"], self._kind(text[link["start"] : link["end"]]))
        entity = self._entities.get(link["entity"])
        return label._replace(name=unqualified(entity.name), about=entity.description) if entity else label

    def _kind(self, surface: str) -> str:
        """'Asthma' is a term too, if the corpus also links 'asthma'."""
        is_term = surface.islower() or (surface.lower() != surface and surface.lower() in self._linked)
        return TERM if is_term else OTHER

    def completed(self, excerpt: Excerpt, found: Sequence[Label]) -> Labelled:
        """Return its links, with the spans and the types that the shipped model `found`."""
        text = excerpt.linked.text
        types = {label[:2]: label.types for label in found}
        links = [link._replace(types=types.get(link[:2], ())) for link in excerpt.linked.labels]
        others = [x._replace(kind=self._kind(text[x.start : x.end])) if x.is_name else x for x in found]
        # What is linked elsewhere may be a mention here too, which nobody linked again.
        units = Units.of(text)
        matches, _ = NameMatcher(excerpt.view).find(text, units)
        spans = ((int(units.offsets[a, 0]), int(units.offsets[b - 1, 1])) for a, b in matches.spans)
        repeats = [Label(a, b, UNSURE) for a, b in spans if text[a:b].lower() in self._lowered]
        return Labelled(text, without_overlaps([*links, *others, *repeats]))

    def with_made_up_catalogue(self, text: Labelled, draw: Random) -> tuple[Labelled, View]:
        """Return it retyped, and a catalogue. The names that this lacks must be found, but not the terms."""
        held, entities = self._catalogues.draw(text, draw)
        labels = without_overlaps([*held.labels, *text.without_terms().labels])
        return retyped(Labelled(text.text, labels), draw), names_only(entities)


class SpanAdaptation(SpanObjective):
    """Half of the excerpts are read against the corpus's entities, and half against a made-up catalogue."""

    def __init__(self, model: Model, recipe: Recipe, texts: CorpusTexts, position: Position) -> None:
        start = copy.deepcopy(model.spans)
        start.add_reader(model.config.shape.width)
        super().__init__(start, recipe.spans, recipe, len(texts.taught))
        self._shipped = [model.shipped_spans.to(model.device)]  # In lists, so that they are no submodules.
        self._model = [model]
        self.new_parts = () if model.shipped_spans.reader else ("reader.",)
        self._texts = texts
        self._position = position
        self._make = ExampleMaker(model)
        self._completed = cache(self._complete)

    def _complete(self, excerpt: Excerpt) -> Labelled:
        (example,) = self._make([(excerpt.linked, excerpt.view)])
        return self._texts.completed(excerpt, found_in(self._shipped[0], example))

    def example(self, index: int, random: np.random.Generator) -> SpanExample:
        """Return an excerpt, half of the time with a made-up catalogue in place of the real one."""
        excerpt = self._texts.taught[index]
        draw = Random(int(random.integers(2**32)))
        text = self._completed(excerpt)
        if draw.random() < 0.5:
            return self._make([self._texts.with_made_up_catalogue(text, draw)])[0]
        return self._make([(text, excerpt.view)])[0]

    @cached_property
    def _dev(self) -> tuple[list[SpanExample], list[SpanExample], float]:
        """The withheld texts with the corpus's entities and with none, and the least F1 allowed with none."""
        withheld = self._texts.withheld
        known = self._make((self._completed(excerpt), excerpt.view) for excerpt in withheld)
        unknown = self._make((self._completed(excerpt).without_terms(), View.of([])) for excerpt in withheld)
        return known, unknown, span_f1(self._shipped[0], unknown) - _TOLERANCE

    def dev_loss(self) -> float:
        """One less the F1 on the withheld pages. A model that has forgotten unknown names gets the worst."""
        known, unknown, least = self._dev
        self.eval()
        loss = 1 - span_f1(self.part, known) / 100 if span_f1(self.part, unknown) >= least else 1.0
        self.train()
        return loss

    def publish(self) -> None:
        """Until a step has done better than the shipped model, the model stores none."""
        if self._position.step:
            self._model[0].keep_spans(copy.deepcopy(self.part).eval().cpu())
