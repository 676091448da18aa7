"""Mach-O: 64-bit, alone or in a universal file."""

from collections.abc import Iterator
from mmap import mmap
from struct import unpack_from

from .header import Header, check_arch, check_length, text_at

_THIN, _UNIVERSAL = b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
MAGIC = (_THIN, _UNIVERSAL)

_CPU_TYPES = {0x01000007: "x86_64", 0x0100000C: "aarch64"}
_LC_LOAD_DYLIB, _LC_ID_DYLIB, _LC_SEGMENT_64 = 0xC, 0xD, 0x19
# The commands that point at the export trie, and where in each its offset and size are.
_TRIE_FIELDS = {0x22: 40, 0x80000022: 40, 0x80000033: 8}


def parse(data: mmap, arch: str) -> Header:
    """Return the header of a whole library for this architecture."""
    base = _slice_for(data, arch)
    check_arch(unpack_from("<I", data, base + 4)[0], _CPU_TYPES, arch)
    names: dict[int, list[str]] = {_LC_ID_DYLIB: [], _LC_LOAD_DYLIB: []}
    trie = trie_size = 0
    for command, at in _commands(data, base):
        if command == _LC_SEGMENT_64:
            check_length(data, [base + sum(unpack_from("<QQ", data, at + 40))])
        elif command in names:
            path = text_at(data, at + unpack_from("<I", data, at + 8)[0])
            names[command].append(path.rpartition("/")[2])
        elif command in _TRIE_FIELDS:
            trie, trie_size = unpack_from("<II", data, at + _TRIE_FIELDS[command])
    return Header(
        "".join(names[_LC_ID_DYLIB]),
        names[_LC_LOAD_DYLIB],
        lambda symbol: trie_size > 0 and _in_trie(data, base + trie, f"_{symbol}"),
    )


def _slice_for(data: mmap, arch: str) -> int:
    if data[:4] == _THIN:
        return 0
    (length,) = unpack_from(">I", data, 4)
    slices = [unpack_from(">I4xI", data, 8 + 20 * index) for index in range(length)]
    return int(next((at for cpu, at in slices if _CPU_TYPES.get(cpu) == arch), slices[0][1]))


def _commands(data: mmap, base: int) -> Iterator[tuple[int, int]]:
    at = base + 32
    for _ in range(unpack_from("<I", data, base + 16)[0]):
        command, size = unpack_from("<II", data, at)
        if not size:
            raise ValueError("empty load command")
        yield command, at
        at += size


def _in_trie(data: mmap, root: int, symbol: str) -> bool:
    # Apple's linker writes empty labels, so several edges of a node may match.
    pending, seen = [(0, symbol)], set()
    while pending:
        node, rest = pending.pop()
        if not rest and data[root + node]:  # A node ends a symbol if it carries that symbol's data.
            return True
        seen.add(node)
        pending += [
            (child, rest.removeprefix(label))
            for label, child in _edges(data, root + node)
            if rest.startswith(label) and child not in seen
        ]
    return False


def _edges(data: mmap, node: int) -> Iterator[tuple[str, int]]:
    payload, at = _uleb128(data, node)
    length, at = data[at + payload], at + payload + 1
    for _ in range(length):
        label = text_at(data, at)
        child, at = _uleb128(data, data.find(b"\0", at) + 1)
        yield label, child


def _uleb128(data: mmap, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("unterminated number")
