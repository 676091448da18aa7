"""Names of operating systems, architectures and library files. All but `HOST` is host-neutral."""

import os
import sys
from collections.abc import Iterable

_SYSTEMS = {"linux": "linux", "macos": "darwin", "darwin": "darwin", "win": "windows"}

# Every name of a processor family, then its architecture in a 32-bit and in a 64-bit process.
_FAMILIES = (
    (("x86_64", "amd64", "x64", "x86", "i386", "i486", "i586", "i686"), "x86", "x86_64"),
    (("aarch64", "arm64", "arm", "armv6l", "armv7l", "armv8l"), "arm", "aarch64"),
)

_ELF_NAMES = ("lib{stem}.so.{abi}", "lib{stem}.so")
_FILE_NAMES = {
    # Bazel builds have long given some macOS libraries the suffix .so.
    "darwin": ("lib{stem}.{abi}.dylib", "lib{stem}.dylib", "lib{stem}.{abi}.so", *_ELF_NAMES),
    "windows": ("{stem}.dll", "lib{stem}.dll"),
}


class Platform:
    """An OS and an architecture, by the names that resource folders use."""

    def __init__(self, system: str, machine: str, bits: int = 64) -> None:
        system, machine = system.lower().replace(" ", ""), machine.lower()
        self.os = next((name for key, name in _SYSTEMS.items() if system.startswith(key)), system)
        self.arch = next(
            (
                wide if bits == 64 else narrow
                for names, narrow, wide in _FAMILIES
                if machine in names
            ),
            machine,
        )

    def __str__(self) -> str:
        return f"{self.os}-{self.arch}"

    def file_names(self, stems: Iterable[str], abi: str | None) -> list[str]:
        """Return the names that these libraries go by, best first."""
        return [
            pattern.format(stem=stem, abi=abi)
            for stem in stems
            for pattern in _FILE_NAMES.get(self.os, _ELF_NAMES)
            if abi or "{abi}" not in pattern
        ]


def _detect() -> Platform:
    bits = 64 if sys.maxsize > 2**32 else 32
    if sys.platform != "win32":
        uname = os.uname()  # Rosetta and qemu answer for the process.
        return Platform(uname.sysname, uname.machine, bits)
    # platform.machine() names the hardware, even to an x86-64 Python on an Arm machine.
    return Platform("windows", "arm64" if "(ARM" in sys.version else "amd64", bits)


HOST = _detect()


def host_platform() -> str:
    """Return `<os>-<arch>` for this process, such as `linux-x86_64`."""
    return str(HOST)
