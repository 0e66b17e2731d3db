"""Linked documents as GeoJSON."""

from collections.abc import Iterable
from typing import Any

from kbexpand.records.core import OSM_OBJECTS, Document, Link

_OSM = "© OpenStreetMap contributors, ODbL 1.0, https://www.openstreetmap.org/copyright"
_GEONAMES = "GeoNames, CC BY 4.0, https://www.geonames.org"


def to_geojson(documents: Iterable[Document]) -> dict[str, Any]:
    """Return a FeatureCollection with a point for each mention whose link has a location.

    It credits OpenStreetMap and GeoNames wherever it holds their places, as their licences require.
    """
    features = []
    credits = set[str]()
    for number, document in enumerate(documents):
        for mention in document.mentions or ():
            link = mention.link
            if link is None or link.location is None:
                continue
            properties = {
                "document": number if document.id is None else document.id,
                "text": document.text[mention.start : mention.end],
                **mention.model_dump(include={"start", "end", "type", "cluster"}),
                **link.model_dump(exclude={"location"}, exclude_unset=True),
            }
            credit = _credit(link)
            if credit:
                credits.add(credit)
                properties["attribution"] = credit  # Many programs drop a collection's own members.
            point = {"type": "Point", "coordinates": [link.location.lon, link.location.lat]}
            features.append({"type": "Feature", "geometry": point, "properties": properties})
    attribution = {"attribution": "; ".join(sorted(credits))} if credits else {}
    return {"type": "FeatureCollection", **attribution, "features": features}


def _credit(link: Link) -> str | None:
    if any(member.startswith(OSM_OBJECTS) for member in link.members):
        return _OSM
    return _GEONAMES if link.id.startswith("geonames:") else None
