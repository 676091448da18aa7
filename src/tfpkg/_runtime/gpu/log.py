"""Takes in what LiteRT's libraries print, on Linux. Elsewhere they print as they please.

Their loggers have no setting that reaches them, and the log is the only place where they name the
adapter or report a command that WebGPU has rejected. Each library finds C's `stderr` through a
pointer of its own, so that pointer is aimed at a stream in memory. The process's stderr stays as
it is, and so does every other library's.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
from pathlib import Path

import numpy as np

from tfpkg._native.specs import PREFIX
from tfpkg_loader._settings import Settings

_SIZE = 1 << 16  # What does not fit between two readings is dropped.


class Log:
    """The messages of some libraries."""

    def __init__(self) -> None:
        self._stream = ctypes.c_void_p()
        if sys.platform == "linux":
            self._libc, self._text = ctypes.CDLL(None), ctypes.create_string_buffer(_SIZE)
            self._libc.fmemopen.restype = ctypes.c_void_p
            self._stream.value = self._libc.fmemopen(self._text, ctypes.c_size_t(_SIZE), b"w")
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # They may print even at exit.

    def capture(self, path: str) -> None:
        """From now on, take the messages of a library that has been mapped."""
        if not self._stream:
            return
        # The linker leaves the library's pointers in its last read-only mapping.
        ending = os.fsencode(os.path.realpath(path))
        lines = Path("/proc/self/maps").read_bytes().splitlines()
        spans = [line.split()[0] for line in lines if line.endswith(ending) and b" r--p " in line]
        for span in spans[-1:]:
            start, end = (int(bound, 16) for bound in span.split(b"-"))
            pages = (ctypes.c_char * (end - start)).from_address(start)
            pointers = np.frombuffer(memoryview(pages), np.uintp)
            size = ctypes.c_size_t(end - start)
            stderr = ctypes.addressof(ctypes.c_void_p.in_dll(self._libc, "stderr"))
            if not self._libc.mprotect(pages, size, mmap.PROT_READ | mmap.PROT_WRITE):
                pointers[pointers == stderr] = ctypes.addressof(self._stream)
                self._libc.mprotect(pages, size, mmap.PROT_READ)

    def take(self) -> str:
        """What has been printed since the last time. `TFPKG_DEBUG` shows it too."""
        if not self._stream or not (size := self._libc.ftell(self._stream)):
            return ""
        self._libc.rewind(self._stream)  # This also flushes.
        text = self._text.raw[:size].decode(errors="replace")
        Settings(PREFIX).trace(text.rstrip())
        return text
