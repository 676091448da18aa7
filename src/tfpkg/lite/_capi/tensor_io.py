"""Read and write the value of a native tensor, of any type."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from tfpkg._native.arrays import STRING, Array, DType, describe
from tfpkg._native.extension import ffi, helpers, lib
from tfpkg._tensor_spec import Quantization
from tfpkg.errors import InvalidArgumentError, ModelError, ResourceExhaustedError
from tfpkg.lite._capi.log import UnallocatedError
from tfpkg.lite._format.schema import decode_name

# By TfLiteType. Resources (14) and variants (15) have no value that an array could hold.
_NUMPY_TYPES = {
    1: "float32",
    2: "int32",
    3: "uint8",
    4: "int64",
    6: "bool",
    7: "int16",
    8: "complex64",
    9: "int8",
    10: "float16",
    11: "float64",
    12: "complex128",
    13: "uint64",
    16: "uint32",
    17: "uint16",
}
_ML_TYPES = {19: "bfloat16", 22: "float8_e4m3fn", 23: "float8_e5m2"}
# Several values share a byte, lowest bits first. Arrays hold one value a byte.
_PACKED_TYPES = {18: ("int8", 4), 20: ("int8", 2), 21: ("uint8", 4)}

_WRITABLE = (
    lib.kTfLiteArenaRw,
    lib.kTfLiteArenaRwPersistent,
    lib.kTfLiteDynamic,
    lib.kTfLiteCustom,
)
_OFFSET = np.dtype(np.int32)
MOST_ELEMENTS = 2**31 - 1  # Lite's kernels count in ints.

_plain: dict[int, DType] = helpers["lite_dtypes"]  # The types that C copies by itself.
_plain.update({code: np.dtype(name) for code, name in _NUMPY_TYPES.items()})


@cache
def _dtype(code: int) -> DType | None:
    if code in _ML_TYPES:
        import ml_dtypes

        _plain[code] = np.dtype(getattr(ml_dtypes, _ML_TYPES[code]))
    if code in _PACKED_TYPES:
        return np.dtype(_PACKED_TYPES[code][0])
    return STRING if code == lib.kTfLiteString else _plain.get(code)


def dtype_of(tensor: Any) -> DType | None:
    """The dtype of a tensor's arrays, if it has a value at all."""
    return _dtype(tensor.type)


def value_dtype(tensor: Any) -> DType:
    """The dtype of a tensor that must have a value."""
    dtype = _dtype(tensor.type)
    if dtype is None:
        raise InvalidArgumentError(f"{label(tensor)} is a resource or variant, and has no value")
    return dtype


def items(array: Any) -> tuple[Any, ...]:
    """The items of a TfLiteIntArray or TfLiteFloatArray, which may be NULL."""
    return tuple(ffi.unpack(array.data, array.size)) if array else ()


def shape_of(tensor: Any) -> tuple[int, ...]:
    """A tensor's present shape."""
    return items(tensor.dims)


def signature_of(tensor: Any) -> tuple[int, ...]:
    """A tensor's shape with -1 for each axis that the model leaves open."""
    return items(tensor.dims_signature) or shape_of(tensor)


def name_of(tensor: Any) -> str:
    """A tensor's name, which may be empty."""
    return decode_name(ffi.string(tensor.name)) if tensor.name else ""


def label(tensor: Any) -> str:
    """What to call a tensor in a message."""
    return f"tensor {name_of(tensor)!r}"


def quantization(tensor: Any) -> Quantization:
    """A tensor's scales and zero points: none, one, or one for each slice along an axis."""
    if tensor.quantization.type != lib.kTfLiteAffineQuantization:
        return Quantization((), (), 0)
    affine = ffi.cast("TfLiteAffineQuantization *", tensor.quantization.params)
    return Quantization(items(affine.scale), items(affine.zero_point), affine.quantized_dimension)


def plain_dtype(tensor: Any) -> DType:
    """The dtype of a tensor whose memory must be laid out as an array of its shape."""
    if dtype_of(tensor) is None or tensor.type not in _plain or tensor.sparsity:
        raise InvalidArgumentError(
            f"{label(tensor)} holds strings, packed integers or another type that is not laid out "
            "as an array; copy its value with read() and write() instead"
        )
    return _plain[tensor.type]


def is_writable(tensor: Any) -> bool:
    """Whether a tensor is no constant."""
    return tensor.allocation_type in _WRITABLE


def memory(tensor: Any) -> Array:
    """A tensor's bytes, in place. The view must not outlive the caller's turn."""
    if tensor.data:
        return np.frombuffer(ffi.buffer(tensor.data, tensor.bytes), np.uint8)
    if math.prod(shape_of(tensor)):
        raise UnallocatedError(
            f"{label(tensor)}, {describe(dtype_of(tensor), shape_of(tensor))}, is unallocated: "
            "call allocate_tensors() first. An output whose shape depends on the data gets its "
            "memory at invoke(), and an inner tensor that a delegate took over never does"
        )
    return np.empty(0, np.uint8)


def arrange(raw: Array, tensor: Any) -> Array:
    """A tensor's bytes, viewed with its dtype and shape; flat, for a sparse tensor's values."""
    dtype, shape = value_dtype(tensor), shape_of(tensor)
    count = len(raw) // dtype.itemsize if tensor.sparsity else math.prod(shape)
    if min(shape, default=0) < 0 or count * dtype.itemsize > len(raw):
        raise ModelError(f"{label(tensor)} is {describe(dtype, shape)}, in {len(raw)} bytes")
    values = raw[: count * dtype.itemsize].view(dtype)
    return values if tensor.sparsity else values.reshape(shape)


def read(tensor: Any) -> Array:
    """A copy of a tensor's value."""
    if value_dtype(tensor) == STRING:
        return _read_strings(tensor)
    raw = memory(tensor)
    if tensor.type in _PACKED_TYPES:
        raw = _unpack(raw, *_PACKED_TYPES[tensor.type])
    return arrange(raw, tensor).copy()


def read_address(address: int) -> Array:
    """`read`, for C."""
    return read(ffi.cast("TfLiteTensor *", address))


def write(context: Any, tensor: Any, array: Array) -> None:
    """Store an array that has the tensor's dtype and shape."""
    if not is_writable(tensor):
        raise InvalidArgumentError(f"{label(tensor)} is a constant, and cannot be written")
    if tensor.type == lib.kTfLiteString:
        _write_strings(context, tensor, array)
    elif array.shape != shape_of(tensor):
        raise ModelError(f"the model is damaged: one of its ops reshapes its input {label(tensor)}")
    elif tensor.type in _PACKED_TYPES:
        packed = _pack(array, _PACKED_TYPES[tensor.type][1], label(tensor))
        memory(tensor)[: len(packed)] = packed
    else:
        arrange(memory(tensor), tensor)[...] = array


def resize(context: Any, tensor: Any, shape: Sequence[int]) -> None:
    """Give a tensor a shape, as a kernel does. A dynamic tensor gets its memory too."""
    too_large = max(math.prod(shape), *shape, 0) > MOST_ELEMENTS
    if too_large or lib.tfpkg_resize_tensor(context, tensor, shape, len(shape)):
        raise ResourceExhaustedError(f"{label(tensor)} cannot hold the shape {list(shape)}")


# A string tensor is a count, then the offset of each string and of the end, then the bytes.
def holds_its_strings(tensor: Any) -> bool:
    """Whether a string tensor holds as many strings as its shape says."""
    count = math.prod(shape_of(tensor))
    if not tensor.data or tensor.bytes < 4 * (count + 2):
        return False
    return bool(np.frombuffer(ffi.buffer(tensor.data, 4), _OFFSET)[0] == count)


def _read_strings(tensor: Any) -> Array:
    if min(shape := shape_of(tensor), default=0) < 0:
        raise ModelError(f"the model is damaged: {label(tensor)} has the shape {list(shape)}")
    strings = np.empty(shape, STRING)
    if count := strings.size:
        raw = memory(tensor).tobytes()
        if not holds_its_strings(tensor):
            raise UnallocatedError(f"{label(tensor)} does not hold its {count} strings yet")
        offsets = np.frombuffer(raw, _OFFSET, count + 1, 4).tolist()
        strings.reshape(-1)[:] = [raw[start:end] for start, end in pairwise(offsets)]
    return strings


def _write_strings(context: Any, tensor: Any, array: Array) -> None:
    strings = array.reshape(-1).tolist()
    offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)], dtype=np.int64)
    if (size := int(offsets[-1])) <= MOST_ELEMENTS:
        packed = b"".join([np.append(len(strings), offsets).astype(_OFFSET).tobytes(), *strings])
        if not lib.tfpkg_write_bytes(context, tensor, array.shape, array.ndim, packed, size):
            return
    raise ResourceExhaustedError(f"{label(tensor)} cannot hold {size:,} bytes of strings")


def _unpack(raw: Array, dtype: str, bits: int) -> Array:
    # Each value goes to the top of a byte, so that the shift back down extends its sign.
    topmost = raw[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    unpacked: Array = topmost.view(dtype) >> (8 - bits)
    return unpacked.reshape(-1).view(np.uint8)


def _pack(array: Array, bits: int, what: str) -> Array:
    flat = array.reshape(-1)
    if np.any(lost := flat << (8 - bits) >> (8 - bits) != flat):
        raise InvalidArgumentError(f"{what} holds {bits}-bit values, and {flat[lost][0]} overflows")
    padded = np.pad(flat.view(np.uint8) & (2**bits - 1), (0, -len(flat) % (8 // bits)))
    shifted = padded.reshape(-1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint8)
    packed: Array = np.bitwise_or.reduce(shifted, axis=1)
    return packed
