"""Staging: the one road from a fetched or built library to `<resource package>/<os>-<arch>/`."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from native_build import manifest, verify
from native_build.platforms import Platform
from native_build.project import Project
from native_build.relink import relink, strip
from native_build.tools import log, replacing, run

UNKNOWN_VERSION = "unknown"

_PACKAGE_INIT = b'"""A native library, in a folder for each platform."""\n'
_PRINT_VERSION = """
import ctypes, sys
function = getattr([ctypes.CDLL(path) for path in sys.argv[2:]][-1], sys.argv[1])
function.restype = ctypes.c_char_p
print(function().decode())
"""


@dataclass(frozen=True)
class Delivery:
    """A library as it arrives."""

    copy_into: Callable[[Path], None]  # Puts the binaries and notices in a folder.
    load_order: Sequence[str]
    version: str | None  # None: ask the library itself.
    source: dict[str, str]
    cpu: Sequence[str] = ()
    symbols: Sequence[str] = ()  # Required beyond the library's own list.


def stage(
    project: Project,
    name: str,
    target: Platform,
    delivery: Delivery,
    destination: Path | None = None,
) -> None:
    """Stage a library. If anything fails, what was staged before stays as it was."""
    log(f"Staging {name} for {target}")
    destination = destination or project.folder(name, target)
    with replacing(destination, project.build_dir) as folder:
        delivery.copy_into(folder)
        shutil.copyfile(project.root / project.library(name).license, folder / "LICENSE")
        paths = [folder / file for file in delivery.load_order]
        for path in paths:
            verify.check_platform(path, target)
            strip(path, target)
            relink(path, delivery.load_order, target)
            verify.check_binary(path, target)
        verify.check_symbols(paths, [*project.symbols(name), *delivery.symbols], target)
        facts = {
            "name": name,
            "version": delivery.version or _ask_version(project, name, paths, target),
            "platform": str(target),
            "release": project.metadata.version,
            "source": delivery.source,
            "load_order": list(delivery.load_order),
            "requires": {"cpu": list(delivery.cpu)} if delivery.cpu else {},
        }
        manifest.write(folder, facts, target)
    (destination.parent / "__init__.py").write_bytes(_PACKAGE_INIT)


def _ask_version(project: Project, name: str, paths: Sequence[Path], target: Platform) -> str:
    function = project.library(name).version_function
    if not function or not target.is_host:
        return UNKNOWN_VERSION
    return run(sys.executable, "-c", _PRINT_VERSION, function, *paths, capture=True).strip()
