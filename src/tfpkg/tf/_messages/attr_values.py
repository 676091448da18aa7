"""Attribute values, to and from AttrValue messages.

The C API's typed setters abort on a bad shape or type, so each value is checked here and crosses
as a message.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfpkg._native import arrays, protos
from tfpkg._native.extension import ffi, helpers
from tfpkg._native.libraries import tensorflow
from tfpkg.errors import InvalidArgumentError
from tfpkg.tf._capi import calls, datatypes
from tfpkg.tf._tensor import Tensor, typed_array

_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}  # Other kinds name their own.
_MOST_AXES = 254
_INT64_END = 1 << 63
_MOST_TENSOR_BYTES = (1 << 31) - (1 << 20)  # A message ends at 2 GiB.


def encode(kind: str, value: Any, what: str) -> Any:
    """The AttrValue for a value of a kind as op definitions name them: `int`, `list(shape)`."""
    item_kind = kind.removeprefix("list(").removesuffix(")")
    field, attr_value = _FIELDS.get(item_kind, item_kind), protos.message("tensorflow.AttrValue")
    if item_kind == kind:
        return attr_value(**{field: _encoded(kind, value, what)})
    listed = calls.items(value, what, "a list")
    return attr_value(list={field: [_encoded(item_kind, x, f"an item of {what}") for x in listed]})


def decode(attr: Any) -> Any:
    """The Python value of an AttrValue. Tensors stay messages; `read` turns those into values."""
    field = attr.WhichOneof("value")
    if field == "list":
        fields = attr.list.ListFields()
        return [_decoded(f.name, item) for f, values in fields for item in values]
    return _decoded(field, getattr(attr, field)) if field else []


def _decoded(field: str, value: Any) -> Any:
    if field == "type":
        name, dtype = datatypes.name_of(value), datatypes.dtype_of(value)
        return name if dtype is None or name.startswith("q") else dtype  # numpy has no `qint8`.
    if field == "shape":
        return datatypes.shape_of(value)
    return value.name if field == "func" else value


def read(operation: Any, name: bytes) -> Any:
    """The value of a `TF_Operation`'s attribute."""
    api = tensorflow()
    data = calls.read(api.TF_OperationGetAttrValueProto, operation, name)
    attr = protos.message("tensorflow.AttrValue").FromString(data)
    # A TensorProto has many encodings, so the library decodes the tensor.
    if attr.HasField("tensor"):
        tensors = ffi.new("TF_Tensor *[]", 1)
        calls.call(api.TF_OperationGetAttrTensor, operation, name, tensors)
        return _take_tensors(tensors, [attr.tensor])[0]
    if count := len(attr.list.tensor):
        tensors = ffi.new("TF_Tensor *[]", count)
        calls.call(api.TF_OperationGetAttrTensorList, operation, name, tensors, count)
        return _take_tensors(tensors, attr.list.tensor)
    return decode(attr)


def _take_tensors(tensors: Any, messages: Iterable[Any]) -> list[Tensor]:
    owners = [ffi.gc(tensor, tensorflow().TF_DeleteTensor) for tensor in tensors]
    taken = []
    for owner, message in zip(owners, messages, strict=True):
        ffi.gc(owner, None)
        array = helpers["take_tensor"](calls.address(owner), datatypes.DTYPES)
        taken.append(Tensor(array, datatypes.name_of(message.dtype)))
    return taken


def _encoded(kind: str, value: Any, what: str) -> Any:
    match kind:
        case "string" if isinstance(value, str | bytes | bytearray):
            return bytes(arrays.convert(value, arrays.STRING, what).item())
        case "bool" if isinstance(value, bool | np.bool_):
            return bool(value)
        case "float" if not (array := arrays.convert(value, np.dtype(np.float32), what)).ndim:
            return float(array)
        case "int":
            if not -_INT64_END <= (number := calls.integer(value, what)) < _INT64_END:
                raise InvalidArgumentError(
                    f"{what} takes int64, and the value {number} overflows it"
                )
            return number
        case "type":
            return datatypes.code_of(value, what)
        case "shape":
            return _shape(value, what)
        case "tensor":
            return _tensor(value, what)
        case "func":
            return {"name": calls.c_string(value, f"{what}, a function's name,").decode()}
    raise calls.wrong_type(what, "str or bytes" if kind == "string" else f"a {kind}", value)


def _shape(value: Any, what: str) -> dict[str, Any]:
    if value is None:
        return {"unknown_rank": True}
    listed = calls.items(value, what, "a sequence of sizes, or None")
    sizes = [-1 if size is None else _encoded("int", size, f"a size in {what}") for size in listed]
    if min(sizes, default=0) < -1:
        raise InvalidArgumentError(
            f"{what} has the size {min(sizes)}; an unknown one is None or -1"
        )
    if len(sizes) > _MOST_AXES or math.prod(size for size in sizes if size > 0) >= _INT64_END:
        raise InvalidArgumentError(
            f"{what} is too large: a shape has at most {_MOST_AXES} axes and under 2**63 elements"
        )
    return {"dim": [{"size": size} for size in sizes]}


def _tensor(value: Any, what: str) -> dict[str, Any]:
    code, array = typed_array(value, None, what)
    strings = array.dtype == arrays.STRING
    if (size := sum(map(len, array.flat)) if strings else array.nbytes) > _MOST_TENSOR_BYTES:
        raise InvalidArgumentError(
            f"{what} holds {size:,} bytes, but a graph ends at 2 GiB; feed it"
        )
    content = {"string_val": list(array.flat)} if strings else {"tensor_content": array.tobytes()}
    return {"dtype": code, "tensor_shape": _shape(array.shape, what), **content}
