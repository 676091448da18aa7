"""Arrays as the native libraries need them: aligned, of the exact type, never silently changed."""

from __future__ import annotations

import math
import mmap
import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np

from tfpkg.errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
DType: TypeAlias = "np.dtype[Any]"

ALIGNMENT = 64
STRING = np.dtype(object)
_MOST_HEAP_BYTES = 31 << 20  # glibc maps any block of 32 MiB on its own.
_OVERREAD = 16  # XNNPACK's kernels may read this far past the end of a tensor.

_SCALARS = frozenset({bool, int, float, complex, str, bytes})
_FLAT = (str, bytes, bytearray, memoryview, range)

# For each kind of target, the kinds that convert to it: bool, integer, float, complex.
_CONVERTIBLE = {"b": "bi", "i": "bi", "f": "bif", "c": "bifc"}


def empty(shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike = np.float32) -> Array:
    """An uninitialised array, aligned so that it binds to Lite and feeds a session with no copy."""
    try:
        sizes = [*map(operator.index, shape if isinstance(shape, Iterable) else [shape])]
        kind = np.dtype(dtype)
    except TypeError as error:
        raise InvalidArgumentError(f"empty() takes whole sizes and a dtype: {error}") from None
    if kind.hasobject or not kind.itemsize or min(sizes, default=0) < 0:
        raise InvalidArgumentError(
            f"empty() takes sizes of 0 or more and a fixed-size type, not {describe(kind, sizes)}"
        )
    nbytes = math.prod(sizes) * kind.itemsize
    block = np.empty(nbytes + 2 * ALIGNMENT, np.uint8)
    start = -address(block) % ALIGNMENT
    if overread_leaves_page(address(block) + start + nbytes):
        start += ALIGNMENT
    return np.ndarray(sizes, kind, block, start)


def widen_heap(size: int = _MOST_HEAP_BYTES) -> None:
    """Have glibc give this many bytes from huge pages, and keep what is freed for the next use.

    That spares a library thousands of page faults. Freeing a mapped block raises glibc's thresholds
    to fit it, so a second block comes from the heap, and numpy asks for huge pages for that range.
    Unlike `mallopt`, this leaves the user's MALLOC_* and NUMPY_MADVISE_HUGEPAGE settings in force.
    """
    if sys.platform == "linux":
        with suppress(MemoryError):
            for _ in range(2):
                np.empty(min(size, _MOST_HEAP_BYTES), np.uint8)


def address(array: Array) -> int:
    """Where an array's first element is."""
    return int(array.__array_interface__["data"][0])


def overread_leaves_page(end: int) -> bool:
    """Whether a kernel reading past this end could touch a page that may not be mapped."""
    return -end % mmap.PAGESIZE < _OVERREAD


def describe(dtype: DType | None, shape: Sequence[int | None] | None) -> str:
    """A type and shape as messages show them: `float32[?, 96, 96, 3]`."""
    name = "opaque" if dtype is None else "string" if dtype.kind in "OSUT" else dtype.name
    if shape is None:
        return f"{name}[...]"
    return f"{name}[{', '.join('?' if size is None else str(size) for size in shape)}]"


def convert(value: object, dtype: DType, what: str) -> Array:
    """`value` as a C-contiguous array of `dtype`, copied only if need be. `what` names it.

    Integers become floats, floats and integers change width if every value fits, and text becomes
    an object array of `bytes`. Whatever else would change a value raises.
    """
    if dtype == STRING:
        return _strings(value, what)
    array = as_array(value, what)
    if array.dtype == dtype or not array.size:
        return np.asarray(array, dtype, order="C")
    source, target = kind_of(array.dtype), kind_of(dtype)
    if array.dtype.hasobject and all(type(item) is int for item in array.flat):
        source = "i"  # Too large for any of numpy's integers.
    if source not in _CONVERTIBLE.get(target, ""):
        got = describe(array.dtype, array.shape)
        if array.dtype.hasobject and not isinstance(array.flat[0], str | bytes):
            got = f"Python objects that are not all numbers, in the shape {list(array.shape)}"
        advice = cast_advice(array, dtype)
        raise InvalidArgumentError(f"{what} takes {dtype.name} but got {got}; {advice}")
    return _cast(array, dtype, what)


def cast_advice(array: Array, dtype: DType) -> str:
    """How to make an array into another type, without a cast where a cast would change it."""
    source, target = kind_of(array.dtype), kind_of(dtype)
    if source not in "bif" or target not in "bifc":
        return "convert it yourself"
    with np.errstate(all="ignore"):
        if target in "fc" or np.array_equal(array.astype(dtype), array):
            return f"cast it with .astype({dtype.name!r})"
    pixels = dtype == np.uint8 and source == "f" and 0 <= array.min() <= array.max() <= 1
    return (
        f"its values run from {array.min()} to {array.max()}, and a cast would change them: first "
        "scale and round them to the whole numbers that the model expects"
        + (", which for an image is np.round(x * 255)" if pixels else "")
    )


def quantized_advice(dtype: DType, scale: float, zero_point: int, remedy: str) -> str:
    """What to tell someone who gave real numbers to a quantised tensor."""
    limits = np.iinfo(dtype)
    low, high = ((limit - zero_point) * scale for limit in (limits.min, limits.max))
    return (
        f"its integers stand for real numbers from {low:.4g} to {high:.4g}. To give those, "
        f"{remedy}; cast only values that are already the stored integers"
    )


def as_array(value: object, what: str) -> Array:
    """`value` as an array of whatever type it has."""
    _refuse_masked(value, what)
    try:
        array = np.asarray(value)
        return np.asarray(array.tolist()) if array.dtype.hasobject else array
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{what} is not a rectangular array: {error}") from error


def arrays_inside(value: object) -> Iterator[Array | np.generic]:
    """The arrays and numpy scalars that a value is, or holds in nested sequences."""
    if isinstance(value, np.ndarray | np.generic):
        yield value
        value = np.asarray(value).ravel().tolist() if value.dtype.hasobject else ()
    nested = isinstance(value, Sequence) and not isinstance(value, _FLAT)
    if nested and not _SCALARS.issuperset(map(type, value)):  # type: ignore[call-overload]
        for item in value:  # type: ignore[attr-defined]
            yield from arrays_inside(item)


def kind_of(dtype: DType) -> str:
    """numpy's letter for a kind of type, with every integer as `i`, ml_dtypes' included."""
    if dtype.type.__module__ == "ml_dtypes":
        return "i" if "int" in dtype.name else "f"
    return "i" if dtype.kind == "u" else dtype.kind


def _refuse_masked(value: object, what: str) -> None:
    """numpy drops a mask in silence, and the values under it mean nothing."""
    masked = sys.modules.get("numpy.ma")  # Without it there is no masked array to look for.
    try:
        found = masked and any(map(masked.is_masked, arrays_inside(value)))
    except RecursionError:
        raise InvalidArgumentError(f"{what} is not a rectangular array: it holds itself") from None
    if found:
        raise InvalidArgumentError(f"{what} has masked values; choose theirs with .filled()")


def _cast(array: Array, dtype: DType, what: str) -> Array:
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            cast = array.astype(dtype, order="C")
    except OverflowError:
        raise InvalidArgumentError(f"{what} takes {dtype.name}, and a value overflows it") from None
    if kind_of(dtype) in "bi":
        lost = (cast != array) | ((cast < 0) != (array < 0))
    elif (finite := np.isfinite(cast)).all():
        return cast
    else:
        lost = ~finite if array.dtype.hasobject else ~finite & np.isfinite(array)
    if np.any(lost):
        raise InvalidArgumentError(
            f"{what} takes {dtype.name}, and the value {array[lost].flat[0]} overflows it"
        )
    return cast


def _strings(value: object, what: str) -> Array:
    _refuse_masked(value, what)
    try:
        # With dtype=object numpy keeps trailing NULs, which its own string types drop.
        array = np.array(bytes(value) if isinstance(value, bytearray) else value, object, order="C")
        flat = array.reshape(-1)
        for index, item in enumerate(flat):
            if not isinstance(item, str | bytes):
                raise TypeError(f"it holds a value of type {type(item).__name__}")
            flat[index] = item.encode() if isinstance(item, str) else bytes(item)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(
            f"{what} takes a rectangular array of str or bytes, but {error}"
        ) from None
    return array
