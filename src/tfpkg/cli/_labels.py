"""The best classes of a classifier's output, and their names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tfpkg._native.arrays import Array, describe
from tfpkg.cli import _json
from tfpkg.cli._files import MIB, read_within, reading
from tfpkg.errors import InvalidArgumentError

MAX_BYTES = 16 * MIB


@dataclass
class Ranking:
    """The best classes along an output's last axis, best first."""

    indices: Array
    scores: Array
    labels: list[str] | None

    def records(self) -> Array:
        """An object for each class, as `--json` prints them."""
        records = np.empty(self.indices.shape, object)
        for place, index in np.ndenumerate(self.indices):
            records[place] = {"class": int(index), "score": _json.number(self.scores[place].item())}
            if self.labels:
                records[place]["label"] = self.labels[index]
        return records


def read(path: str) -> list[str]:
    """One label a line. Blank lines do not count."""
    with reading(path) as file:
        content = read_within(file, MAX_BYTES, path)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    return [label for line in text.splitlines() if (label := line.strip())]


def rank(outputs: Mapping[str, Array], count: int, labels: list[str] | None) -> dict[str, Ranking]:
    """Rank each output that can be scores: with labels, each that has a score for every label."""
    rankings = {}
    for name, array in outputs.items():
        classes = array.shape[-1] if array.ndim and array.dtype.kind in "iuf" else 0
        if classes and (labels is None or classes == len(labels)):
            indices = np.argsort(-array.astype(np.float64), kind="stable")[..., :count]
            rankings[name] = Ranking(indices, np.take_along_axis(array, indices, -1), labels)
    if rankings:
        return rankings
    found = ", ".join(f"{name!r} is {describe(a.dtype, a.shape)}" for name, a in outputs.items())
    if labels is None:
        raise InvalidArgumentError(f"--top needs an output that is a list of scores, but {found}")
    raise InvalidArgumentError(
        f"the labels file has {len(labels)} labels, but {found}; "
        "it needs one line for each class on the last axis, and no heading"
    )
