"""ELF, read through its program headers as the linker reads it, since sections may be stripped."""

import struct
from collections.abc import Iterator
from itertools import count
from mmap import mmap
from typing import Any, NamedTuple

from .._results import UnusableError
from .header import Header, check_arch, check_length, file_offset, text_at

MAGIC = (b"\x7fELF",)

_MACHINES = {3: "x86", 40: "arm", 62: "x86_64", 183: "aarch64"}
_ET_DYN = 3
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NULL, _DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_SONAME = 0, 1, 4, 5, 6, 14
_DT_GNU_HASH = 0x6FFFFEF5


class _Layout(NamedTuple):
    file: str  # e_type, e_machine, e_phoff, e_phnum
    segment: str  # p_type, p_offset, p_vaddr, p_filesz
    dynamic: str  # d_tag, d_val
    symbol: str  # st_name, st_shndx
    word: int


_LAYOUTS = {
    1: _Layout("16xHH8xI12xH", "III4xI12x", "II", "I10xH", 4),
    2: _Layout("16xHH12xQ16xH", "I4xQQ8xQ16x", "QQ", "I2xH16x", 8),
}


def parse(data: mmap, arch: str) -> Header:
    """Return the header of a whole library for this architecture."""
    elf = _Elf(data, arch)
    return Header("".join(elf.texts(_DT_SONAME)), elf.texts(_DT_NEEDED), elf.exports)


class _Elf:
    def __init__(self, data: mmap, arch: str) -> None:
        self._data = data
        self._layout = layout = _LAYOUTS[data[4]]
        self._order = "<" if data[5] == 1 else ">"
        kind, machine, table, length = self._record(layout.file, 0)
        check_arch(machine, _MACHINES, arch)
        if kind != _ET_DYN:
            raise UnusableError("it is a program or an object file, not a shared library")
        segments = [self._record(layout.segment, table, index) for index in range(length)]
        loads = [(at, size, to) for kind, at, to, size in segments if kind == _PT_LOAD]
        check_length(data, (offset + size for offset, size, _ in loads))
        dynamic = {kind: offset for kind, offset, _, _ in segments}[_PT_DYNAMIC]
        self._entries = list(self._dynamic_entries(dynamic))
        self._tables = {
            tag: file_offset(loads, address)
            for tag, address in self._entries
            if tag in (_DT_HASH, _DT_GNU_HASH, _DT_STRTAB, _DT_SYMTAB)
        }

    def texts(self, wanted: int) -> list[str]:
        return [self._text(value) for tag, value in self._entries if tag == wanted]

    def exports(self, symbol: str) -> bool:
        table = self._tables[_DT_SYMTAB]
        records = (self._record(self._layout.symbol, table, i) for i in self._chain(symbol))
        return any(section and self._text(name) == symbol for name, section in records)

    def _chain(self, symbol: str) -> Iterator[int]:
        """Yield the index of each symbol that might be this one."""
        if _DT_GNU_HASH not in self._tables:
            yield from range(self._record("4xI", self._tables[_DT_HASH])[0])
            return
        table = self._tables[_DT_GNU_HASH]
        bucket_count, first_hashed, bloom_words = self._record("III", table)
        buckets = table + 16 + bloom_words * self._layout.word
        wanted = _gnu_hash(symbol)
        (index,) = self._record("I", buckets, wanted % max(bucket_count, 1))
        while index:
            # Each link is its symbol's hash, but for the lowest bit, which ends the chain.
            (link,) = self._record("I", buckets, bucket_count + index - first_hashed)
            if link | 1 == wanted | 1:
                yield index
            index = 0 if link & 1 else index + 1

    def _dynamic_entries(self, offset: int) -> Iterator[tuple[int, int]]:
        for index in count():
            tag, value = self._record(self._layout.dynamic, offset, index)
            if tag == _DT_NULL:
                return
            yield tag, value

    def _text(self, index: int) -> str:
        return text_at(self._data, self._tables[_DT_STRTAB] + index)

    def _record(self, fields: str, table: int, index: int = 0) -> tuple[Any, ...]:
        fields = self._order + fields
        return struct.unpack_from(fields, self._data, table + index * struct.calcsize(fields))


def _gnu_hash(symbol: str) -> int:
    value = 5381
    for byte in symbol.encode():
        value = value * 33 + byte
    return value & 0xFFFFFFFF
