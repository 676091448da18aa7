"""The models that this process has made from pickles."""

from __future__ import annotations

import io
import os
import threading
import zipfile
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from tfpkg._model.recipe import PICKLE_FORMAT, Recipe
from tfpkg.errors import ModelError


class _Loaded(Protocol):
    @property
    def closed(self) -> bool: ...


M = TypeVar("M", bound=_Loaded)

_KEPT = 8  # A worker drops its model between tasks, so the latest ones are kept here.
_restored: dict[str, Any] = {}
_lock = threading.RLock()


def restore(version: int, state: dict[str, Any], start: Callable[[Recipe], M]) -> M:
    """The model that a pickle describes, loaded once in this process."""
    if version != PICKLE_FORMAT:
        raise ModelError(
            f"this model was pickled in format {version}, but this tfpkg reads format "
            f"{PICKLE_FORMAT}; upgrade tfpkg"
        )
    with _lock:
        model: M | None = _restored.pop(state["id"], None)
        if model is None or model.closed:
            model = start(Recipe(_source(state), state["options"], state["id"]))
        _restored[state["id"]] = model
        if len(_restored) > _KEPT:
            del _restored[next(iter(_restored))]
        return model


def _source(state: dict[str, Any]) -> Any:
    if "source" in state:
        return state["source"]
    archive = zipfile.ZipFile(io.BytesIO(state["folder"]))
    archive.filename = "<pickled SavedModel>"  # For messages.
    return zipfile.Path(archive)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
