"""What the three formats have in common."""

from collections.abc import Callable, Iterable, Mapping
from mmap import mmap
from typing import NamedTuple

from .._results import UnusableError


class Header(NamedTuple):
    """A library's own name, the libraries that it needs, and a test for an exported symbol."""

    soname: str
    needs: list[str]
    exports: Callable[[str], bool]


def text_at(data: mmap, offset: int) -> str:
    """Return the NUL-terminated string that starts here."""
    end = data.find(b"\0", offset)
    if end < 0:
        raise ValueError("unterminated string")
    return data[offset:end].decode(errors="replace")


def file_offset(segments: Iterable[tuple[int, int, int]], address: int) -> int:
    """Return where an address lies in the file, given each segment's offset, size and address."""
    for offset, size, start in segments:
        if start <= address < start + size:
            return offset + address - start
    raise ValueError("address outside every segment")


def check_arch(machine: int, names: Mapping[int, str], arch: str) -> None:
    """Turn down a library for another processor, where `names` knows this process's."""
    built_for = names.get(machine, f"machine type {machine:#x}")
    if built_for != arch and (machine in names or arch in names.values()):
        raise UnusableError(f"it is built for {built_for}, and this process is {arch}")


def check_length(data: mmap, ends: Iterable[int]) -> None:
    """Turn down a file that ends before its segments do; the linker would die of SIGBUS."""
    if (needed := max(ends, default=0)) > len(data):
        raise UnusableError(f"it is cut short: {len(data):,} bytes of at least {needed:,}")
