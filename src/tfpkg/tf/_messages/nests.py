"""The nested arguments and results of a saved `tf.function`."""

from __future__ import annotations

import math
from collections import namedtuple
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfpkg._native.arrays import Array, DType
from tfpkg._util import walks
from tfpkg.errors import ModelError
from tfpkg.tf._capi import datatypes

_INT64 = datatypes.CODES["int64"]
_STORED_AS = {"half_val": "uint16", "scomplex_val": "float32", "dcomplex_val": "float64"}


@dataclass(frozen=True, eq=False)
class Slot:
    """The place of one tensor in a nest."""

    name: str
    code: int
    shape: datatypes.Shape

    @property
    def dtype(self) -> DType | None:
        """The type of the tensor's arrays, or None for a resource or a variant."""
        return datatypes.dtype_of(self.code)

    def __repr__(self) -> str:
        return datatypes.describe(self.code, self.shape)


@dataclass(frozen=True, eq=False)
class Composite:
    """A value made of several tensors. `kind` is `ragged`, `sparse` or TensorFlow's class name.

    The parts of a ragged tensor are its values and then its row splits, outermost first. The parts
    of a sparse tensor are its indices, its values and its shape.
    """

    kind: str
    parts: tuple[Slot, ...]
    shape: datatypes.Shape = None

    def __repr__(self) -> str:
        if self.kind not in ("ragged", "sparse"):
            return self.kind
        values = self.parts[self.kind == "sparse"]
        return f"{self.kind} {datatypes.describe(values.code, self.shape)}"


def decode(value: Any) -> Any:
    """A StructuredValue message as a nest."""
    kind = value.WhichOneof("kind")
    content: Any = getattr(value, kind) if kind else None
    match kind:
        case "none_value" | None:
            return None
        case "list_value":
            return [decode(item) for item in content.values]
        case "tuple_value":
            return tuple(decode(item) for item in content.values)
        case "dict_value":
            return {key: decode(content.fields[key]) for key in sorted(content.fields)}
        case "named_tuple_value":
            fields = [pair.key for pair in content.values]
            record: Any = namedtuple(content.name, fields, rename=True)  # type: ignore[misc]
            return record(*(decode(pair.value) for pair in content.values))
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            return Slot(content.name, content.dtype, datatypes.shape_of(content.shape))
        case "type_spec_value":
            return composite(content)
        case "tensor_shape_value":
            return datatypes.shape_of(content)
        case "tensor_dtype_value":
            return datatypes.name_of(content)
        case "tensor_value" | "numpy_value":
            return array_of(content)
    return content


def composite(spec: Any) -> Composite:
    """A TypeSpecProto message as a leaf of a nest."""
    state = decode(spec.type_state)
    if spec.type_spec_class == spec.RAGGED_TENSOR_SPEC:
        shape, dtype, depth, splits_type = state
        inner = None if shape is None else (None, *shape[depth + 1 :])
        splits = (Slot("", datatypes.CODES[splits_type], (None,)) for _ in range(depth))
        return Composite("ragged", (Slot("", datatypes.CODES[dtype], inner), *splits), shape)
    if spec.type_spec_class == spec.SPARSE_TENSOR_SPEC:
        shape, dtype = state
        return sparse(datatypes.CODES[dtype], shape)
    return Composite(spec.type_spec_class_name, tuple(slots(state)))


def sparse(code: int, shape: datatypes.Shape) -> Composite:
    """A sparse tensor whose values have this type."""
    rank = None if shape is None else len(shape)
    parts = Slot("", _INT64, (None, rank)), Slot("", code, (None,)), Slot("", _INT64, (rank,))
    return Composite("sparse", parts, shape)


def array_of(tensor: Any) -> Array:
    """The value of a TensorProto message."""
    dtype, shape = datatypes.DTYPES[tensor.dtype], [dim.size for dim in tensor.tensor_shape.dim]
    lists = {field.name: value for field, value in tensor.ListFields() if "_val" in field.name}
    field, values = next(iter(lists.items()), ("", [b"" if dtype.hasobject else 0]))
    try:
        if raw := tensor.tensor_content or tensor.float8_val:
            flat = np.frombuffer(raw, dtype).copy()
        else:
            flat = np.array(list(values), _STORED_AS.get(field, dtype)).view(dtype)
        # The last of the listed values stands for all the rest.
        count = math.prod(shape)
        return np.append(flat[:count], flat[-1:].repeat(max(count - flat.size, 0))).reshape(shape)
    except (ValueError, OverflowError, MemoryError) as error:
        raise ModelError(f"a default value in the model is damaged ({error})") from None


def leaves(nest: Any) -> list[tuple[tuple[str, ...], Any]]:
    """Each `Slot` and `Composite` with the keys that lead to it, in the order of the tensors."""
    tensors = (pair for pair in walks.leaves(nest) if isinstance(pair[1], Slot | Composite))
    return [(tuple(map(str, path)), leaf) for path, leaf in tensors]


def slots(nest: Any) -> list[Slot]:
    """The tensors of a nest, in the order in which its function takes or returns them."""
    return [slot for _, leaf in leaves(nest) for slot in getattr(leaf, "parts", [leaf])]
