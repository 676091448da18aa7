"""Gets bundled files to where the linker can reach them: the shared cache, or a fresh folder."""

import os
from contextlib import suppress

from . import _folders
from ._resources import Files, Resources
from ._results import UnusableError
from ._settings import Settings

CACHE_FORMAT = 1


def extract(source: Resources, files: Files, settings: Settings) -> str:
    """Return a trusted folder that holds the files, in the first place that will take them."""
    if settings.extract == "temp":
        from ._copying import into_fresh_folder

        fill, roots, variable = into_fresh_folder, _folders.temp_folders(), "TMPDIR"
    else:
        fill, roots, variable = _into_cache, _cache_roots(settings), f"{settings.prefix}_CACHE_DIR"
    failures = []
    for root in roots:
        try:
            return fill(root, source, files, settings)
        except OSError as error:
            failures.append(f"{root}: {error.strerror or error}")
            settings.trace(f"cannot extract to {failures[-1]}")
    raise UnusableError(
        f"no folder would take its {sum(size for size, _ in files.values()):,} bytes "
        f"({'; '.join(failures)}); set {variable} to a folder that may hold programs, "
        "and that only you can write to"
    )


def _cache_roots(settings: Settings) -> list[str]:
    if settings.cache_dir:
        return [os.path.abspath(os.path.expanduser(settings.cache_dir))]
    name = f"{settings.prefix.lower()}-{_folders.user()}"
    return [os.path.join(folder, name) for folder in _folders.temp_folders()]


def _into_cache(root: str, source: Resources, files: Files, settings: Settings) -> str:
    os.makedirs(root, mode=0o700, exist_ok=True)
    if reason := _folders.distrust(root):
        raise OSError(f"not trusted, as {reason}")
    _folders.check_executable(root)
    content = sum(int(sha256, 16) for _, sha256 in files.values()) % 2**128
    entry = os.path.join(root, f"v{CACHE_FORMAT}-{content:032x}")
    with suppress(OSError):  # Marks the entry as in use, unless it is absent or read-only.
        os.utime(entry)
    if not _is_complete(entry, files):
        from ._copying import publish

        with _folders.lock(root):
            if not _is_complete(entry, files):
                publish(entry, source, files, settings)
    settings.trace(f"the cache has it in {entry}")
    return entry


def _is_complete(entry: str, files: Files) -> bool:
    try:
        return not _folders.distrust(entry) and all(
            os.lstat(os.path.join(entry, name)).st_size == size for name, (size, _) in files.items()
        )
    except FileNotFoundError:
        return False
