"""A benchmark's table of figures. It is printed row by row, and can be written into docs/results.md."""

import argparse
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

RESULTS = Path(__file__).parents[1] / "docs" / "results.md"


def add_publish_flag(parser: argparse.ArgumentParser) -> None:
    """Give a benchmark the flag `--publish`."""
    parser.add_argument("--publish", action="store_true", help="write the figures into docs/results.md")


class Table:
    """Its name is that of its place in the page, which is marked `<!-- NAME -->` and `<!-- end -->`."""

    def __init__(self, name: str, columns: Sequence[str], publishes_rows: bool = True) -> None:
        """Unless it `publishes_rows`, the page gets only its summary."""
        self._publishes_rows = publishes_rows
        self._name = name
        self._columns = columns
        self._lines: list[str] = []
        self.rows: list[Mapping[str, float]] = []
        self._write(["", *columns])
        self._write(["---"] * (1 + len(columns)))

    def add(self, name: str, figures: Mapping[str, float]) -> None:
        """Add a row. A column that it has no figure for stays empty."""
        self.rows.append(figures)
        self._write(self._cells(name, figures), is_published=self._publishes_rows)

    def summarise(self, name: str, figures: Mapping[str, float]) -> None:
        """Add a row that is not among `rows`."""
        self._write(self._cells(name, figures))

    def column(self, name: str) -> list[float]:
        """Return the figures of the rows that have this one."""
        return [row[name] for row in self.rows if name in row]

    def add_means(self) -> None:
        """Add the mean of each column."""
        self.summarise(
            "**mean**", {name: fmean(self.column(name)) for name in self._columns if self.column(name)}
        )

    def publish(self) -> None:
        """Replace the table's earlier figures in the page."""
        place = re.compile(rf"(<!-- {re.escape(self._name)} -->\n).*?(<!-- end -->)", re.DOTALL)
        lines = "".join(self._lines)
        page, count = place.subn(lambda marks: f"{marks[1]}\n{lines}\n{marks[2]}", RESULTS.read_text())
        if not count:
            raise SystemExit(f"{RESULTS} has no place marked <!-- {self._name} -->. Add one.")
        RESULTS.write_text(page)

    def _cells(self, name: str, figures: Mapping[str, float]) -> list[str]:
        """Whole numbers are counts, and have no decimals."""
        cells = (figures.get(column, "") for column in self._columns)
        return [name, *(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)]

    def _write(self, cells: Sequence[str], is_published: bool = True) -> None:
        line = f"| {' | '.join(cells)} |"
        print(line, flush=True)
        if is_published:
            self._lines.append(f"{line}\n")
