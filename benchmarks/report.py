"""The table of ratios, and its publication in docs/."""

import json
import math
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean

from threadpoolctl import threadpool_info

from benchmarks.calibration import LOCAL
from benchmarks.peers import OURS
from benchmarks.workloads import WORKLOADS

ROOT = Path(__file__).parents[1]
AT_DEFAULT, LIMIT = f"{OURS}-default", f"{OURS}-limit"
_NEAR_LIMIT = 1.5
_SECTIONS = ["descent", "fit", "path", "cv", "many", "shape", "form", "embed"]
_UNITS = {"s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")], "B": [(1e6, "MB"), (1e3, "kB")]}


@dataclass
class Row:
    name: str
    target: float
    note: str = ""
    unit: str = "s"
    # By contender: a measurement, where less is better, or the reason that there is none.
    values: dict[str, float | str] = field(default_factory=dict)

    @property
    def peer(self) -> str | None:
        measured = [key for key, value in self.values.items() if not isinstance(value, str)]
        return min((key for key in measured if not key.startswith(OURS)), key=self.values.get, default=None)

    @property
    def ratio(self) -> float | None:
        ours = self.values.get(OURS, "")
        return self.values[self.peer] / ours if self.peer and not isinstance(ours, str) else None

    @property
    def miss(self) -> str:
        if self.ratio < 1 <= self.target:
            return "no, a loss"
        return "no, near the limit" if self.values[OURS] <= _NEAR_LIMIT * self.values.get(LIMIT, 0) else "no"

    def show(self, contender: str | None) -> str:
        value = self.values.get(contender, "")
        if isinstance(value, str):
            return value
        scale, unit = next((pair for pair in _UNITS[self.unit] if value >= pair[0]), _UNITS[self.unit][-1])
        return f"{_figure(value / scale)} {unit}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def merge_with_last(rows: dict[str, Row], seed: int) -> dict[str, Row]:
    """Fill in what this run did not measure from earlier runs on the same data, and remember the result."""
    file = LOCAL / f"last-{seed}.json"
    merged = {fields["name"]: Row(**fields) for fields in json.loads(file.read_text())} if file.exists() else {}
    for name, row in rows.items():
        row.values = merged.get(name, row).values | row.values
        merged[name] = row
    LOCAL.mkdir(exist_ok=True)
    file.write_text(json.dumps([asdict(row) for row in merged.values()]))
    return merged


def _in_sections(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: _SECTIONS.index(row.name.split("-")[0]))


def _means(rows: list[Row]) -> str:
    equal = geometric_mean(row.ratio for row in rows)
    default = geometric_mean(row.values[row.peer] / row.values.get(AT_DEFAULT, math.nan) for row in rows)
    return f"{_figure(equal)}x, or {_figure(default)}x at the default tol"


def table(rows: list[Row]) -> str:
    rows = _in_sections(rows)
    cells = [["workload", OURS, "at default tol", "limit", "fastest peer", "peer's figure", "ratio", "target", "met"]]
    for row in rows:
        ratio, met = "", ""
        if row.ratio:
            ratio = f"{_figure(row.ratio)}x"
            met = "yes" if row.ratio >= row.target else row.miss
        measurements = [row.show(OURS), row.show(AT_DEFAULT), row.show(LIMIT), row.peer or "", row.show(row.peer)]
        cells.append([row.name, *measurements, ratio, f"{_figure(row.target)}x", met])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, line, widths, strict=True)) + " |" for line in cells]

    notes = [f"{row.name}: {row.note}." for row in rows if row.note]
    exact = [row for row in rows if row.name in WORKLOADS and row.ratio and not row.name.startswith("form")]
    if main := [row for row in exact if not row.name.startswith("shape")]:
        notes.insert(0, f"Geometric mean over the {len(main)} `fit`, `path`, `cv` and `many` rows: {_means(main)}.")
        notes.insert(1, f"With the {len(exact) - len(main)} `shape` rows too: {_means(exact)}.")
    if kernels := {library["architecture"] for library in threadpool_info() if "architecture" in library}:
        notes.append(f"BLAS kernels: {', '.join(sorted(kernels))}.")
    for reason in ("absent", "failed", "timed out", "inaccurate"):
        if names := {key for row in rows for key, value in row.values.items() if value == reason}:
            where = "" if reason == "absent" else " on some workloads"
            notes.append(f"{reason.capitalize()}{where}: {', '.join(sorted(names))}.")
    return "\n".join([*lines, "", *(f"- {note}" for note in notes)]) + "\n"


def chart(rows: list[Row], file: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = [row for row in _in_sections(rows) if row.ratio and not row.name.startswith("embed")]
    figure = Figure(figsize=(9, 1.2 + 0.19 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for met, colour, label in [(True, "#2a78b5", "target met"), (False, "#e08a2c", "target missed")]:
        if bars := {i: row.ratio - 1 for i, row in enumerate(rows) if (row.ratio >= row.target) == met}:
            axes.barh(list(bars), list(bars.values()), left=1, color=colour, label=label)
    axes.plot([row.target for row in rows], range(len(rows)), "k|", markersize=9, label="target")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", ylim=(len(rows), -1), xlabel="fastest peer's time / fastenet's time")
    axes.set_xlim(left=0.7 * min(1, *(row.ratio for row in rows)))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(rows)), [row.name for row in rows], fontsize=8)
    ratios = axes.secondary_yaxis("right")
    ratios.set_yticks(range(len(rows)), [f"{_figure(row.ratio)}x" for row in rows], fontsize=8)
    axes.set_axisbelow(True)
    axes.grid(axis="x", color="0.88")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(file, metadata={"Date": None})


def publish(rows: list[Row]) -> None:
    page = ROOT / "docs" / "performance.md"
    marked = r"(?s)(?<=<!-- table -->).*(?=<!-- /table -->)"
    text, found = re.subn(marked, lambda _: f"\n\n{table(rows)}\n", page.read_text())
    if not found:
        raise ValueError(f"{page} lacks the <!-- table --> and <!-- /table --> markers")
    page.write_text(text)
    chart(rows, page.with_name("speed.svg"))
