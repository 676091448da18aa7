"""Reading a user's file within a limit, and numpy's formats with no pickle."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from tfpkg._native.arrays import Array
from tfpkg._util.files import expanded
from tfpkg.errors import InvalidArgumentError

MIB = 1 << 20
NUMPY_MAGICS = (b"\x93NUMPY", b"PK")
MAX_BYTES = 2048 * MIB
_MAP_ABOVE = 64 * MIB


def exists(text: str) -> bool:
    """Whether any text at all, however long, is the path of something."""
    return os.path.exists(expanded(text))  # noqa: PTH110 (pathlib's raises on a long name)


@contextmanager
def reading(path: str) -> Iterator[io.BufferedReader]:
    """The open file, or standard input for `-`."""
    try:
        with open(0 if path == "-" else expanded(path), "rb", closefd=path != "-") as file:
            yield file
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {path}: {error.strerror or error}") from None


def read_within(file: IO[bytes], limit: int, name: str) -> bytes:
    """All of a file or a pipe. A file over the limit is refused before any of it is read."""
    _check_size(os.fstat(file.fileno()).st_size, limit, name)
    content = io.BytesIO()
    while content.write(file.read(MIB)):
        _check_size(content.tell(), limit, name)
    return content.getvalue()


def _check_size(size: int, limit: int, name: str) -> None:
    if size > limit:
        raise InvalidArgumentError(
            f"{name} is over the limit of {limit // MIB:,} MiB for its kind of file"
        )


def read_arrays(file: IO[bytes], name: str) -> Array | dict[str, Array]:
    """The array of a `.npy`, or the arrays of a `.npz` by name. numpy refuses any pickle."""
    _check_size(size := os.fstat(file.fileno()).st_size, MAX_BYTES, name)
    content = file if file.seekable() else io.BytesIO(read_within(file, MAX_BYTES, name))
    # A mapped array is aligned, so a session takes it with no copy.
    is_mapped = size > _MAP_ABOVE and isinstance(file.name, str)
    try:
        loaded = np.load(file.name, "r") if is_mapped else np.load(content)
        if not isinstance(loaded, np.ndarray):
            entries = loaded.zip.infolist()
            _check_size(sum(entry.file_size for entry in entries), MAX_BYTES, f"unzipped {name}")
            return {
                entry.removesuffix(".npy"): np.lib.format.read_array(loaded.zip.open(entry))
                for entry in loaded.zip.namelist()
            }
    except InvalidArgumentError:
        raise
    except Exception as error:  # numpy lets through the errors of zipfile, zlib, ast and tokenize.
        if "allow_pickle" in str(error) and "Object" in str(error):
            raise InvalidArgumentError(
                f"{name} holds pickled objects, which are never loaded; "
                "save it with a numeric or string dtype"
            ) from None
        reason = str(error).partition("\n")[0]
        raise InvalidArgumentError(f"{name} is not a whole .npy or .npz file: {reason}") from None
    if isinstance(loaded, np.memmap):
        content.seek(loaded.offset + loaded.nbytes)
    if content.read(1):  # Such as a second `np.save` to the same file.
        raise InvalidArgumentError(f"{name} holds more after its array; save one to a file")
    return np.asarray(loaded)
