"""Those of the figures for places that the documents have labels for."""

from collections.abc import Sequence
from typing import Any

from kbexpand.evaluation.answers import osm_ids
from kbexpand.evaluation.outcomes import Outcome, outcomes
from kbexpand.evaluation.places.baselines import baseline_outcomes, exact_name, name_cosine
from kbexpand.evaluation.places.clustering import clustering_figures
from kbexpand.evaluation.places.locating import locating_figures
from kbexpand.evaluation.places.spans import found_spans, span_figures
from kbexpand.model.base import Model
from kbexpand.records.core import Document
from kbexpand.records.mention_types import TYPES, labelled_types
from kbexpand.store.view import View


def place_figures(
    model: Model, view: View, documents: Sequence[Document], linked: Sequence[Outcome]
) -> dict[str, Any]:
    """Return those figures of places that the documents have labels for."""
    mentions = [m for document in documents for m in document.mentions or ()]
    figures = dict[str, Any]()
    if any(kind in TYPES for mention in mentions for kind in labelled_types(mention)):
        figures["spans"] = span_figures(documents, found_spans(model, view, documents))
    clustering = clustering_figures(model, documents)
    if clustering:
        figures["coreference"] = clustering
    if any(map(osm_ids, mentions)) or any(outcome.kilometres is not None for outcome in linked):
        figures["locating"] = locating_figures(linked)
    return figures


def compare_linkers(model: Model, view: View, documents: Sequence[Document]) -> dict[str, Any]:
    """Return the figures of this linker beside those of two simple ones."""
    linkers = {
        "exact name": baseline_outcomes(exact_name(view), view, documents),
        "name cosine": baseline_outcomes(name_cosine(model, view), view, documents),
        "kbexpand": outcomes(model, view, documents),
    }
    each = ((name, locating_figures(list(found))) for name, found in linkers.items())
    return {f"{name}, {scope}": row for name, rows in each for scope, row in rows.items()}
