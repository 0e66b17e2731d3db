"""Put the scorer of a trained model into the package, as the default.

python -m recipes.ship MODEL
"""

import argparse
from pathlib import Path

from kbexpand.model.storage import load_model

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    load_model(parser.parse_args().model).scorer.ship()
