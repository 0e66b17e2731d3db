"""The features by which labels speak for and against a mention's candidates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kbexpand.linking.labels.lessons import Lessons, Neighbours, Stretch
from kbexpand.linking.labels.residuals import terms
from kbexpand.linking.labels.sightings import NONE, PADDING, Sighting, padded, probabilities
from kbexpand.linking.labels.tallies import FEW, Tallies, of_entities
from kbexpand.model.labels import TRAITS, Evidence, LabelModel

UNRETRIEVED = -8.0
"""The log odds from which an entity starts if only a label proposes it."""

Columns = dict[str, np.ndarray]
"""Each is [mentions, candidates], or broadcasts to that."""


def taught_log_odds(
    model: LabelModel,
    lessons: Lessons,
    sightings: Sequence[Sighting],
    stretch: Stretch = np.asarray,
    is_outdated: Callable[[int], bool] = lambda number: False,
) -> Iterator[Sighting]:
    """Yield each sighting with the log odds that it has in the light of the labels.

    `is_outdated` tells whether an entity has since got the name of a null label, which is then not heeded.
    """
    for some in lessons.in_batches(sightings):
        near = lessons.nearest(some, stretch)
        nulls = np.unique(near.labels[lessons.answers[near.labels] == NONE]).tolist()
        near = replace(near, heeded=near.heeded & ~np.isin(near.labels, list(filter(is_outdated, nulls))))
        proposed = [with_proposals(each, lessons, row) for each, row in zip(some, near.labels, strict=True)]
        width = max(1, *(len(sighting.ids) for sighting in proposed))
        for sighting, shifts in zip(
            proposed, model.shifts(evidence(lessons, proposed, near, width)), strict=True
        ):
            yield replace(sighting, log_odds=sighting.log_odds + shifts[: len(sighting.ids)])


def with_proposals(sighting: Sighting, lessons: Lessons, nearest: np.ndarray) -> Sighting:
    """Return the sighting with the answers of its nearest labels among its candidates. New ones come last."""
    proposed = lessons.proposed_by(nearest)
    new = [id_ for id_ in proposed if id_ not in sighting.ids]
    ids = [*sighting.ids, *new]
    least = np.array([UNRETRIEVED if id_ in proposed else PADDING for id_ in ids], np.float32)
    log_odds = np.concatenate([sighting.log_odds, least[len(sighting.ids) :]])
    traits = np.concatenate([sighting.traits, np.zeros((len(new), len(TRAITS)), np.float32)])
    return replace(sighting, ids=ids, log_odds=np.maximum(log_odds, least), traits=traits)


def evidence(lessons: Lessons, sightings: Sequence[Sighting], near: Neighbours, width: int) -> Evidence:
    """Return what the label model reads of the first `width` candidates of these mentions."""
    log_odds, traits = padded(sightings, width)
    entities = lessons.numbered([sighting.ids for sighting in sightings], width)
    told = _of_neighbours(lessons, near, entities) | _of_entities(lessons, entities)
    told |= Tallies.of(lessons).shares
    return Evidence(
        log_odds=log_odds,
        opinion=stacked(_of_scorer(log_odds, traits, sightings), log_odds.shape),
        labels=stacked(told, log_odds.shape),
        terms=terms(log_odds, traits),
        residuals=lessons.residuals,
    )


def stacked(columns: Columns, shape: tuple[int, ...]) -> np.ndarray:
    """Return [*shape, columns]."""
    return np.stack([np.broadcast_to(column, shape) for column in columns.values()], -1, dtype=np.float32)


def _of_scorer(log_odds: np.ndarray, traits: np.ndarray, sightings: Sequence[Sighting]) -> Columns:
    """What is known with no labels."""
    shares = probabilities(log_odds)
    named = traits[..., TRAITS.index("known_name")]
    return {
        "log_odds": log_odds.clip(UNRETRIEVED, -UNRETRIEVED) / -UNRETRIEVED,
        "share": shares,
        "best_share": shares.max(axis=1, keepdims=True),
        "none": 1 - shares.sum(axis=1, keepdims=True),
        "named": named,
        "named_rival": named.sum(axis=1, keepdims=True) > named,
        "named_rivals_share": (named * shares).sum(axis=1, keepdims=True) - named * shares,
        "meaning": traits[..., TRAITS.index("meaning")],
        "prior": traits[..., TRAITS.index("exact_prior")],
        "sentence": traits[..., TRAITS.index("sentence")],
        "has_context": np.array([[sighting.context.any()] for sighting in sightings]),
    }


def _of_neighbours(lessons: Lessons, near: Neighbours, entities: np.ndarray) -> Columns:
    """What the nearest labels say, by several measures of nearness."""
    answers = lessons.answers[near.labels][:, None]
    is_answer = answers == entities[..., None]
    was_candidate = lessons.candidates[near.labels][:, None] == entities[..., None, None]
    belief = np.einsum("mcnk,mnk->mcn", was_candidate, lessons.beliefs[near.labels])
    verdicts = {
        "for": is_answer,
        "corrected_to": is_answer * (1 - belief),
        "refused": ~is_answer * belief,
        "other": ~is_answer & (answers != NONE),
        "null": answers == NONE,
    }
    nearness = {
        "same_name": near.same_name,
        "same_context": near.same_name * near.context.clip(min=0) ** 2,
        "near_context": near.same_name * (2 * near.context.clip(min=0)) ** 5,
        "same_surface": near.same_surface,
        "meaning": near.meaning.clip(min=0) ** 4,
        "near_meaning": near.meaning.clip(min=0) ** 12,
        "spelling": near.spelling**6,
        "containment": near.containment**8,
    }
    weights = np.stack(list(nearness.values()), axis=-1)
    columns: Columns = {}
    for verdict, holds in verdicts.items():
        heeded = (holds * near.heeded[:, None]).astype(np.float32)
        sums = np.log1p(heeded @ weights)
        columns |= {f"{verdict}_{measure}": sums[..., at] for at, measure in enumerate(nearness)}
        columns[f"{verdict}_likest_context"] = (heeded * (near.same_name * near.context)[:, None]).max(axis=2)
    against = np.maximum(columns["other_likest_context"], columns["null_likest_context"])
    is_contested = columns["for_same_name"] * (columns["other_same_name"] + columns["null_same_name"]) > 0
    columns["likest_context_lead"] = 4 * is_contested * (columns["for_likest_context"] - against)
    columns["labelled_name"] = near.same_name[:, :1]
    heeded = is_answer * near.heeded[:, None]
    columns["nearest_meaning"] = (heeded * near.meaning[:, None]).max(axis=2)
    columns["nearest_spelling"] = (heeded * near.spelling[:, None]).max(axis=2)
    columns["nearest_context"] = (heeded * near.context[:, None]).max(axis=2)
    return columns


def _of_entities(lessons: Lessons, entities: np.ndarray) -> Columns:
    """How often each candidate has been an answer, and how often the scorer has wrongly thought so."""
    tallies = Tallies.of(lessons)
    times = of_entities(tallies.answered, entities)
    return {
        "answered": np.log1p(times),
        "answered_share": np.sqrt(times / (len(lessons) + FEW)),
        "answered_names": np.log1p(of_entities(tallies.names, entities)),
        "refused": np.log1p(of_entities(tallies.refused, entities)),
    }
