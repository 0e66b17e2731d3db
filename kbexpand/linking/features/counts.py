"""What has been counted of each candidate, and what is known of the mention itself."""

import numpy as np

from kbexpand.linking.features.pairs import Columns, Pairs
from kbexpand.store.view import View
from kbexpand.text.folding import fold


def count_features(pairs: Pairs, view: View) -> Columns:
    queries, entities = pairs.queries, pairs.entities
    links, named, exact_links = (pairs.matches[name] for name in ("links", "named", "exact_links"))
    totals = pairs.of_entities(entity.links for entity in entities)
    weights = pairs.of_entities(e.links if e.popularity is None else e.popularity for e in entities)
    is_rival = pairs.named | ~pairs.over_query(np.logical_or, pairs.named)
    heaviest = pairs.over_query(np.maximum, np.nan_to_num(weights) * is_rival)
    exact = [view.name_matches(query.name) for query in queries]
    inexact = [a not in own for c, own in zip(pairs.retrieved, exact, strict=True) for a in c.addresses]
    return {
        "variant": ((named + links) > 0) & inexact,
        "surface_links": np.log1p(links),
        "prior": links / (pairs.over_query(np.add, links) + 1),
        "exact_prior": exact_links / (pairs.over_query(np.add, exact_links) + 1),
        "usual_surface": links / (np.nan_to_num(totals) + 1),
        "name_links": np.log1p(pairs.over_query(np.add, links)),
        "links": np.log1p(np.nan_to_num(totals)),
        # An unknown weight is not a low one: it gets no penalty, and its own flag.
        "popularity": np.nan_to_num(np.log((weights + 1) / (heaviest + 1))).clip(-8, 2),
        "prior_unknown": np.isnan(totals),
        "static": pairs.of_entities(entity.static for entity in entities),
        "described": pairs.of_entities(entity.described for entity in entities),
        "sentences": np.log1p(pairs.of_entities(entity.sentences for entity in entities)),
        "evidence": np.log1p(pairs.of_entities(entity.evidence for entity in entities).clip(max=16)),
        "given": pairs.of_queries(query.listed is not None for query in queries),
        "rivals": np.log(pairs.over_query(np.add, pairs.named.astype(int)).clip(min=1)),
        "namesakes": np.log1p(pairs.over_query(np.add, named)),
        "capitalised": pairs.of_queries(not query.surface[:1].islower() for query in queries),
        "upper_surface": pairs.of_queries(query.surface.isupper() for query in queries),
        "surface_words": np.log1p(pairs.of_queries(len(fold(query.name)) for query in queries)),
        "surface_parts": np.log1p(pairs.of_queries(len(query.parts) for query in queries)),
    }
