"""Lowers each library's logging to errors only, through its own settings, as it is loaded."""

import ctypes
import os
from collections.abc import Callable

_TF_INFO, _TF_ERROR = 0, 2
_LITE_ERROR = 3

_LITE_SETTER = (
    "_ZN6tflite16logging_internal13MinimalLogger21SetMinimumLogSeverityENS_11LogSeverityE"
)

# Each abseil release has a namespace of its own. Add the new one when the pin moves.
_ABSEIL_RELEASES = (20260526, 20260107, 20250814, 20250512, 20250127, 20240722, 20240116, 20230802)
_ABSEIL_SETTERS = [
    f"_ZN4absl12lts_{release}14SetMinLogLevelENS0_18LogSeverityAtLeastE"
    for release in _ABSEIL_RELEASES
]


def lite(address: Callable[[str], int]) -> None:
    """Silence Lite's notices, such as the one for each delegate that it creates."""
    if _level() > _TF_INFO:
        _call(address(_LITE_SETTER), _LITE_ERROR)


def tensorflow(address: Callable[[str], int]) -> None:
    """Silence libtensorflow's notices.

    This runs between the framework library and the main one, which announces oneDNN while it is
    being loaded, before it has read TF_CPP_MIN_LOG_LEVEL.
    """
    if (level := _level()) > _TF_INFO:
        _call(next(filter(None, map(address, _ABSEIL_SETTERS)), 0), level)


def _level() -> int:
    if (chosen := os.environ.get("TF_CPP_MIN_LOG_LEVEL", "").strip()).isdecimal():
        return min(int(chosen), 3)
    debug = os.environ.get("TFPKG_DEBUG", "") not in ("", "0")
    return _TF_INFO if debug else _TF_ERROR


def _call(setter: int, level: int) -> None:
    if setter:
        ctypes.CFUNCTYPE(None, ctypes.c_int)(setter)(level)
