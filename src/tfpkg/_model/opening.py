"""Find the model in a source, and tell its format from its content."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from tfpkg import _formats, sources
from tfpkg._formats import SAVED_MODEL_FILES
from tfpkg.errors import ModelError, ModelNotFoundError

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

Format: TypeAlias = Literal["lite", "saved_model", "graph"]

_SERVING_LITE_FILE = "model.tflite"  # What TensorFlow Serving looks for in a version's folder.
_CHECKPOINT_FILE = re.compile(r"checkpoint|.*\.(index|meta|data-\d+-of-\d+)")


class Found(NamedTuple):
    """A model: a folder for a SavedModel, and otherwise a file or bytes."""

    format: Format
    place: sources._Place

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return sources._name(self.place)


def find(source: sources.Source) -> Found:
    """The model that a source holds, or a `ModelError` that says what it holds instead."""
    try:
        place = sources._locate(source)
    except ModelNotFoundError:
        if isinstance(source, str | Path) and _exists(f"{source}.index"):
            raise _formats.checkpoint_error(str(source)) from None
        raise
    if not isinstance(place, memoryview) and place.is_dir():
        return _in_folder(place)
    return _in_file(place)


def _exists(path: str) -> bool:
    try:
        sources._locate(path)
    except ModelError:
        return False
    return True


def _in_file(place: sources._Place) -> Found:
    head, name = sources._head(place), sources._name(place)
    file_name = "" if isinstance(place, memoryview) else place.name
    if _formats.is_lite(head):
        return Found("lite", place)
    _formats.refuse_stranger(head, name)
    if _formats.is_saved_model(head):
        if file_name not in SAVED_MODEL_FILES or not hasattr(place, "parent"):
            raise ModelError(
                f"{name} is the graph of a SavedModel; load the folder that holds it, as "
                "saved_model.pb, beside its variables"
            )
        return Found("saved_model", place.parent)
    if _CHECKPOINT_FILE.fullmatch(file_name):
        raise _formats.checkpoint_error(name)
    if not _formats.may_be_graph(head):
        raise ModelError(
            f"{name} is not a TensorFlow Lite model, a SavedModel or a GraphDef (it starts with "
            f"{bytes(head[:16])!r}); if it should be, it is truncated or damaged, so get it again"
        )
    return Found("graph", place)


def _in_folder(folder: Path | Traversable) -> Found:
    with sources._reading(folder):
        entries = {entry.name: entry for entry in folder.iterdir()}
    for name in SAVED_MODEL_FILES:
        if name in entries:
            _formats.refuse_stranger(sources._head(entries[name]), str(entries[name]))
            return Found("saved_model", folder)
    if versions := [name for name in entries if name.isdecimal() and entries[name].is_dir()]:
        return _in_folder(entries[max(versions, key=int)])
    if _SERVING_LITE_FILE in entries:
        return _in_file(entries[_SERVING_LITE_FILE])
    if any(map(_CHECKPOINT_FILE.fullmatch, entries)):
        raise _formats.checkpoint_error(str(folder))
    held = ", ".join(sorted(entries)[:8]) + ", ..." * (len(entries) > 8) or "nothing"
    raise ModelError(
        f"{folder} is a folder with no saved_model.pb and no numbered versions (it holds {held}); "
        "give the path of the model itself"
    )
