"""The ops that `optimize_for_inference` makes of a mirror pad and a convolution, taken apart again.

libtensorflow's kernel is right only for the first picture of a batch, and Lite has none.
"""

from __future__ import annotations

from tfpkg.tf._rewriting.rules import Replacement, Rules, Site, Value

RULES = Rules()


@RULES.add("FusedPadConv2D")
def _pad(g: Site, x: Value, paddings: Value, kernel: Value) -> Replacement:
    padded = g.mirror_pad(x, paddings, mode=g["mode"])
    return g.conv2d(padded, kernel, strides=g["strides"], padding=g["padding"])


@RULES.add("FusedResizeAndPadConv2D")
def _resize(g: Site, x: Value, size: Value, paddings: Value, kernel: Value) -> Replacement:
    resized = g.resize_bilinear(x, size, align_corners=g["resize_align_corners"])
    return _pad(g, g.cast(resized, DstT=x.dtype), paddings, kernel)
