"""A SavedModel's signatures, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tfpkg._native.arrays import DType
from tfpkg.tf._capi import datatypes


class TensorInfo(NamedTuple):
    """A signature's input or output: the tensor's name in the graph, its type and its shape.

    The shape is the exporter's claim, and some exporters get it wrong.
    """

    name: str
    dtype: DType | None
    shape: datatypes.Shape


class SignatureDef(NamedTuple):
    """One way to call a SavedModel.

    A sparse tensor `x` appears as `x.indices`, `x.values` and `x.dense_shape`, and a ragged tensor
    as `x.0` (the values), `x.1` (the row splits) and so on. Among the inputs of a TensorFlow 2
    model, the parts of either kind are named `x`, `x_1`, `x_2` and so on instead.
    """

    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]
    method_name: str = ""
