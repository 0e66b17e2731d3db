"""`ingest` and `expand` on all of the Wikipedia data against a tenth of it.

The encoder is tiny, so that its steady cost hides nothing that grows faster than the corpus.
"""

from speed.workshop import Ratios, Workshop, command


def measure(workshop: Workshop) -> Ratios:
    whole = workshop.data / "wiki/entities.jsonl.zst", workshop.data / "wiki/documents"
    figures: dict[str, list[dict[str, float]]] = {"ingest": [], "expand": []}
    for files in (whole, workshop.tenth_of_wiki()):
        with workshop.scratch() as folder:
            figures["ingest"].append(workshop.ingest(*files, corpus := folder / "corpus"))
            arguments = "--kb", folder / "kb", "--model", workshop.tiny_base()
            figures["expand"].append(command("expand", corpus, *arguments))
    for name, (large, small) in figures.items():
        for unit in ("seconds", "peak_gb"):
            yield f"{unit} of {name} at 590,000 entities, and at 59,000", large[unit], small[unit]
