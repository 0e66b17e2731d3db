"""Write a PBF of random named objects in a grid of 400 towns, to measure `ingest osm` with.

    python benchmarks/generate_extract.py 2000000 generated.osm.pbf

Six in ten are nodes, and the rest are pieces of roads with five nodes each. One in a hundred is a shop of
one chain, and each hundred roads are a route's relation.
"""

import random
import sys

import osmium
from osmium.osm.mutable import Node, Relation, Way

TOWNS, SIDE, NODES_IN_WAY = 20, 0.25, 5
KINDS = [("amenity", "cafe"), ("amenity", "school"), ("shop", "bakery"), ("railway", "station")]


def main(objects: int, path: str) -> None:
    draw, points, roads = random.Random(0), objects * 6 // 10, objects * 4 // 10

    def somewhere() -> tuple[float, float]:
        return 135 + draw.random() * TOWNS * SIDE, 33 + draw.random() * TOWNS * SIDE

    with osmium.SimpleWriter(path) as writer:
        for number in range(1, points + 1):
            name = (
                "".join(chr(0x4E00 + draw.randrange(2000)) for _ in range(4)) if number % 100 else "チェーン"
            )
            tags = dict([("name", name), ("name:en", f"Place {number}"), draw.choice(KINDS)])
            writer.add_node(Node(id=number, location=somewhere(), tags=tags))
        for road in range(roads):
            if road % 4 == 0:
                lon, lat = somewhere()
            lon += 0.001
            for step in range(NODES_IN_WAY):
                writer.add_node(
                    Node(id=points + 1 + road * NODES_IN_WAY + step, location=(lon + step / 5000, lat))
                )
        corner = points + 1 + roads * NODES_IN_WAY
        for n in range((TOWNS + 1) ** 2):
            x, y = divmod(n, TOWNS + 1)
            writer.add_node(Node(id=corner + n, location=(135 + x * SIDE, 33 + y * SIDE)))
        for road in range(roads):
            nodes = [points + 1 + road * NODES_IN_WAY + step for step in range(NODES_IN_WAY)]
            writer.add_way(
                Way(id=road + 1, nodes=nodes, tags={"name": f"{road // 4}号線", "highway": "primary"})
            )
        for town in range(TOWNS**2):
            first = corner + town // TOWNS * (TOWNS + 1) + town % TOWNS
            writer.add_way(
                Way(id=roads + 1 + town, nodes=[first + n for n in (0, 1, TOWNS + 2, TOWNS + 1, 0)])
            )
        for town in range(TOWNS**2):
            tags = {"name": f"第{town}市", "boundary": "administrative", "admin_level": "7"}
            writer.add_relation(Relation(id=town + 1, members=[("w", roads + 1 + town, "outer")], tags=tags))
        for route in range(roads // 100):
            members = [("w", route * 100 + n + 1, "") for n in range(100)]
            tags = {"name": f"Route {route}", "route": "bus"}
            writer.add_relation(Relation(id=TOWNS**2 + 1 + route, members=members, tags=tags))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
