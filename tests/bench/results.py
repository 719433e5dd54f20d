"""A figure, its target, and how both are written."""

import json
import math
import operator
from dataclasses import asdict, dataclass
from pathlib import Path

COMPARISONS = {"≥": operator.ge, "≤": operator.le}


@dataclass
class Figure:
    """One row of a table. `base` is what `value` is set beside, in the same unit and from the same run.

    A target is "≥" or "≤" and a number: "≥ 3x" is of the ratio, and "≤ 15" of the value itself.
    """

    table: str
    title: str
    unit: str
    value: float
    base: float | None = None
    target: str | None = None
    # The median of each round's own ratio, where there are rounds.
    ratio: float | None = None
    # Further columns, by heading.
    more: dict[str, str] | None = None
    # Whether the row has missed a condition besides its number.
    is_spoilt: bool = False

    def __post_init__(self):
        if self.ratio is None and self.base:
            self.ratio = self.value / self.base

    @property
    def limit(self):
        return float(self.target.split()[1].removesuffix("x"))

    @property
    def is_met(self):
        if self.target is None:
            return None
        judged = self.ratio if self.target.endswith("x") else self.value
        return COMPARISONS[self.target[0]](judged, self.limit) and not self.is_spoilt

    def cells(self):
        target = ""
        if self.target:
            limit = self.target.replace("x", "×") if self.target.endswith("x") else f"{self.target} {self.unit}"
            target = f"{limit}: {'met' if self.is_met else '**missed**'}"
        numbers = {"value": quantity(self.value, self.unit), "base": quantity(self.base, self.unit)}
        return numbers | {"title": self.title, "ratio": quantity(self.ratio, "×"), "target": target} | (self.more or {})


GROWTH = {"base": "CPU", "value": "At ten times", "ratio": "Growth"}
# The headings of each table's figures.
TABLES = {
    "broker": {"value": "Busway", "base": "RabbitMQ", "ratio": "Ratio"},
    "features": {"value": "With it", "base": "Without", "ratio": "Ratio"},
    "operator": {"value": "Busway", "base": "Floor", "ratio": "Ratio"},
    "growth": GROWTH,
    "commands": GROWTH,
}


def quantity(number, unit):
    """With three significant digits."""
    if number is None:
        return ""
    decimals = 2 - math.floor(math.log10(abs(number))) if number else 0
    decimals = 0 if isinstance(number, int) else decimals
    text = f"{round(number, decimals):,.{min(max(decimals, 0), 2 if abs(number) >= 0.01 else 3)}f}"
    return text + unit if unit in ("×", "/s", "") else f"{text} {unit}"


def markdown(figures, is_aligned=True):
    """Of figures that share a table. A column that is empty is left out."""
    further = {heading: heading for figure in figures for heading in figure.more or {}}
    headings = {"title": ""} | TABLES[figures[0].table] | {"target": "Target"} | further
    rows = [figure.cells() for figure in figures]
    columns = [[heading, *(row.get(key, "") for row in rows)] for key, heading in headings.items()]
    columns = [column for column in columns if any(column[1:])]
    widths = [max(3, *map(len, column)) if is_aligned else 0 for column in columns]
    lines = [*zip(*columns, strict=True)]
    lines.insert(1, ["-" * max(width, 3) for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def by_table(figures):
    tables = {name: [figure for figure in figures if figure.table == name] for name in TABLES}
    return {name: rows for name, rows in tables.items() if rows}


def save(file: Path, machine, figures):
    rows = [asdict(figure) | {"met": figure.is_met} for figure in figures]
    file.write_text(json.dumps({"machine": machine, "figures": rows}, indent=1, ensure_ascii=False) + "\n")


def load(file: Path):
    """The machine and the figures."""
    saved = json.loads(file.read_text())
    return saved["machine"], [Figure(**{key: row[key] for key in row if key != "met"}) for row in saved["figures"]]
