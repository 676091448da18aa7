"""Operating systems and architectures, and what each tool calls them."""

from __future__ import annotations

import platform
import sys
import sysconfig
from typing import NamedTuple

from native_build.tools import BuildError

_ARCHITECTURES = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64"}


class Names(NamedTuple):
    """A platform in other vocabularies."""

    wheel: str
    conda: str
    zig: str


NAMES = {
    "linux-x86_64": Names("linux_x86_64", "linux-64", "x86_64-linux-gnu.2.27"),
    "linux-aarch64": Names("linux_aarch64", "linux-aarch64", "aarch64-linux-gnu.2.27"),
    "darwin-aarch64": Names("macosx_{macos}_arm64", "osx-arm64", "aarch64-macos.12.0"),
    "darwin-x86_64": Names("macosx_{macos}_x86_64", "osx-64", "x86_64-macos.12.0"),
    "windows-x86_64": Names("win_amd64", "win-64", "x86_64-windows-gnu"),
}


class Platform(NamedTuple):
    """An operating system and an architecture, written `linux-x86_64`."""

    os: str
    arch: str

    def __str__(self) -> str:
        return f"{self.os}-{self.arch}"

    @classmethod
    def host(cls) -> Platform:
        """The platform of this process, which on Windows may differ from the machine's."""
        system = platform.system().lower()
        machine = platform.machine().lower()
        if system == "windows":
            machine = sysconfig.get_platform().removeprefix("win-").replace("win32", "x86")
        return cls(system, _ARCHITECTURES.get(machine, machine))

    @classmethod
    def parse(cls, name: str | None) -> Platform:
        """The platform of that name; the host if there is none."""
        if not name or name == str(cls.host()):
            return cls.host()
        if name not in NAMES:
            raise BuildError(f"unknown platform {name!r}; choose from {', '.join(NAMES)}")
        return cls(*name.split("-"))

    @property
    def is_host(self) -> bool:
        """Whether this process could load the platform's binaries."""
        return self == self.host()

    def wheel_tag(self, macos: str | None = None) -> str:
        """The platform tag of an unrepaired wheel whose binaries need that version of macOS."""
        if str(self) not in NAMES:
            return sysconfig.get_platform().replace("-", "_").replace(".", "_")
        major, minor = version_key(macos or "11.0")[:2]
        if major >= 11 and minor:  # From 11 on, installers know only whole versions.
            major, minor = major + 1, 0
        return NAMES[str(self)].wheel.format(macos=f"{major}_{minor}")


def running_python() -> str:
    """This interpreter's version, such as `3.11`."""
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def python_tag(version: str) -> str:
    """`cp311` for `3.11`."""
    return "cp" + version.replace(".", "")


def version_key(version: str) -> tuple[int, ...]:
    """Orders dotted numbers."""
    return tuple(map(int, version.split(".")))
