"""Find the convolution that would misread an input with the wrong number of channels.

Given a multiple of its channels, such as RGBA for grey, a convolution splits its filters among
groups of channels. Some kernels refuse that, and others give a meaningless answer with no error.
"""

from __future__ import annotations

import re

from tfpkg._util.walks import reachable
from tfpkg.tf._analysis import dataflow
from tfpkg.tf._messages import graph_defs

_CONVOLUTION = re.compile(r"Conv(2D|3D)?|_FusedConv2D")
_KEEPS_CHANNELS = re.compile(
    r"Identity|Cast|Add(V2)?|Sub|Mul|(Real)?Div|Maximum|Minimum|BiasAdd|Relu6?|FusedBatchNorm.*"
    r"|(Mirror)?Pad(V2)?|Resize.*|(Max|Avg)Pool(3D)?|SpaceToBatchND"
)


def convolutions(route: dataflow.Route) -> dict[str, str]:
    """For each input whose last axis a convolution takes as its channels, the first such op."""
    found: dict[dataflow.Wire, str] = {}
    for spot in route.spots:
        if _CONVOLUTION.fullmatch(spot.node.op):
            layout = spot.node.attr["data_format"].s if "data_format" in spot.node.attr else b""
            if not layout.startswith((b"NC", b"CHANNELS_FIRST")):
                for wire in reachable(spot.inputs[:1], _channel_sources):
                    found.setdefault(wire, spot.short_path)
    return {name: found[wire] for name, wire in route.feeds.items() if wire in found}


def _channel_sources(wire: dataflow.Wire) -> list[dataflow.Wire]:
    spot = wire.spot
    if spot.node.op == "ExpandDims":  # A convolution over one axis is run as one over two.
        axis = graph_defs.small_constant(spot.inputs[1].spot.node)
        return spot.inputs[:1] if axis in ([1], [-3]) else []
    return spot.inputs if _KEEPS_CHANNELS.fullmatch(spot.node.op) else []
