"""What counts, the document's other mentions and geography say for one candidate rather than another.

Each function returns a fact that holds for the better candidate and not for the worse, or else None.
"""

import numpy as np

from kbexpand.linking.places.site import coordinates, kilometres
from kbexpand.linking.reasons.contest import Contest, quoted
from kbexpand.text.folding import folded_key

_NEAR = 400
"""Kilometres within which the scorer takes another place as support."""


def counts_fact(contest: Contest, better: int, worse: int | None) -> str | None:
    """Return that this name has been linked to it more often."""
    matches = contest.candidates.matches
    links = matches[better].links
    surface = quoted(contest.candidates.query.name)
    if worse is None:
        return f"{surface} has been linked to it {_times(links)}" if links else None
    if links > matches[worse].links:
        return f"{surface} has been linked to it {_times(links)}, against {matches[worse].links:,}"
    return None


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def document_fact(contest: Contest, better: int, worse: int | None) -> str | None:
    """Return another name by which the document mentions it."""
    surface = folded_key(contest.surface(contest.mention))
    for other in contest.other_mentions():
        is_same = other.link is not None and other.link.id == contest.entity(better).id
        if is_same and folded_key(contest.surface(other)) != surface:
            return f"the text also calls it {quoted(contest.surface(other))}"
    return None


def geography_fact(contest: Contest, better: int, worse: int | None) -> str | None:
    """Return the nearest of the document's other places, if the worse candidate is over twice as far.

    An address or a preference says more, and the feature's words say it.
    """
    if contest.lead("address", better, worse) > 0 or contest.lead("preferred", better, worse) > 0:
        return None
    entities = [contest.entity(answer) for answer in (better, worse) if answer is not None]
    places = {
        contest.surface(other): (other.link.location.lat, other.link.location.lon)
        for other in contest.other_mentions()
        if other.link and other.link.location and all(other.link.id != entity.id for entity in entities)
    }
    if not places:
        return None
    distances = np.nan_to_num(kilometres(coordinates(entities), np.array(list(places.values()))), nan=np.inf)
    nearest = int(distances[0].argmin())
    distance = distances[0, nearest]
    if distance > _NEAR or (worse is not None and distances[1, nearest] <= 2 * distance):
        return None
    away = "under 1" if distance < 1 else f"{distance:.0f}"
    return f"it lies {away} km from {quoted(list(places)[nearest])}"
