"""The antecedent ranker and the paper's two rules, on the labelled mentions."""

from collections import defaultdict
from collections.abc import Sequence

from kbexpand.evaluation.places.coreference import Clustering, coreference_scores, without_singletons
from kbexpand.linking.places.clusters import chains, same_surface
from kbexpand.linking.places.recognition import given_places
from kbexpand.model.base import Model
from kbexpand.records.core import Document
from kbexpand.records.mention_types import field


def clustering_figures(model: Model, documents: Sequence[Document]) -> dict[str, dict[str, float]]:
    """Return the coreference scores on the mentions that are labelled with a cluster."""
    pairs: defaultdict[str, list[tuple[Clustering, Clustering]]] = defaultdict(list)
    for document in documents:
        labelled = (m for m in document.mentions or () if field(m, "cluster") is not None)
        right = {(m.start, m.end): str(field(m, "cluster")) for m in labelled if not field(m, "by_rule")}
        spans = sorted(right)
        if not spans:
            continue
        systems: dict[str, Sequence[int | None]] = {
            "all singletons": [None] * len(spans),
            "same surface": same_surface([document.text[slice(*span)] for span in spans]),
        }
        places = given_places(model, document.text, spans)
        if places:
            systems["ranker"] = places.antecedents(spans)
        for name, antecedents in systems.items():
            pairs[name].append((dict(right.items()), dict(zip(spans, chains(antecedents), strict=True))))
    figures = {name: coreference_scores(clusterings) for name, clusterings in pairs.items()}
    for name, clusterings in pairs.items():
        kept = ((without_singletons(right), without_singletons(proposed)) for right, proposed in clusterings)
        figures[f"{name}, singletons left out"] = coreference_scores(kept)
    return figures
