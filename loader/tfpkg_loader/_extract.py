"""Copies bundled files to where the linker can reach them: the shared cache, or a fresh folder."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.resources.abc import Traversable
from typing import BinaryIO

from . import _folders
from ._results import UnusableError
from ._settings import Settings

CACHE_FORMAT = 1
PIECE = 1 << 20
UNUSED_SECONDS = 30 * 24 * 3600

_ENTRY = re.compile(r"v\d+-[0-9a-f]{32}(\.partial)?")

# Each file's size and SHA-256, by name, in the order to copy them.
Files = Mapping[str, tuple[int, str]]


def extract(source: Traversable, files: Files, settings: Settings) -> str:
    """Return a trusted folder that holds the files, in the first place that will take them."""
    if settings.extract == "temp":
        fill, places = _into_fresh_folder, _folders.temp_folders()
    else:
        fill, places = _into_cache, _cache_roots(settings)
    failures = []
    for place in places:
        try:
            return fill(place, source, files, settings)
        except OSError as error:
            failures.append(f"{place}: {error.strerror or error}")
            settings.trace(f"cannot extract to {failures[-1]}")
    variable = "TMPDIR" if settings.extract == "temp" else f"{settings.prefix}_CACHE_DIR"
    raise UnusableError(
        f"no folder would take its {sum(size for size, _ in files.values()):,} bytes "
        f"({'; '.join(failures)}); set {variable} to a private folder that may hold programs"
    )


def _cache_roots(settings: Settings) -> list[str]:
    if settings.cache_dir:
        return [os.path.abspath(os.path.expanduser(settings.cache_dir))]
    name = f"{settings.prefix.lower()}-{_folders.user()}"
    return [os.path.join(folder, name) for folder in _folders.temp_folders()]


def _into_cache(root: str, source: Traversable, files: Files, settings: Settings) -> str:
    os.makedirs(root, mode=0o700, exist_ok=True)
    if reason := _folders.distrust(root):
        raise OSError(f"not trusted, as {reason}")
    _folders.check_executable(root)
    digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()
    entry = os.path.join(root, f"v{CACHE_FORMAT}-{digest[:32]}")
    with suppress(OSError):  # A cache that has been filled may be read-only.
        os.utime(entry)
    if not _is_complete(entry, files):
        with _folders.lock(root):
            if not _is_complete(entry, files):
                _sweep_cache(root, settings)
                _publish(entry, source, files, settings)
    settings.trace(f"the cache has it in {entry}")
    return entry


def _is_complete(entry: str, files: Files) -> bool:
    try:
        return not _folders.distrust(entry) and all(
            os.lstat(os.path.join(entry, name)).st_size == size for name, (size, _) in files.items()
        )
    except FileNotFoundError:
        return False


def _publish(entry: str, source: Traversable, files: Files, settings: Settings) -> None:
    partial = f"{entry}.partial"
    _remove(entry)
    os.mkdir(partial, 0o700)
    try:
        _copy_all(source, files, partial, settings)
        os.rename(partial, entry)
    finally:
        _remove(partial)


def _sweep_cache(root: str, settings: Settings) -> None:
    """Remove unused entries and, since we hold the lock that a writer would, every partial one."""
    for name in filter(_ENTRY.fullmatch, os.listdir(root)):
        path = os.path.join(root, name)
        if name.endswith(".partial") or os.lstat(path).st_mtime < time.time() - UNUSED_SECONDS:
            settings.trace(f"removing {path}")
            _remove(path)


def _into_fresh_folder(root: str, source: Traversable, files: Files, settings: Settings) -> str:
    _folders.check_executable(root)
    prefix = f"{settings.prefix.lower()}-temp-"
    _sweep_fresh_folders(root, prefix)
    folder = tempfile.mkdtemp(prefix=prefix, dir=root)
    try:
        lock = _folders.lock(folder)
        atexit.register(_remove_at_exit, folder, lock, os.getpid())
        _copy_all(source, files, folder, settings)
    except BaseException:
        _remove(folder)
        raise
    return folder


def _remove_at_exit(folder: str, lock: BinaryIO, owner: int) -> None:
    lock.close()
    if os.getpid() == owner:
        _remove(folder)


def _sweep_fresh_folders(parent: str, prefix: str) -> None:
    """Remove what a process left by being killed or, on Windows, by having its DLLs loaded."""
    for name in os.listdir(parent):
        folder = os.path.join(parent, name)
        with suppress(OSError):
            ours = name.startswith(prefix) and not _folders.distrust(folder)
            # An owner takes the lock before it writes any other file.
            if ours and set(os.listdir(folder)) - {_folders.LOCK}:
                _folders.lock(folder, wait=False).close()
                _remove(folder)


def _remove(path: str) -> None:
    """Remove what can be removed. Windows keeps a DLL for as long as any process has it loaded."""
    with suppress(OSError):
        os.unlink(path)  # Whatever stands in a folder's place is not followed.
    shutil.rmtree(path, ignore_errors=True)


def _copy_all(source: Traversable, files: Files, folder: str, settings: Settings) -> None:
    for name, expected in files.items():
        target = os.path.join(folder, name)
        with open(target, "xb", opener=lambda path, flags: os.open(path, flags, 0o700)) as writer:
            digest = hashlib.sha256()
            for piece in _pieces(source / name):
                digest.update(piece)
                writer.write(piece)
            if (writer.tell(), digest.hexdigest()) != expected:
                raise UnusableError(f"{name} does not match its manifest's SHA-256; reinstall it")
            writer.flush()
            os.fsync(writer.fileno())  # Sizes vouch for content only if it is on disk first.
        settings.trace(f"copied {expected[0]} bytes to {target}")


def _pieces(file: Traversable) -> Iterator[bytes]:
    try:
        with file.open("rb") as reader:
            while piece := reader.read(PIECE):
                yield piece
    except Exception as error:  # Each importer and codec has its own; another folder cures none.
        raise UnusableError(f"cannot read {file} ({error!r}); reinstall it") from error
