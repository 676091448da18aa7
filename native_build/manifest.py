"""`manifest.json`, which tells a loader what a staged folder holds and needs."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from native_build import binaries
from native_build.platforms import Platform
from native_build.tools import sha256

FILE_NAME = "manifest.json"
FORMAT = 1

Manifest = dict[str, Any]


def write(folder: Path, manifest: Manifest, target: Platform) -> None:
    """Write `manifest`, with the files and minimum versions that the folder now has."""
    paths = [path for path in sorted(folder.iterdir()) if binaries.system_of(path)]
    files = {path.name: {"size": path.stat().st_size, "sha256": sha256(path)} for path in paths}
    needs = binaries.requirements(binaries.read(path, target) for path in paths)
    requires = {**manifest["requires"], **needs}
    text = json.dumps(
        {"format": FORMAT, **manifest, "requires": requires, "files": files}, indent=2
    )
    (folder / FILE_NAME).write_text(text + "\n", "utf-8", newline="\n")


def read(folder: Path) -> Manifest:
    """The manifest in `folder`."""
    manifest: Manifest = json.loads((folder / FILE_NAME).read_text("utf-8"))
    return manifest


def read_if_whole(folder: Path) -> Manifest | None:
    """The manifest, if there is one of this format and each file has the size that it gives."""
    try:
        manifest = read(folder)
        files = manifest["files"].items()
        whole = all((folder / name).stat().st_size == file["size"] for name, file in files)
        return manifest if whole and manifest["format"] == FORMAT else None
    except (OSError, ValueError, KeyError):
        return None
