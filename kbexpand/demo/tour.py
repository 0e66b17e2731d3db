"""The demo: ingest, train, expand and serve, then register an entity and link it."""

import logging
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from urllib.parse import quote

import httpx

from kbexpand.pipelines.cluster import connected
from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.pipelines.train import train
from kbexpand.service.launch import serving
from kbexpand.service.settings import Settings
from kbexpand.training.recipe import load_recipe

log = logging.getLogger(__name__)

SAMPLE = Path(__file__).parent
_WORKERS = 2
_NEW = {
    "id": "Project Mercury",
    "name": "Project Mercury",
    "aliases": ["Mercury"],
    "description": "The first American programme of crewed spaceflight, which sent six astronauts into "
    "space in one-seat capsules from 1961 to 1963.",
    "sentences": [
        {"text": "Each Mercury capsule carried one astronaut and splashed down.", "start": 5, "end": 12}
    ],
}
# Each text, its mention, and the right entity.
_CASES = [
    ("Seven test pilots were chosen for Project Mercury in 1959.", "Project Mercury", "Project Mercury"),
    (
        "The Mercury astronauts trained for years before their first crewed flight.",
        "Mercury",
        "Project Mercury",
    ),
    ("Mercury is a small rocky planet, scorched by the nearby Sun.", "Mercury", "Mercury (planet)"),
]


def run() -> bool:
    """Return whether the new entity could not be linked before, and every mention is linked rightly after."""
    with tempfile.TemporaryDirectory(prefix="kbexpand-demo-") as folder, connected(_WORKERS):
        corpus, model, kb = (Path(folder) / name for name in ("sample", "model", "kb"))
        with _stage("Ingest the sample (Ray Data)"):
            ingest_records(
                [SAMPLE / "entities.jsonl"], [SAMPLE / "documents.jsonl"], corpus, workers=_WORKERS
            )
        with _stage("Train the model (Ray Train, DeepSpeed)"):
            train(corpus, model, load_recipe(str(SAMPLE / "recipe.yaml")), workers=_WORKERS)
        with _stage("Expand into a knowledge base (Ray Data)"):
            expand(corpus, kb, str(model), workers=_WORKERS)
        log.info("Serve it (Ray Serve)")
        token = secrets.token_urlsafe()
        with (
            serving(Settings(kb=str(kb)), token, "127.0.0.1", _free_port()) as url,
            httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
        ):
            before = _link(client)
            path = f"/v1/entities/{quote(str(_NEW['id']))}"
            written = client.put(path, json=_NEW, headers={"Authorization": f"Bearer {token}"})
            print(f"\nPUT {path} -> {written.raise_for_status().text}")
            after = _link(client)
    shown = before[0] is None and after == [entity for *_, entity in _CASES]
    print(
        "\nThe new entity is linked, with no retraining or restart." if shown else "\nSome links are wrong."
    )
    return shown


def _link(client: httpx.Client) -> list[str | None]:
    documents = [
        {"text": text, "mentions": [{"start": text.index(name), "end": text.index(name) + len(name)}]}
        for text, name, _ in _CASES
    ]
    answer = client.post("/v1/link", json={"documents": documents}).raise_for_status().json()
    links = [document["mentions"][0]["link"] for document in answer["documents"]]
    print(f"\nPOST /v1/link, at version {answer['kb_version']}")
    for (text, name, _), link in zip(_CASES, links, strict=True):
        print(f"  {text.replace(name, f'[{name}]', 1)}")
        print(f"    -> {link['id']}, score {link['score']:.2f}" if link else "    -> no link")
    return [link and link["id"] for link in links]


@contextmanager
def _stage(title: str) -> Iterator[None]:
    log.info(title)
    began = monotonic()
    yield
    log.info("  took %.0f s", monotonic() - began)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
