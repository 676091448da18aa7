"""Checks on the counts that users give."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from tfpkg.errors import InvalidArgumentError

_MOST_THREADS = 1024  # Lite aborts when it cannot start the threads that it is asked for.


def check_count(value: Any, what: str, most: int | None = None) -> int:
    """A whole number of 1 or more."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or not 1 <= value <= (most or value):
        span = f"from 1 to {most}" if most else "of 1 or more"
        raise InvalidArgumentError(f"{what} is a whole number {span}, not {value!r}")
    return int(value)


def check_threads(value: Any, what: str) -> int:
    """A number of threads."""
    return check_count(value, what, _MOST_THREADS)
