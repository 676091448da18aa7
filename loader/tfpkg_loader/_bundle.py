"""A library that a package ships: `<package>/<os>-<arch>/`, with its `manifest.json`."""

import json
import os
from typing import TYPE_CHECKING

from ._platform import HOST
from ._requirements import check_host
from ._results import AbsentError, UnusableError
from ._settings import Settings
from ._system import package_folder

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

MANIFEST_FORMAT = 1


class Bundle:
    """One package's libraries for this platform, which this machine is able to run."""

    def __init__(self, package: str, release: str | None) -> None:
        self._package = package
        root = package_folder(package)
        self._folder = os.path.join(root, str(HOST))
        self._on_disk = os.path.isdir(root)
        try:
            manifest = json.loads(self._read_manifest())
            _check_origin(manifest, release)
            self.version: str = manifest["version"]
            files = manifest["files"]
            self._order: list[str] = [*manifest["load_order"][:-1], manifest["load_order"][-1]]
            self._files = {
                name: (int(files[name]["size"]), str(files[name]["sha256"]))
                for name in [*self._order, *files]
            }
            check_host(manifest.get("requires", {}))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UnusableError(f"its manifest is damaged ({error!r}); reinstall it") from error
        if any(os.path.basename(name) != name for name in self._files):
            raise UnusableError("its manifest names a file in another folder; reinstall it")

    def paths(self, settings: Settings) -> list[str]:
        """Return the files to map, main library last, having extracted them if need be."""
        if self._on_disk and settings.extract == "auto":
            folder = self._folder
            self._check_in_place()
        else:
            from ._extract import extract

            folder = extract(self._resources() / str(HOST), self._files, settings)
        return [os.path.join(folder, name) for name in self._order]

    def _read_manifest(self) -> bytes:
        try:
            if not self._on_disk:
                return (self._resources() / str(HOST) / "manifest.json").read_bytes()
            with open(os.path.join(self._folder, "manifest.json"), "rb") as file:
                return file.read()
        except FileNotFoundError:
            folders = self._resources().iterdir()
            others = sorted(f.name for f in folders if f.is_dir() and f.name != "__pycache__")
        if str(HOST) in others:
            raise UnusableError("it has no manifest.json; reinstall it")
        if others:
            raise UnusableError(f"it was packaged for {', '.join(others)} only")
        raise AbsentError("it holds no library")

    def _check_in_place(self) -> None:
        for name, (size, _) in self._files.items():
            path = os.path.join(self._folder, name)
            if not os.path.exists(path):
                raise UnusableError(f"{path} is missing; reinstall it")
            if os.path.getsize(path) != size:
                # Packagers strip and sign libraries, so another size is no proof of damage. But
                # mapping a file that was cut short kills the process.
                _check_whole(path)

    def _resources(self) -> "Traversable":
        from importlib.resources import files  # Takes longer than all the rest of a warm start.

        return files(self._package)


def _check_whole(path: str) -> None:
    from . import _headers

    try:
        with _headers.read(path):
            pass
    except UnusableError as error:
        raise UnusableError(f"{path} is damaged ({error}); reinstall it") from error


def _check_origin(manifest: dict[str, object], release: str | None) -> None:
    if manifest["format"] != MANIFEST_FORMAT:
        raise UnusableError(
            f"its manifest has format {manifest['format']}, and this loader reads format "
            f"{MANIFEST_FORMAT}; install packages of one release"
        )
    if release and manifest["release"] != release:
        raise UnusableError(
            f"it is from release {manifest['release']}, and the code is release {release}; "
            "install the same version of both"
        )
