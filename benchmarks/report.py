"""Results as Markdown tables and a chart, and their places in docs/performance.md."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import models

PAGE = models.ROOT / "docs" / "performance.md"


@dataclass(frozen=True)
class Row:
    """One comparison: each side's figure in each round."""

    table: str
    name: str
    ours: Sequence[float]
    theirs: Sequence[float]
    target: float | None
    unit: str = "s"
    floor: float | None = None

    @property
    def ratios(self) -> Sequence[float]:
        """The lower quartile, median and upper quartile of the rounds' ratios."""
        return np.percentile(np.divide(self.ours, self.theirs), [25, 50, 75]).tolist()

    @property
    def missed(self) -> bool:
        """Whether the ratio, as printed, is over its target."""
        return self.target is not None and round(self.ratios[1], 2) > self.target

    def cells(self) -> list[str]:
        """The name, both medians, the ratio with its spread, the target and the floor."""
        low, ratio, high = self.ratios
        target = "" if self.target is None else f"{self.target}{', **missed**' * self.missed}"
        medians = (quantity(float(np.median(side)), self.unit) for side in (self.ours, self.theirs))
        floor = quantity(self.floor) if self.floor else ""
        return [self.name, *medians, f"**{ratio:.2f}** ({low:.2f} to {high:.2f})", target, floor]


def quantity(value: float, unit: str = "s") -> str:
    """A figure to three digits."""
    if unit != "s":
        return f"{value:.0f} {unit}"
    scale, name = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{value * scale:.3g} {name}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table, of as many columns as the header has."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line[: len(header)])} |" for line in lines)


def publish(sections: Mapping[str, str]) -> None:
    """Replace each marked section of the page."""
    text = PAGE.read_text("utf-8")
    for name, body in sections.items():
        pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
        start, end = pattern.search(text).span()
        text = f"{text[:start]}<!-- {name} -->\n{body}\n<!-- end -->{text[end:]}"
    PAGE.write_text(text, "utf-8")


def chart(rows: Sequence[Row], path: Path) -> None:
    """A bar for each ratio, with its spread and its target."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 0.9 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    low, middle, high = np.transpose([row.ratios for row in rows])
    places = np.arange(len(rows))
    colours = ["#c8553d" if row.missed else "#2e6f95" for row in rows]
    axes.barh(places, middle, xerr=[middle - low, high - middle], color=colours, height=0.6)
    axes.scatter([row.target or np.nan for row in rows], places, 200, "black", "|", label="target")
    axes.axvline(1, color="grey", linewidth=0.8, linestyle="--", label="Google's")
    axes.set_yticks(places, [row.name.replace("`", "") for row in rows])
    axes.set(xlabel="ours over theirs (less is better)", ylim=(len(rows) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tfpkg"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
