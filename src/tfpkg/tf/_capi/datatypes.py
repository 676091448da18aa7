"""TensorFlow's element types and shapes, and numpy's counterparts."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from tfpkg._native import arrays
from tfpkg._native.arrays import STRING, DType
from tfpkg.errors import InvalidArgumentError, UnimplementedError

Shape: TypeAlias = "tuple[int | None, ...] | None"
DTypeLike: TypeAlias = "np.typing.DTypeLike"  # As text, since numpy.typing is slow to import.

_IN_ORDER = """float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8
    qint32 bfloat16 qint16 quint16 uint16 complex128 float16 resource variant uint32 uint64
    float8_e5m2 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4
    int2 uint2 float4_e2m1fn"""
NAMES = dict(enumerate(_IN_ORDER.split(), 1))  # By their codes in types.proto.
CODES = {name: code for code, name in NAMES.items()}
_OPAQUE = ("resource", "variant")
_REFERENCE_OFFSET = 100  # The output of a TensorFlow 1 variable has its type's code plus this.


class _ArrayTypes(dict[int, DType]):
    """Filled on demand, so that ml_dtypes is imported only for a type that needs it."""

    def __missing__(self, code: int) -> DType:
        if not has_array(code):
            raise UnimplementedError(f"a {name_of(code)} tensor has no value outside its session")
        name = NAMES[code].removeprefix("q")  # A quantised tensor holds plain integers.
        if name == "string":
            return self.setdefault(code, STRING)
        if name not in np.sctypeDict:
            import ml_dtypes

            if not hasattr(ml_dtypes, name):
                raise UnimplementedError(f"a {name} tensor needs a newer ml_dtypes; upgrade it")
        return self.setdefault(code, np.dtype(name))


DTYPES = _ArrayTypes()


def base(code: int) -> int:
    """A type without its reference mark."""
    return code % _REFERENCE_OFFSET


def name_of(code: int) -> str:
    """TensorFlow's name for a type."""
    return NAMES.get(base(code), f"type {code}")


def has_array(code: int) -> bool:
    """Whether tensors of this type can be fed and fetched."""
    return base(code) in NAMES and name_of(code) not in _OPAQUE


def dtype_of(code: int) -> DType | None:
    """The type of the arrays that hold such tensors, if any do."""
    return DTYPES[base(code)] if has_array(code) else None


def code_of(value: Any, what: str = "") -> int:
    """The code for a TensorFlow type's name, or for anything that numpy takes as a dtype."""
    if isinstance(value, str) and value in CODES:
        return CODES[value]
    try:
        if value is not None:  # numpy would read None as float64.
            dtype = np.dtype(value)
            return CODES["string" if dtype.kind in "OSUT" else dtype.name]
    except (KeyError, TypeError, ValueError, SyntaxError):
        pass
    raise InvalidArgumentError(
        f"TensorFlow has no type {value!r}{what and f' for {what}'}; give a numpy dtype or one of "
        f"{', '.join(CODES)}"
    )


def describe(code: int, shape: Shape) -> str:
    """A type and shape as messages show them: `qint8[?, 3]`."""
    return name_of(code) + arrays.describe(STRING, shape).removeprefix("string")


def shape_of(proto: Any) -> Shape:
    """A TensorShapeProto as a tuple with None for each unknown size, or None for unknown rank."""
    if proto.unknown_rank:
        return None
    return tuple(None if dim.size < 0 else dim.size for dim in proto.dim)
