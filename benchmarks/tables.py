"""Match pairs of tables with `kbexpand match` at its defaults, and with other programs.

    PYTHONPATH=benchmarks python -m tables DATA/tables/* [--peers PYTHON] [--only NAME...]

Each folder has rows.csv, catalogue.csv and answers.csv. A row that the answers lack has no match. PYTHON is
the interpreter of an environment that has splink, autofj or both. The baseline is the mean trigram cosine of
the columns, at the threshold that is best for each pair. Seconds are processor time, with the start-up.
"""

import argparse
import csv
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

PEERS = Path(__file__).with_name("table_peers")

Answers = dict[str, set[str]]


def read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def figures(matches: dict[str, str], answers: Answers) -> tuple[float, int, int]:
    """Return the F1, and the numbers of right and of wrong matches."""
    right = sum(entity in answers.get(row, ()) for row, entity in matches.items())
    return 200 * right / (len(matches) + len(answers)), right, len(matches) - right


def best_cut(scored: list[dict[str, str]], answers: Answers) -> dict[str, str]:
    """Return the matches from the threshold that gives the best F1."""
    scores = {float(row["score"]) for row in scored}
    cuts = ({r["id"]: r["match_id"] for r in scored if float(r["score"]) >= least} for least in scores)
    return max(cuts, key=lambda matches: figures(matches, answers))


def measure(
    command: list[str], folder: Path, answers: Answers, is_tuned: bool
) -> tuple[float, int, int, float]:
    """Run a program that joins the two tables. Return its figures, and then its seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "joined.csv")
        files = [folder.resolve() / "rows.csv", folder.resolve() / "catalogue.csv", "--out", out]
        subprocess.run([*command, *files], check=True, stdout=sys.stderr, cwd=scratch)
        joined = [row for row in read(out) if row["match_id"]]
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    matches = best_cut(joined, answers) if is_tuned else {row["id"]: row["match_id"] for row in joined}
    return *figures(matches, answers), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def lines_of(script: Path) -> int:
    """Return the number of its lines of code."""
    return sum(not line.startswith(('"""', "#")) for line in script.read_text().splitlines() if line.strip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="kbexpand, baseline, splink or autofj")
    options = parser.parse_args()
    scripts = {name: PEERS / f"with_{name}.py" for name in ("baseline", "splink", "autofj")}
    commands = {"kbexpand": [sys.executable, "-m", "kbexpand", "match"]}
    commands["baseline"] = [sys.executable, str(scripts["baseline"])]
    if options.peers:
        commands |= {name: [options.peers, str(scripts[name])] for name in ("splink", "autofj")}
    print(f"{'':10}{'':14}{'f1':>7}{'right':>7}{'wrong':>7}{'seconds':>9}{'lines':>7}")
    for name in options.only or commands:
        f1s = []
        for folder in options.folders:
            answers = defaultdict(set)
            for answer in read(folder / "answers.csv"):
                answers[answer["row"]].add(answer["id"])
            f1, right, wrong, seconds = measure(commands[name], folder, answers, name == "baseline")
            f1s.append(f1)
            print(f"{name:10}{folder.name:14}{f1:7.1f}{right:7}{wrong:7}{seconds:9.0f}", flush=True)
        lines = lines_of(scripts[name]) if name in scripts else 1
        print(f"{name:10}{'mean':14}{fmean(f1s):7.1f}{lines:30}", flush=True)


if __name__ == "__main__":
    main()
