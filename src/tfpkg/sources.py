"""Where a model's bytes come from.

A source is a path, a buffer (bytes, an mmap, an array), an open binary file, an
`importlib.resources` object, or `asset://package/path`.
"""

from __future__ import annotations

import mmap
import os
import struct
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from tfpkg._util.files import expanded
from tfpkg.errors import Error, InvalidTypeError, ModelError, ModelNotFoundError

if TYPE_CHECKING:
    import zipfile
    from importlib.resources.abc import Traversable
    from pathlib import Path

    from typing_extensions import Buffer

Source: TypeAlias = "str | os.PathLike[str] | Buffer | IO[bytes] | Traversable"
Place: TypeAlias = "Path | Traversable | memoryview"

__all__ = ["Source"]

ASSET_SCHEME = "asset://"
# A mapped file that is overwritten in place kills its reader with SIGBUS, so a file is only
# mapped where a private copy would cost real memory.
_MAP_ABOVE = 256 << 20
_HEAD_BYTES = 4096
_ZIP_STORED, _ZIP_ENCRYPTED = 0, 1
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")  # Ends with the lengths of the name and extra field.


class File:
    """As much of a `Path` as it takes to open a Lite model, which spares the import of pathlib."""

    def __init__(self, path: str) -> None:
        self._path, self.name = path, os.path.basename(path)

    @classmethod
    def at(cls, source: object) -> Any:
        """The `.tflite` file at a path, if there is one and `Path` would spell it the same way."""
        path = expanded(source) if isinstance(source, str) and source.endswith(".tflite") else ""
        plain = os.path.normpath(path) == path and os.pardir not in path and os.path.isfile(path)
        return cls(os.path.abspath(path)) if plain else None

    def is_file(self) -> bool:
        return True

    def is_dir(self) -> bool:
        return False

    def open(self, mode: str) -> IO[Any]:
        return open(self._path, mode)

    def __fspath__(self) -> str:
        return self._path

    __str__ = __fspath__

    def __getattr__(self, name: str) -> Any:
        from pathlib import Path

        return getattr(Path(self._path), name)


def locate(source: Source) -> Place:
    """Reduce any source to an existing file or folder, or to flat bytes."""
    from pathlib import Path

    place: Path | Traversable
    if isinstance(source, str) and source.startswith(ASSET_SCHEME):
        place = _asset(source)
    elif isinstance(source, str) and "://" in source[:10]:
        raise ModelNotFoundError(
            f"{source} is a URL, which tfpkg does not fetch; download it first"
        )
    elif isinstance(source, str | os.PathLike):
        place = Path(expanded(source)).absolute()
    elif hasattr(source, "iterdir"):
        place = source  # type: ignore[assignment]
    else:
        return _flat_view(source)
    with reading(place):
        if place.is_file() or place.is_dir():
            return place
        if isinstance(place, Path) and place.is_fifo():  # A pipe can be read only once.
            return memoryview(place.read_bytes())
    raise ModelNotFoundError(f"there is no file or folder at {place}; check the path")


def file_behind(source: object) -> str | None:
    """The path of the archive that a `zipfile.Path` is in, or that of an open file."""
    path = getattr(getattr(source, "root", None), "filename", getattr(source, "name", None))
    return path if isinstance(path, str) and not isinstance(source, os.PathLike) else None


def name_of(place: Place) -> str:
    """What to call a located source in a message."""
    return f"the {place.nbytes}-byte buffer" if isinstance(place, memoryview) else str(place)


def read(
    place: Place, max_bytes: float | None = None, warn_bytes: float | None = None
) -> memoryview:
    """The bytes of a located source. Limits are checked before anything is read or inflated."""

    def admit(size: int) -> None:
        if max_bytes is not None and size > max_bytes:
            raise ModelError(
                f"{name_of(place)} holds {size:,} bytes, over the limit of {max_bytes:,.0f}; "
                "pass a larger max_bytes= to load it"
            )
        if warn_bytes is not None and size > warn_bytes:
            message = (
                f"{name_of(place)} holds {size >> 20} MiB; loading it takes several times that"
            )
            warnings.warn(message, stacklevel=6)

    if isinstance(place, memoryview):
        admit(place.nbytes)
        return place
    if place.is_dir():
        raise ModelError(f"{place} is a folder, where a model file was expected")
    with reading(place):
        if isinstance(place, os.PathLike):
            admit(size := os.path.getsize(place))
            return _map(place, 0, size) if size > _MAP_ABOVE else _copy(place, size)
        if member := _zip_member(place):
            admit(member[1].file_size)
            return _read_member(*member)
        admit(len(data := place.read_bytes()))
    return memoryview(data)


def head(place: Place) -> memoryview:
    """The first bytes of a located file or buffer: enough to tell its format."""
    if isinstance(place, memoryview):
        return memoryview(place[:_HEAD_BYTES].tobytes())
    with reading(place), place.open("rb") as file:
        return memoryview(file.read(_HEAD_BYTES))


@contextmanager
def reading(place: Traversable | str) -> Iterator[None]:
    try:
        yield
    except (Error, Warning):
        raise
    except Exception as error:  # Each kind of archive and compression has errors of its own.
        cause = getattr(error, "strerror", None) or error
        raise ModelError(f"cannot read {place}: {cause}") from error


def copy_tree(folder: Traversable, target: Path) -> None:
    """Copy a folder of resources onto the disk, for a library that only reads real paths."""
    import shutil

    for entry in folder.iterdir():
        if entry.name in ("", ".", "..") or os.path.basename(entry.name) != entry.name:
            raise ModelError(f"{folder} holds an entry named {entry.name!r}; pack it again")
        copy = target / entry.name
        if entry.is_dir():
            copy.mkdir()
            copy_tree(entry, copy)
        else:
            with reading(entry), entry.open("rb") as reader, copy.open("wb") as writer:
                shutil.copyfileobj(reader, writer)


def _asset(url: str) -> Traversable:
    from importlib.resources import files

    package, _, path = url.removeprefix(ASSET_SCHEME).partition("/")
    try:
        return files(package).joinpath(path)
    except (ImportError, TypeError, ValueError) as error:
        raise ModelNotFoundError(
            f"{url} should be asset://package/path, but {package!r} is no importable package"
        ) from error


def _flat_view(source: object) -> memoryview:
    try:
        if hasattr(source, "read") and not isinstance(source, mmap.mmap):
            source = source.read()
        view = memoryview(source)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise InvalidTypeError(
            "a model source is a path, bytes or another buffer, a file open in binary mode, an "
            f"importlib.resources object or asset://package/path ({error})"
        ) from None
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def _copy(path: str | os.PathLike[str], size: int) -> memoryview:
    import numpy as np  # numpy asks for huge pages, which fill several times faster.

    # Some processors copy half as fast to memory that does not start on a page.
    block = np.empty(size + mmap.PAGESIZE, np.uint8)
    data = block.data[-block.ctypes.data % mmap.PAGESIZE :][:size]
    with open(path, "rb") as file:
        return data[: file.readinto(data)]


def _map(path: str | os.PathLike[str], offset: int, length: int) -> memoryview:
    slack = offset % mmap.ALLOCATIONGRANULARITY
    with open(path, "rb") as file:
        pages = mmap.mmap(
            file.fileno(), slack + length, offset=offset - slack, access=mmap.ACCESS_READ
        )
    return memoryview(pages)[slack:]


def _zip_member(place: Traversable) -> tuple[zipfile.ZipFile, zipfile.ZipInfo] | None:
    module = sys.modules.get("zipfile")  # Not imported, so this cannot be one of its paths.
    if module and isinstance(place, module.Path):
        return place.root, place.root.getinfo(place.at)
    return None


def _read_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> memoryview:
    stored = info.compress_type == _ZIP_STORED and not info.flag_bits & _ZIP_ENCRYPTED
    path = archive.filename or ""  # An archive in memory has none.
    if not (stored and info.file_size and os.path.isfile(path)):
        return memoryview(archive.read(info))
    with open(path, "rb") as file:
        file.seek(info.header_offset)
        lengths = _ZIP_LOCAL_HEADER.unpack(file.read(_ZIP_LOCAL_HEADER.size))
        return _map(path, file.tell() + sum(lengths), info.file_size)
