"""Outputs as a `.npz` file, never with pickle."""

from __future__ import annotations

import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from tfpkg._native.arrays import Array, DType
from tfpkg._util.files import replacing
from tfpkg.errors import InvalidArgumentError


@contextmanager
def writing(path: str, *, joined: bool) -> Iterator[Callable[[str, Array], None]]:
    """A function that adds an array to a new `.npz`. Unlike `np.savez`, it holds none back.

    If `joined`, the arrays of one name are the rows of one, and wait on the disk until the end.
    """
    with ExitStack() as stack, replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        spools = defaultdict[str, IO[bytes]](lambda: stack.enter_context(TemporaryFile()))
        layouts = defaultdict[str, list[tuple[tuple[int, ...], DType]]](list)

        def add(name: str, given: Array) -> None:
            array = _unpickled(name, given)
            if joined:
                np.save(spools[name], array)
                layouts[name].append((array.shape, array.dtype))
            else:
                with _entry(archive, name) as entry:
                    np.lib.format.write_array(entry, array, allow_pickle=False)

        yield add
        for name, spool in spools.items():
            shapes, types = zip(*layouts[name], strict=True)
            dtype = max(types, key=lambda each: each.itemsize)  # Strings differ in width.
            shape = (sum(each[0] for each in shapes), *shapes[0][1:])
            spool.seek(0)
            with _entry(archive, name) as entry:
                header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(entry, header)
                for _ in shapes:
                    entry.write(np.load(spool).astype(dtype).tobytes())


def _entry(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    return archive.open(f"{name}.npy", "w", force_zip64=True)


def _unpickled(name: str, array: Array) -> Array:
    """An array that numpy can save with no pickle."""
    if not array.dtype.hasobject:
        return array
    if any(item.endswith(b"\0") for item in array.flat):
        raise InvalidArgumentError(
            f"output {name!r} has a string that ends in a NUL byte, which .npz drops; use --json"
        )
    return array.astype(np.bytes_)
