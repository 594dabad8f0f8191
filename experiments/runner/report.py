"""Writing an experiment's results as Markdown, CSV and pictures."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

COLOURS = {
    "HJBPINN": "#0072b2",
    "Algorithm 1": "#e69f00",
    "GridDP": "#009e73",
    "PPO": "#d55e00",
    "A2C": "#cc79a7",
}

Rows = Sequence[dict[str, Any]]


def markdown(rows: Rows) -> str:
    def line(cells: Any) -> str:
        texts = (" ".join(str(cell).split()) for cell in cells)
        return "| " + " | ".join(re.sub(r"([|<*`\[\\])", r"\\\1", text) for text in texts) + " |"

    header, rule = line(rows[0]), "|" + "---|" * len(rows[0])
    return "\n".join([header, rule, *(line(row.values()) for row in rows)]) + "\n"


def write_table(path: Path, rows: Rows, caption: str) -> None:
    """Write a captioned Markdown table, and print it."""
    text = f"{caption}\n\n{markdown(rows)}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    print(f"\n{text}\nwrote {path}")


def save_figure(figure: Figure, path: Path, grid: bool = True) -> None:
    for axes in figure.axes * grid:
        axes.grid(alpha=0.25)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"wrote {path}")


def write_csv(path: Path, rows: Rows) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
