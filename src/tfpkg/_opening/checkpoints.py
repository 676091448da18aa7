"""Find the graph and the values of a TensorFlow 1 checkpoint, given any of its files."""

from __future__ import annotations

import codecs
import os
import re
from typing import TYPE_CHECKING

from tfpkg import sources
from tfpkg._opening import formats
from tfpkg.errors import ModelError

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

STATE_FILE = "checkpoint"
_PART = r"(.+)\.(index|meta|data-\d+-of-\d+)"
_NEWEST = rb'(?m)^\s*model_checkpoint_path:\s*"(.*)"'


def is_part(name: str) -> bool:
    """Whether a file's name is that of a part of a checkpoint."""
    return name == STATE_FILE or bool(re.fullmatch(_PART, name))


def prefix_of(name: str) -> str:
    """The prefix in the name of a checkpoint's file."""
    return part[1] if (part := re.fullmatch(_PART, name)) else name


def find(folder: Traversable, name: str | None = None) -> tuple[Traversable, str]:
    """The `.meta` file and the prefix of the checkpoint that `name` belongs to.

    `name` is a file's name or a prefix. Without a name, this finds the folder's newest checkpoint.
    """
    with sources.reading(folder):
        names = {entry.name for entry in folder.iterdir()}
    graphs = sorted(found.removesuffix(".meta") for found in names if found.endswith(".meta"))
    # The oldest format keeps all the values in one file, which has the prefix for its name.
    saved = {found.removesuffix(".index") for found in names if found.endswith(".index")}
    saved |= names.intersection(graphs)
    if not graphs:
        raise formats.checkpoint_error(str(folder / name if name else folder))
    prefix = prefix_of(name) if name and name != STATE_FILE else _newest(folder, names, saved)
    if prefix not in saved:
        others = f"; the folder has values for {sorted(saved)}" if saved else ""
        raise ModelError(
            f"the checkpoint {folder / prefix} lacks its values: there is no {prefix}.index beside "
            f"its graph; copy its .index and .data files too{others}"
        )
    # Programs that save often write the graph only once, under the same name with another step.
    kin = [prefix] if prefix in graphs else [g for g in graphs if _stem(g) == _stem(prefix)]
    if len(kin) != 1:
        raise formats.checkpoint_error(str(folder / prefix))
    return folder / f"{kin[0]}.meta", prefix


def latest(folder: Traversable) -> str | None:
    """The path that a folder's `checkpoint` file gives as the newest, if there is such a file."""
    state = folder / STATE_FILE
    line = re.search(_NEWEST, sources.read(state)) if state.is_file() else None
    return os.fsdecode(codecs.escape_decode(line[1])[0]) if line else None


def _newest(folder: Traversable, names: set[str], saved: set[str]) -> str:
    if path := latest(folder):
        # The path is that of the machine where the model was trained, so only its end counts.
        if (newest := re.split(r"[/\\]", path)[-1]) in saved:
            return str(newest)
        if any(_stem(prefix) == _stem(newest) for prefix in saved):
            raise ModelError(
                f"the newest checkpoint, {newest}, is not there in {folder}; copy its files too, "
                f"or give the path of one of {sorted(saved)}"
            )
    if len(saved) > 1:
        raise ModelError(
            f"{folder} holds the checkpoints {sorted(saved)}, and does not say which is the "
            "newest; give the path of one"
        )
    return min(saved or (name.removesuffix(".meta") for name in names if name.endswith(".meta")))


def _stem(prefix: str) -> str:
    return re.sub(r"-\d+$", "", prefix)
