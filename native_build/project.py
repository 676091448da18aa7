"""A project that ships native libraries: its pins, its metadata and its folders."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager

from native_build import pins
from native_build.function_table import required_symbols
from native_build.platforms import Platform
from native_build.tools import BuildError


class Project:
    """The project whose `pyproject.toml` and `pins.toml` are in `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.pins = pins.Pins.read(self.root / pins.FILE_NAME)
        self.build_dir = self.root / "build"
        self.include_dir = self.build_dir / "include"

    @cached_property
    def metadata(self) -> ProjectMetadata[Any]:
        """What `pyproject.toml` says, with its dynamic fields resolved."""
        return ProjectMetadata(str(self.root), PluginManager())

    def library(self, name: str) -> pins.Library:
        """The library of that name."""
        if name not in self.pins.libraries:
            raise BuildError(f"no library {name!r}; choose from {', '.join(self.pins.libraries)}")
        return self.pins.libraries[name]

    def folder(self, name: str, target: Platform) -> Path:
        """Where a library is staged."""
        return self.root / self.library(name).package / str(target)

    def symbols(self, name: str) -> list[str]:
        """What a library must export."""
        library = self.library(name)
        table = required_symbols(self.root / library.declarations) if library.declarations else []
        return [*library.symbols, *table]

    def bundled(self) -> list[str]:
        """The libraries that the environment asks a build to bundle."""
        variable, known = self.pins.bundle_variable, list(self.pins.libraries)
        value = os.environ.get(variable) or "all"
        names = {"all": known, "none": []}.get(value, [part.strip() for part in value.split(",")])
        if not set(names) <= set(known):
            raise BuildError(f"{variable} is {value!r}; choose from all, {', '.join(known)}, none")
        return names
