"""The flags of the commands that ask for labels, store them and withdraw them."""

from pathlib import Path
from typing import Any

from kbexpand.cli import reviewing
from kbexpand.cli.flags.shared import REPEATED, add_json, add_layout, with_kb
from kbexpand.cli.flags.values import positive


def add_review(commands: Any) -> None:
    examples = (
        "texts/ --kb kb --limit 50 --out review.csv",
        "texts/ --kb kb --out review.csv --ask http://localhost:8080/v1 --ask-model NAME",
    )
    parser = with_kb(commands, reviewing.review, *examples)
    add = parser.add_argument
    add("documents", type=Path, nargs="*", metavar="DOCS", help="as `link` takes them")
    add("--text", help="a document given here; may repeat", **REPEATED)
    add("--out", type=Path, required=True, metavar="FILE", help="the CSV file to write")
    add("--limit", type=positive(int), default=50, metavar="N", help="of questions; default: %(default)s")
    add("--ask", metavar="URL", help="send the questions to this OpenAI-compatible endpoint")
    add("--ask-model", metavar="NAME", help="the language model there that is to answer them")
    add_json(parser)
    add_layout(parser, "text=Body")
    parser.set_defaults(gpus=None)


def add_forget(commands: Any) -> None:
    parser = with_kb(commands, reviewing.forget, "--model-labelled --kb kb")
    parser.add_argument("ids", nargs="*", metavar="ID", help="of a label, as `export --labels` shows it")
    parser.add_argument("--model-labelled", action="store_true", help="all that language models gave")
    add_json(parser)
