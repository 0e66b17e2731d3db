"""Start `kbexpand serve`, register entities one by one, and link each with the very next request.

python benchmarks/register_and_link.py KB DOCUMENTS.jsonl

It also links the documents over HTTP, so that the service's memory includes real work. Its entities
are deleted at the end, but their marks of deletion stay: give it a copy of a KB that matters.
"""

import json
import secrets
import statistics
import sys
import time
from pathlib import Path

import httpx
from speed.serving import served

ENTITIES = 20


def timed(client: httpx.Client, method: str, path: str, body: object) -> tuple[dict, float]:
    began = time.monotonic()
    answer = client.request(method, path, json=body).raise_for_status().json()
    return answer, time.monotonic() - began


def measure(client: httpx.Client, documents: list[dict]) -> dict[str, float]:
    writes, links, unlinked, linked = [], [], 0, 0
    for _ in range(ENTITIES):
        name = f"Skylark {secrets.token_hex(3).upper()}"
        mention = {"start": 0, "end": len(name)}
        request = {"documents": [{"text": f"{name} reached orbit on Tuesday.", "mentions": [mention]}]}
        unlinked += timed(client, "POST", "/link", request)[0]["documents"][0]["mentions"][0]["link"] is None
        entity = {"name": name, "description": "A weather satellite in polar orbit."}
        writes.append(timed(client, "PUT", f"/entities/{name}", entity)[1])
        answer, seconds = timed(client, "POST", "/link", request)
        links.append(seconds)
        linked += (answer["documents"][0]["mentions"][0]["link"] or {}).get("id") == name
        client.delete(f"/entities/{name}").raise_for_status()
    return {
        "registered": ENTITIES,
        "unlinked_before": unlinked,
        "linked_by_next_request": linked,
        "median_register_ms": round(1000 * statistics.median(writes)),
        "median_link_ms": round(1000 * statistics.median(links)),
        "documents": len(documents),
        "documents_seconds": round(timed(client, "POST", "/link", {"documents": documents})[1], 1),
    }


def main(kb: str, documents: str) -> None:
    began = time.monotonic()
    with served(Path(kb)) as client:
        ready = round(time.monotonic() - began)
        figures = measure(client, list(map(json.loads, Path(documents).read_bytes().splitlines())))
    print(json.dumps({"ready_seconds": ready, **figures}))


if __name__ == "__main__":
    main(*sys.argv[1:])
