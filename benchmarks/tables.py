"""Match pairs of tables with `kbexpand match` at its defaults, and with other programs.

    PYTHONPATH=benchmarks python -m tables DATA/tables/* [--peers PYTHON] [--only NAME...]

Each folder has rows.csv, catalogue.csv and answers.csv. A row that the answers lack has no match. PYTHON is
the interpreter of an environment that has splink, autofj or both. The baseline is the mean trigram cosine of
the columns, at the threshold that is best for each pair.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from results import Table, add_publish_flag

PEERS = Path(__file__).with_name("table_peers")

Answers = dict[str, set[str]]


def read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def figures(matches: dict[str, str], answers: Answers) -> tuple[float, int]:
    """Return the F1, and the number of wrong matches."""
    right = sum(entity in answers.get(row, ()) for row, entity in matches.items())
    return 200 * right / (len(matches) + len(answers)), len(matches) - right


def best_cut(scored: list[dict[str, str]], answers: Answers) -> dict[str, str]:
    """Return the matches from the threshold that gives the best F1."""
    scores = {float(row["score"]) for row in scored}
    cuts = ({r["id"]: r["match_id"] for r in scored if float(r["score"]) >= least} for least in scores)
    return max(cuts, key=lambda matches: figures(matches, answers))


def measure(command: list[str], folder: Path, answers: Answers, is_tuned: bool) -> tuple[float, int]:
    """Run a program that joins the two tables, and return its `figures`."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "joined.csv")
        files = [folder.resolve() / "rows.csv", folder.resolve() / "catalogue.csv", "--out", out]
        subprocess.run([*command, *files], check=True, stdout=sys.stderr, cwd=scratch)
        joined = [row for row in read(out) if row["match_id"]]
    matches = best_cut(joined, answers) if is_tuned else {row["id"]: row["match_id"] for row in joined}
    return figures(matches, answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="kbexpand, baseline, splink or autofj")
    add_publish_flag(parser)
    options = parser.parse_args()
    scripts = {name: PEERS / f"with_{name}.py" for name in ("baseline", "splink", "autofj")}
    commands = {"kbexpand": [sys.executable, "-m", "kbexpand", "match"]}
    commands["baseline"] = [sys.executable, str(scripts["baseline"])]
    if options.peers:
        commands |= {name: [options.peers, str(scripts[name])] for name in ("splink", "autofj")}
    table = Table("tables", [*(folder.name for folder in options.folders), "mean F1", "wrong matches"])
    for name in options.only or commands:
        f1s = {}
        wrong = 0
        for folder in options.folders:
            answers = defaultdict(set)
            for answer in read(folder / "answers.csv"):
                answers[answer["row"]].add(answer["id"])
            f1s[folder.name], mistakes = measure(commands[name], folder, answers, name == "baseline")
            wrong += mistakes
        table.add(name, f1s | {"mean F1": fmean(f1s.values()), "wrong matches": wrong})
    if options.publish:
        table.publish()


if __name__ == "__main__":
    main()
