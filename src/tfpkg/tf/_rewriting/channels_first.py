"""Ops with their channels first, which a CPU runs only with oneDNN, or not at all."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfpkg.tf._rewriting.rules import Replacement, Rules, Site, Value

_CHANNELS_LAST = {b"NCHW": "NHWC", b"NCDHW": "NDHWC"}
_BY_AXIS = ("strides", "dilations", "ksize", "explicit_paddings")  # The last has a pair an axis.

# What each op's inputs are: an image (i), a number for each axis (a), or neither (-).
_INPUTS = {
    **dict.fromkeys(("Conv2D", "Conv3D", "DepthwiseConv2dNative"), "i-"),
    **dict.fromkeys(("Conv2DBackpropInput", "Conv3DBackpropInputV2"), "a-i"),
    **dict.fromkeys(("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D"), "i"),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), "i"),
    "Conv2DBackpropInputV2": "i-i",
    "DepthwiseConv2dNativeBackpropInput": "a-i",
    "MaxPoolV2": "iaa",
}

RULES = Rules()


@RULES.add(*_INPUTS)
def _between_transposes(g: Site, *inputs: Value) -> Replacement:
    """The library's optimiser drops the transposes that meet."""
    if (layout := _CHANNELS_LAST.get(g["data_format"])) is None:
        return None
    order = [0, *range(2, len(layout)), 1]

    def moved(kind: str, value: Value) -> Any:
        if kind == "a" and value.shape != (2,):  # Two sizes are a height and a width.
            return g.gather_v2(value, order, 0)
        return g.transpose(value, order) if kind == "i" else value

    attrs = {
        name: np.reshape(value, (len(order), -1))[order].ravel().tolist()
        for name, value in g.operation.attrs.items()
        if name in _BY_AXIS and value
    }
    result = g.again(*map(moved, _INPUTS[g.op], inputs), data_format=layout, **attrs)
    return g.transpose(result, np.argsort(order).tolist())
