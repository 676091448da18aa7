"""PE, the format of a Windows DLL."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import count
from mmap import mmap
from struct import unpack_from

from .header import Header, check_arch, check_length, file_offset, text_at

MAGIC = (b"MZ",)

_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "aarch64"}
# Where the optional header lists the export and import tables, by its magic number.
_DIRECTORIES = {0x10B: 96, 0x20B: 112}


def parse(data: mmap, arch: str) -> Header:
    """Return the header of a whole library for this architecture."""
    pe = _Pe(data, arch)
    return Header("", list(pe.imports()), pe.exports)


class _Pe:
    def __init__(self, data: mmap, arch: str) -> None:
        self._data = data
        (start,) = unpack_from("<I", data, 0x3C)
        signature, machine, length, optional_size, magic = unpack_from("<4sHH12xH2xH", data, start)
        if signature != b"PE\0\0":
            raise ValueError("no PE signature")
        check_arch(machine, _MACHINES, arch)
        optional = start + 24
        rows = (
            unpack_from("<12xIII", data, optional + optional_size + 40 * i) for i in range(length)
        )
        self._sections = [(offset, size, address) for address, size, offset in rows]
        check_length(data, (offset + size for offset, size, _ in self._sections))
        self._exports, self._imports = unpack_from("<I4xI", data, optional + _DIRECTORIES[magic])

    def imports(self) -> Iterator[str]:
        for index in count() if self._imports else ():
            if not (name := self._word(self._imports + 20 * index + 12)):
                return
            yield self._text(name)

    def exports(self, symbol: str) -> bool:
        if not self._exports:
            return False
        length, names = self._word(self._exports + 24), self._word(self._exports + 32)

        def name_at(index: int) -> str:
            return self._text(self._word(names + 4 * index))

        index = bisect_left(range(length), symbol, key=name_at)  # The format keeps them sorted.
        return index < length and name_at(index) == symbol

    def _word(self, address: int) -> int:
        return int(unpack_from("<I", self._data, file_offset(self._sections, address))[0])

    def _text(self, address: int) -> str:
        return text_at(self._data, file_offset(self._sections, address))
