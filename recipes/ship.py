"""Put what a recipe has trained into the package, as the default: the span model, or else the scorer.

python -m recipes.ship MODEL
"""

import argparse
from pathlib import Path

from kbexpand.model.spans.default import ship_span_model
from kbexpand.model.storage import load_model

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    model = load_model(parser.parse_args().model)
    if model.own_spans:
        ship_span_model(model.own_spans, model.description.transformer)
    else:
        model.scorer.ship()
