"""Put what a recipe has trained into the package, as the default: a span model, an adapter or the scorer.

python -m recipes.ship MODEL
"""

import argparse
from pathlib import Path

from kbexpand.model.fitted_parts import ship
from kbexpand.model.storage import load_model

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    model = load_model(parser.parse_args().model)
    if model.own_spans:
        ship(model.own_spans, model.description.transformer, "spans")
    elif model.scorer.is_default():
        ship(model.adapter, model.description.transformer, "adapter")
    else:
        model.scorer.ship()
