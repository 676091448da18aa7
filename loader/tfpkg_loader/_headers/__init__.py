"""Reads what vetting needs from a library of any OS, without running any of its code."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from .._platform import HOST, Platform
from .._results import UnusableError
from . import elf, macho, pe
from .header import Header

__all__ = ["Header", "read"]

_FORMATS = {"linux": elf, "darwin": macho, "windows": pe}


@contextmanager
def read(path: str, platform: Platform = HOST) -> Iterator[Header]:
    """Open a library's header, and turn the file down unless it is whole and for this platform."""
    expected = _FORMATS.get(platform.os, elf)
    with open(path, "rb") as file:
        start = file.read(16)
        if not start.startswith(expected.MAGIC):
            raise UnusableError(_what_it_is(start))
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                yield expected.parse(data, platform.arch)
            except (struct.error, LookupError, ValueError, OverflowError) as error:
                raise UnusableError("its headers are damaged or cut short") from error


def _what_it_is(start: bytes) -> str:
    for system, reader in _FORMATS.items():
        if start.startswith(reader.MAGIC):
            return f"it is a binary for another OS, {system}"
    return f"it is not a shared library: it starts with {start!r}" if start else "it is empty"
