"""Made-up documents that name a few places near one another, or just one.

The dev sets are mostly of famous places. Fitted on those alone, the scorer would leave a village unlinked.
"""

import json
from collections.abc import Iterator

import numpy as np

from kbexpand import Document, Entity, Location, Mention
from kbexpand.linking.places.site import kilometres
from kbexpand.records.options import LinkOptions
from kbexpand.store.snapshot import Snapshot
from recipes.tasks.variations import carried

ENGLISH = ["The council met in {}. ", "She now lives in {}. ", "Crews came from {}. ", "We stopped at {}. "]
JAPANESE = ["{}に行きました。", "{}を見て回った。", "次は{}です。", "朝、{}に到着。"]
VISITS = [*ENGLISH, "They travelled to {} by train.", "The next flight is to {}.", "He spent a week in {}."]
OWN_KINDS = ["depot", "lodge", "works", "kitchen", "studio", "farm", "wharf", "clinic"]
SPEAKING_ENGLISH = {"United States", "United Kingdom", "Canada", "Australia", "Ireland", "New Zealand"}
REACH = 50
"""Kilometres."""


def local_stories(view: Snapshot, count: int, random: np.random.Generator) -> Iterator[Document]:
    table = view.entities("id", "name", "extras", "popularity", "lat", "lon").sort_by("id")
    ids = table["id"].to_pylist()
    names = table["name"].to_pylist()
    attributes = [json.loads(extras)["attributes"] for extras in table["extras"].to_pylist()]
    points = np.stack([table[axis].to_numpy() for axis in ("lat", "lon")], axis=1)
    weights = np.sqrt(np.nan_to_num(table["popularity"].to_numpy(), nan=1) + 1)
    weights *= [own["kind"] not in ("country", "admin1", "admin2", "prefecture") for own in attributes]
    weights *= [0.1 if own["kind"] == "park" else 1 for own in attributes]  # Half of the Japanese pool.
    home = weights * [own.get("country", "Canada") in SPEAKING_ENGLISH for own in attributes]
    regions = {(names[n], a.get("country")): n for n, a in enumerate(attributes) if a["kind"] == "admin1"}
    for anchor in random.choice(len(ids), count, p=home / home.sum()):
        near = weights * (kilometres(points, points[[anchor]])[:, 0] < REACH)
        chosen = [anchor, *random.choice(len(ids), random.integers(5), p=near / near.sum())]
        region = regions.get((attributes[anchor].get("admin1"), attributes[anchor].get("country")))
        if region:
            chosen += [region] * (random.random() < 0.4)
            chosen += list(random.choice(len(ids), int(random.random() < 0.3), p=home**3 / (home**3).sum()))
        text = ""
        mentions = []
        for row in random.permutation(list(dict.fromkeys(chosen))):
            name = names[row] + "駅" * (attributes[row]["kind"] == "station" and names[row][-1] != "駅")
            if not regions and random.random() < 0.2:  # The aliases of GeoNames are mostly not English.
                aliases = view.entity_row(ids[row]).entity.aliases
                name = random.choice([name, *(a for a in aliases if name[-1] != "駅" or a[-1] == "駅")])
            elif attributes[row]["kind"] == "admin2" and random.random() < 0.3:
                name = name.removesuffix(" County")
            before, after = random.choice(ENGLISH if regions else JAPANESE).split("{}")
            mentions.append(Mention(start=len(text + before), end=len(text + before + name), entity=ids[row]))
            text += before + name + after
        yield Document(text=text, mentions=mentions)


def among_namesakes(
    view: Snapshot, count: int, random: np.random.Generator
) -> Iterator[tuple[Document, LinkOptions]]:
    """Any one of several places with a name, told apart by an address, or by the request's point or box."""
    groups = view.entities("id", "name", "lat").drop_null().sort_by("id").group_by("name", use_threads=False)
    shared = [ids for ids in groups.aggregate([("id", "list")])["id_list"].to_pylist() if len(ids) > 1]
    sizes = np.sqrt([len(ids) for ids in shared])
    for number in random.choice(len(shared), count, p=sizes / sizes.sum()):
        place, other = (
            view.entity_row(id_).entity for id_ in random.choice(shared[number], 2, replace=False)
        )
        name = place.name
        answer = place.id
        suffix = ""
        options = {}
        way = random.random()
        is_english = "country" in place.attributes and place.name.isascii()
        if way < 0.45 or (is_english and way < 0.55):  # A preference yields to an address.
            lat, lon = dict((place if way < 0.45 else other).location).values()
            spread = random.choice([0.003, 0.1, 1, 4] if is_english else [0.002, 0.02])
            lat, lon = np.clip(random.normal([lat, lon], spread / 2), [-80, -170], [80, 170]).tolist()
            box = (lon - spread, lat - spread, lon + spread, lat + spread)
            options = {"near": {"lat": lat, "lon": lon}} if random.random() < 0.5 else {"bbox": box}
        if way >= 0.45 and is_english:
            suffix = f", {place.attributes.get(random.choice(['admin1', 'admin1', 'country']), 'Canada')}"
        elif way >= 0.45 and place.attributes["kind"] == "station":
            name = random.choice(["JR", "JR中央線", "地下鉄"]) + name.removesuffix("駅") + "駅"
        elif way >= 0.45:  # Its town goes in front. Another town's name there makes another place of it.
            stranger = view.entity_row(shared[random.integers(len(shared))][0]).entity
            owner, answer = (place, answer) if random.random() < 0.6 else (stranger, None)
            name = str(owner.attributes.get("city", ""))[:-1] + name
        before, after = random.choice(ENGLISH if is_english else JAPANESE).split("{}")
        if answer or name != place.name:
            mention = Mention(start=len(before), end=len(before + name), entity=answer)
            yield Document(text=before + name + suffix + after, mentions=[mention]), LinkOptions(**options)


def lone_names(view: Snapshot, count: int, random: np.random.Generator) -> Iterator[Document]:
    """A shared name with nothing beside it. It means each of its places as often as people live there."""
    table = view.entities("id", "name", "popularity").drop_null().sort_by("id")
    groups = table.group_by("name", use_threads=False).aggregate([("id", "list"), ("popularity", "list")])
    shared = [group for group in groups.to_pylist() if len(group["id_list"]) > 1]
    sizes = np.array([sum(group["popularity_list"]) for group in shared]) ** 0.5
    for group in (shared[number] for number in random.choice(len(shared), count, p=sizes / sizes.sum())):
        people = np.array(group["popularity_list"]) + 1
        yield carried(
            [(group["name"], random.choice(group["id_list"], p=people / people.sum()))], random, VISITS
        )


def with_own_places(
    view: Snapshot, count: int, random: np.random.Generator
) -> tuple[list[Entity], list[Document]]:
    """Places that a user registered, often with just a name and a point, among towns that lie anywhere."""
    table = view.entities("id", "name", "lat", "lon").drop_null().sort_by("id").to_pylist()
    places = []
    documents = []
    for number, story in enumerate(local_stories(view, count, random)):
        owner, site = (table[row] for row in random.integers(len(table), size=2))
        kind = random.choice(OWN_KINDS)
        name = f"{owner['name']} {kind.title()}"
        attributes = {"kind": kind} if random.random() < 0.5 else {}
        places.append(
            Entity(
                id=f"own-{number}",
                name=name,
                attributes=attributes,
                location=Location(lat=site["lat"], lon=site["lon"]),
            )
        )
        towns = [(story.text[m.start : m.end], m.entity) for m in story.mentions]
        towns.insert(random.integers(len(towns) + 1), (name, places[-1].id))
        documents.append(carried(towns, random, VISITS))
    return places, documents


def branches(
    view: Snapshot, count: int, random: np.random.Generator
) -> Iterator[tuple[list[Entity], Document]]:
    """A chain's branches around a town. Named with the town, it means the nearest."""
    table = view.entities("id", "name", "lat").drop_null().sort_by("id").to_pylist()
    for first, second in random.integers(len(table), size=(count, 2)):
        town = view.entity_row(table[first]["id"]).entity.model_copy(update={"aliases": []})
        kind = random.choice(OWN_KINDS)
        name = f"{table[second]['name']} {kind.title()}"
        reach = random.choice([0.01, 0.03, 0.1, 1])
        offsets = random.normal(0, reach, (random.choice([2, 4, 12, 40]), 2))
        offsets[np.hypot(*offsets.T).argmin()] *= 0.4
        points = (offsets + list(dict(town.location).values())).clip([-89, -179], [89, 179])
        shops = [
            Entity(id=f"own-{n}", name=name, attributes={"kind": kind}, location=Location(lat=lat, lon=lon))
            for n, (lat, lon) in enumerate(points)
        ]
        nearest = shops[kilometres(points, np.array([list(dict(town.location).values())])).argmin()]
        yield [town, *shops], carried([(name, nearest.id), (town.name, town.id)], random, VISITS)


def owned_spots(
    japan: Snapshot, count: int, random: np.random.Generator
) -> Iterator[tuple[list[Entity], list[Document]]]:
    """A spot with a town's name in front. With a near town's it means the spot, and with a far one's not."""
    table = japan.entities("id", "name", "extras", "lat", "lon").drop_null().sort_by("id")
    points = np.stack([table[axis].to_numpy() for axis in ("lat", "lon")], axis=1)
    ids = table["id"].to_pylist()
    kinds = np.array([json.loads(extras)["attributes"]["kind"] for extras in table["extras"].to_pylist()])
    towns = np.flatnonzero(np.isin(kinds, ["city", "town", "village", "station"]))
    for row in random.choice(np.setdiff1d(np.flatnonzero(kinds != "park"), towns), count):
        rows = row, towns[kilometres(points[towns], points[[row]]).argmin()], random.choice(towns)
        spot, *owners = entities = [japan.entity_row(ids[n]).entity for n in rows]
        if random.random() < 0.5:  # A user's own catalogue gives no address.
            spot.attributes = {"kind": spot.attributes["kind"]}
        if len(set(rows)) == 3:
            names = zip((owner.name + spot.name for owner in owners), (spot.id, None), strict=True)
            yield entities, [carried([name], random, JAPANESE) for name in names]
