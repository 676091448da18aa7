"""Delegates that users load from plug-ins."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tfpkg._native.lifecycle import Handle
from tfpkg.errors import InvalidArgumentError, LibraryLoadError

_CREATE, _DESTROY = "tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"


class _PluginError(LibraryLoadError, ValueError):
    """Scripts guard Google's `load_delegate` with `except ValueError` or `except OSError`."""


class Delegate:
    """A delegate made by a plug-in library; see `load_delegate`."""

    def __init__(
        self, library: str | os.PathLike[str], options: Mapping[Any, Any] | None = None
    ) -> None:
        self._arguments = path, settings = os.fspath(library), dict(options or {})
        plugin = _open_plugin(path)
        keys, values = (
            (ctypes.c_char_p * len(settings))(*(str(item).encode() for item in items))
            for items in (settings.keys(), settings.values())
        )
        reasons: list[bytes] = []
        report = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(reasons.append)
        create, destroy = plugin[_CREATE], plugin[_DESTROY]
        create.restype, destroy.restype = ctypes.c_void_p, None
        address = create(keys, values, ctypes.c_size_t(len(settings)), report)
        if not address:
            reason = (
                b" ".join(filter(None, reasons)).decode(errors="replace") or "it gave no reason"
            )
            raise _PluginError(
                f"Failed to load delegate from {path}: the plug-in refused: {reason}"
            )
        self._handle = Handle(address, partial(_destroy, destroy, report), "the delegate")

    def __reduce__(self) -> tuple[Any, ...]:
        return Delegate, self._arguments


def load_delegate(
    library: str | os.PathLike[str], options: Mapping[Any, Any] | None = None
) -> Delegate:
    """Make a delegate from a plug-in library, for `Interpreter(experimental_delegates=[...])`.

    The options reach the plug-in as strings.
    """
    return Delegate(library, options)


def check_delegates(delegates: Any) -> tuple[Delegate, ...]:
    """The user's delegates, as a tuple."""
    if isinstance(delegates, list | tuple) and all(isinstance(d, Delegate) for d in delegates):
        return tuple(delegates)
    raise InvalidArgumentError(f"delegates are a list of load_delegate()'s results: {delegates!r}")


def _destroy(destroy: Any, report: object, address: int) -> None:
    destroy(ctypes.c_void_p(address))  # The plug-in may have kept `report` until now.


def _open_plugin(path: str) -> ctypes.CDLL:
    failure = f"Failed to load delegate from {path}"
    bare = Path(path).name == path  # For the linker to find. Windows wants any other absolute.
    try:
        plugin = ctypes.CDLL(path if bare else str(Path(path).absolute()))
    except OSError as error:
        missing = not bare and not Path(path).exists()
        cause = "there is no such file" if missing else f"the library does not load ({error})"
        raise _PluginError(f"{failure}: {cause}") from None
    for symbol in (_CREATE, _DESTROY):
        if not hasattr(plugin, symbol):
            raise _PluginError(f"{failure}: it does not export {symbol}, so it is no Lite plug-in")
    return plugin
