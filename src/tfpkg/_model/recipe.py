"""How a model was loaded: enough to start its engine, here or, pickled, in another process."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfpkg import sources
from tfpkg._counts import check_count, check_threads
from tfpkg._model import opening
from tfpkg._model.backend import Backend
from tfpkg.errors import InvalidArgumentError

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

# The state of pickle format 1 is a dict of:
#   id       the same in every pickle of one loaded model
#   options  the keywords of `load` that were given
#   source   an absolute path, an asset:// URL or the model's bytes; or else
#   folder   a SavedModel, zipped
PICKLE_FORMAT = 1

_OURS = ("signature", "pickle_bytes")  # The others go to the engine.
_ONLY_FOR = {
    **dict.fromkeys(("xnnpack", "delegates", "custom_ops"), "lite"),
    **dict.fromkeys(("inputs", "outputs"), "graph"),
    "tags": "saved_model",
}
_TITLES = {"lite": "a Lite model", "saved_model": "a SavedModel", "graph": "a GraphDef"}


class Recipe:
    """A source that has been found, and the options for it."""

    def __init__(
        self, source: sources.Source, options: dict[str, Any], identity: str | None = None
    ) -> None:
        self._found: opening.Found | None = opening.find(source)
        self.format, self.name = self._found.format, self._found.name
        self._url = (
            source if isinstance(source, str) and source.startswith(sources._ASSET_SCHEME) else None
        )
        self._id = identity or os.urandom(16).hex()
        self.options = self._checked(options)

    def start(self) -> Backend:
        """Load the model into its engine. Only that engine's library is mapped."""
        options = {name: value for name, value in self.options.items() if name not in _OURS}
        if self.format == "lite":
            from tfpkg._model.lite_backend import LiteBackend

            data = sources._read(self._place, options.pop("max_bytes", None))
            return LiteBackend(data, self.name, **options)
        from tfpkg._model import tf_backend

        start = tf_backend.graph_def if self.format == "graph" else tf_backend.saved_model
        return start(self._place, **options)

    def state(self) -> tuple[int, dict[str, Any]]:
        """The pickle format, and the state in it."""
        place = self._place
        address = str(place) if isinstance(place, Path) else self._url
        state: dict[str, Any] = {"id": self._id, "options": self.options}
        if address and not self.options.get("pickle_bytes"):
            state["source"] = address
        elif self.format == "saved_model" and not isinstance(place, memoryview):
            state["folder"] = _zipped(place)
        else:
            state["source"] = bytes(sources._read(place))
        return PICKLE_FORMAT, state

    def release(self) -> None:
        """Let go of the source, so that its owner can close it."""
        self._found = None

    @property
    def _place(self) -> sources._Place:
        assert self._found is not None
        return self._found.place

    def _checked(self, options: dict[str, Any]) -> dict[str, Any]:
        checked = dict(options)
        if self.format != "lite":
            checked.pop("quantize", None)  # Only Lite's integers stand for real numbers.
        for name in options.keys() & _ONLY_FOR.keys():
            if _ONLY_FOR[name] != self.format and checked.pop(name) not in ([], {}):
                raise InvalidArgumentError(
                    f"{name}= is for {_TITLES[_ONLY_FOR[name]]}, but {self.name} is "
                    f"{_TITLES[self.format]}"
                )
        for name, check in (("threads", check_threads), ("max_bytes", check_count)):
            if name in checked:
                checked[name] = check(checked[name], name)
        return checked


def _zipped(folder: Path | Traversable) -> bytes:
    """The same bytes every time, since a cluster tells data apart by its hash."""
    import io
    import zipfile

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, file in sorted(_files(folder, ""), key=operator.itemgetter(0)):
            archive.writestr(zipfile.ZipInfo(name), sources._read(file))
    return packed.getvalue()


def _files(folder: Path | Traversable, prefix: str) -> Iterator[tuple[str, Path | Traversable]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry
