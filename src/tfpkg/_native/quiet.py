"""Lowers each library's logging to errors only, through its own settings, as it is loaded."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_VARIABLE = "TF_CPP_MIN_LOG_LEVEL"
_TF_INFO, _TF_ERROR, _TF_FATAL = 0, 2, 3
_LITE_ERROR = 3

# tflite::logging_internal::MinimalLogger::SetMinimumLogSeverity, for GCC or Clang and for MSVC.
_LITE_SETTERS = (
    "_ZN6tflite16logging_internal13MinimalLogger21SetMinimumLogSeverityENS_11LogSeverityE",
    "?SetMinimumLogSeverity@MinimalLogger@logging_internal@tflite@@SA?AW4LogSeverity@3@W443@@Z",
)

# absl::SetMinLogLevel. Each abseil release has its own namespace; add one when the pin moves.
_ABSEIL_RELEASES = (20260526, 20260107, 20250814, 20250512, 20250127, 20240722, 20240116, 20230802)
_ABSEIL_SETTERS = [
    f"_ZN4absl12lts_{release}14SetMinLogLevelENS0_18LogSeverityAtLeastE"
    for release in _ABSEIL_RELEASES
]

# The constructor, in each of its forms, and the destructor of tsl::internal::LogMessage.
_OLD_CREATORS = [
    f"_ZN3tsl8internal10LogMessageC1EPKci{severity}"
    for severity in ("i", *(f"N4absl12lts_{release}11LogSeverityE" for release in _ABSEIL_RELEASES))
]
_OLD_DESTROYER = "_ZN3tsl8internal10LogMessageD1Ev"


def lite(address: Callable[[str], int]) -> None:
    """Silence Lite's notices, such as the one for each delegate that it creates."""
    if _level() > _TF_INFO:
        _call_first(map(address, _LITE_SETTERS), _LITE_ERROR)


def tensorflow(address: Callable[[str], int]) -> None:
    """Silence libtensorflow's notices.

    This runs between the framework library and the main one, which announces oneDNN while it is
    being loaded, before it has read TF_CPP_MIN_LOG_LEVEL.
    """
    if (level := _level()) > _TF_INFO:
        _call_first(map(address, _ABSEIL_SETTERS), level)
        _prime_old_logger(address)


@contextmanager
def while_loading() -> Iterator[None]:
    """Surround a load, so that the variable is taken back if it was lent."""
    if sys.platform == "win32":  # Its libtensorflow exports no setter, and is a single file.
        _lend_variable()
    try:
        yield
    finally:
        if _VARIABLE not in os.environ:
            os.unsetenv(_VARIABLE)


def _prime_old_logger(address: Callable[[str], int]) -> None:
    """Up to 2.19 each file has a logger with no setter, which reads the variable at first use."""
    create, destroy = next(filter(None, map(address, _OLD_CREATORS)), 0), address(_OLD_DESTROYER)
    if create and destroy:
        _lend_variable()
        message = ctypes.create_string_buffer(4096)  # Ten times what the object needs.
        pointer, number = ctypes.c_char_p, ctypes.c_int
        ctypes.CFUNCTYPE(None, pointer, pointer, number, number)(create)(message, b"", 0, _TF_INFO)
        ctypes.CFUNCTYPE(None, pointer)(destroy)(message)


def _lend_variable() -> None:
    """A last resort, since setenv races with every other thread's getenv."""
    if _VARIABLE not in os.environ:
        os.putenv(_VARIABLE, str(_level()))


def _level() -> int:
    if (chosen := os.environ.get(_VARIABLE, "").strip()).isdecimal():
        return min(int(chosen), _TF_FATAL)
    debug = os.environ.get("TFPKG_DEBUG", "") not in ("", "0")
    return _TF_INFO if debug else _TF_ERROR


def _call_first(setters: Iterable[int], level: int) -> None:
    if setter := next(filter(None, setters), None):
        ctypes.CFUNCTYPE(None, ctypes.c_int)(setter)(level)
