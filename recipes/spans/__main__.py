"""Make the folders of texts that the default span models are fitted on, one for each base.

    python -m recipes.spans DATA TEXTS EARLIER

DATA has the labelled sets. EARLIER has the released weights, from which the models learn onward. What is
already in TEXTS is kept, so the same command resumes.
"""

import argparse
from pathlib import Path
from random import Random

import torch
from safetensors.torch import load_file, save_file

from kbexpand.files.folders import whole_file
from kbexpand.migrations.span_models import with_new_inputs
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.model.spans.network import SpanModel
from kbexpand.training.spans.run import START, TEXTS
from recipes.spans.mixture import Mixture

_BASES = {"english": ENGLISH_BASE, "multilingual": MULTILINGUAL_BASE}


def prepare(data: Path, texts: Path, earlier: Path) -> None:
    """Write whatever the folder of each base still lacks."""
    mixture = Mixture(data, texts / "tagged")
    for number, (name, base) in enumerate(_BASES.items()):
        folder = texts / name
        folder.mkdir(parents=True, exist_ok=True)
        save_file(_start(earlier, name).state_dict(), folder / START)
        sets = [(listed, counts[number], make) for listed, counts, make in mixture.sets() if counts[number]]
        for listed, count, make in sets:
            path = folder / f"{listed.name}.jsonl"
            if not path.exists():
                groups = make(count, Random(f"{name} {listed.name}"))
                lines = (group.model_dump_json(exclude_unset=True) + "\n" for group in groups)
                whole_file(path, "".join(lines).encode())
                print("Wrote", path, flush=True)
        TEXTS.write(folder, base=base, sets=[listed.model_dump() for listed, _, _ in sets])


def _start(earlier: Path, name: str) -> SpanModel:
    """The released file holds weights that the bases share, and a reader for each."""
    stored = load_file(earlier)
    state = {
        key.replace(f"readers.{name}.", "reader.").removeprefix("shared."): weight
        for key, weight in stored.items()
        if key.startswith(("shared.", f"readers.{name}."))
    }
    model = SpanModel.restored(with_new_inputs(state))
    if name == "multilingual":
        torch.manual_seed(0)
        model.add_types()
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for argument in ("data", "texts", "earlier"):
        parser.add_argument(argument, type=Path)
    options = parser.parse_args()
    prepare(options.data, options.texts, options.earlier)
