"""The functions for files and text that are more than one op, or that rename its parameters."""

from __future__ import annotations

from typing import Any

from tfpkg._tensors import arrays, direct
from tfpkg._tensors.execution import named, one_op, run
from tfpkg._tensors.missing import explain
from tfpkg._tensors.tensors import convert
from tfpkg.errors import UnimplementedError

join = one_op("string_join", "inputs", separator="")
to_number = one_op("string_to_number", "input", out_type="float32")
decode_raw = one_op("decode_raw", "input_bytes out_type", little_endian=True)


@named
def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = "uint8",
    *,
    expand_animations: bool = True,
) -> Any:
    """The pixels of a file of any format that libtensorflow reads."""
    image = direct.decode_image(contents, channels, dtype, expand_animations)
    if not expand_animations:
        image.set_shape([None, None, channels or None])
    return image


@named
def reduce_join(inputs: Any, axis: Any = None, keepdims: bool = False, separator: str = "") -> Any:
    """Strings joined along some axes, or along all."""
    axis = arrays.range(arrays.rank(inputs))[::-1] if axis is None else axis
    return direct.reduce_join(inputs, axis, keepdims, separator)


@named
def split(input: Any, sep: Any = None, maxsplit: int = -1) -> Any:
    """The parts of one string. Those of several would make a ragged tensor."""
    if convert(input).ndim != 0:
        raise UnimplementedError(explain("tf.strings.split of several strings, which is ragged,"))
    parts = run("string_split_v2", [convert(input)], "" if sep is None else sep, maxsplit=maxsplit)
    return parts.values
