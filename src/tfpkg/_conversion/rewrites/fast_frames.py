"""3D convolutions and pools as 2D ones, since XNNPACK has no others."""

from __future__ import annotations

from functools import partial
from typing import Any

from tfpkg._conversion.rewrites import axes
from tfpkg._conversion.rewrites.axes import known, reshaped, sizes_of
from tfpkg._conversion.rewrites.rules import FIRST, Replacement, Site, Value, rule

_MANY_CHANNELS = 32  # From here on, a sum of convolutions is faster than one of stacked frames.


@rule("Conv3D")
def conv3d(g: Site, x: Value, kernel: Value, dilations: Any = None) -> Replacement:
    """The replacement for a `Conv3D`, which may be given other inputs and dilations."""
    if not axes.is_plain(g, kernel) or not x.shape or x.shape[-1] != known(kernel)[3]:
        return None
    return by_frames(g, x, kernel, g["strides"], dilations or g["dilations"], g["padding"])


def by_frames(g: Site, x: Value, kernel: Value, strides: Any, rates: Any, padding: bytes) -> Any:
    """A plain 3D convolution, by 2D ones that have the frames in their batch."""
    span, rows, columns, channels, filters = known(kernel)
    batch, depth, height, width, _ = sizes_of(g, x, 5)
    stride, rate, reach = strides[1], rates[1], (span - 1) * rates[1]

    def convolved(frames: Value, count: Any, weights: Value) -> Value:
        y = g.conv2d(
            reshaped(g, frames, batch * count, height, width, known(weights)[2]),
            weights,
            strides=[1, *strides[2:]],
            dilations=[1, *rates[2:]],
            padding=padding,
        )
        return reshaped(g, y, batch, count, *sizes_of(g, y, 4)[1:])

    if {rows, columns, *strides[2:]} == {1}:  # Only time is an axis of the window.
        attrs = {"strides": [1, stride, 1, 1], "dilations": [1, rate, 1, 1], "padding": padding}
        x = reshaped(g, x, batch, depth, height * width, channels)
        y = g.conv2d(x, g.squeeze(kernel, squeeze_dims=[1]), **attrs)
        return reshaped(g, y, batch, y.size(1), height, width, filters)
    if channels >= _MANY_CHANNELS and padding == b"SAME" and stride == 1 and known(x)[1] > reach:
        parts = []  # One for each tap in time, which spends nothing on the frames of zeros.
        for tap, weights in enumerate(g.unpack(kernel, num=span)):
            late, early = (max(sign * (tap * rate - reach // 2), 0) for sign in (1, -1))
            y = convolved(axes.trimmed(g, x, (0, 0), (late, early)), depth - late - early, weights)
            parts.append(g.pad(y, [(0, 0), (early, late), *[(0, 0)] * 3]))
        return sum(parts[1:], parts[0])
    # The frames under the kernel become channels. A concatenation would copy a few at a time.
    x = axes.padded(g, x, padding, [reach], [stride])
    x = g.transpose(axes.windows(g, x, 1, reach, stride, rate), [0, 1, 3, 4, 5, 2])
    kernel = g.reshape(g.transpose(kernel, [1, 2, 3, 0, 4]), [rows, columns, -1, filters])
    return convolved(x, x.size(1), kernel)


@FIRST.add(*axes.SCALINGS)
def _scaled_frames(g: Site, x: Value, by: Value) -> Replacement:
    """The converter folds a bias or a batch norm into a convolution only on four axes."""
    source, sizes = g, known(x)
    while axes.is_by_channel(source):
        source = source.inputs[0].producer
    if source.op not in ("Conv3D", "BatchToSpaceND") or len(sizes) != 5 or not all(sizes[2:]):
        return None
    y = g.again(g.reshape(x, [-1, *sizes[2:]]), g.reshape(by, [-1]))
    return reshaped(g, y, *sizes_of(g, x, 5))


@FIRST.add("MaxPool3D", "AvgPool3D")
def _pool3d(g: Site, x: Value) -> Replacement:
    """Pools whole rows over time and height, and then along them. For a box, that is the same."""
    sizes, strides = g["ksize"], g["strides"]
    if g["data_format"] != b"NDHWC" or {*sizes[::4], *strides[::4]} != {1}:
        return None
    pool = partial(g.max_pool if g.op == "MaxPool3D" else g.avg_pool, padding=g["padding"])
    batch, depth, height, width, channels = sizes_of(g, x, 5)
    x = reshaped(g, x, batch, depth, height, width * channels)
    x = pool(x, ksize=[*sizes[:3], 1], strides=[*strides[:3], 1])
    _, depth, height, _ = sizes_of(g, x, 4)
    x = reshaped(g, x, batch, depth * height, width, channels)
    x = pool(x, ksize=[1, 1, *sizes[3:]], strides=[1, 1, *strides[3:]])
    return reshaped(g, x, batch, depth, height, x.size(2), channels)
