"""What is done to pictures at inference, and the commonest augmentations."""

from __future__ import annotations

from functools import partial
from typing import Any

from tfpkg._keras.backend import arithmetic, core, shaping, windows
from tfpkg._tensors import direct, images, tensors
from tfpkg._tensors.execution import run

_on_images = partial(windows.channels_last, first=-3)
rgb_to_hsv, hsv_to_rgb = map(_on_images, (direct.rgb_to_hsv, direct.hsv_to_rgb))


@_on_images
def resize(
    x: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
) -> Any:
    if crop_to_aspect_ratio or pad_to_aspect_ratio:
        height, width = core.shape(x)[-3:-1]
        fits = (height, width * size[0] // size[1]), (width, height * size[1] // size[0])
    if pad_to_aspect_ratio:
        pads = [[_larger(fit - length, 0) // 2] * 2 for length, fit in fits]
        x = shaping.pad(x, [[0, 0]] * (x.ndim - 3) + pads + [[0, 0]], "constant", fill_value)
    elif crop_to_aspect_ratio:
        cuts = [(length, _larger(length - _larger(fit, 1), 0)) for length, fit in fits]
        rows, columns = (slice(cut // 2, length - cut + cut // 2) for length, cut in cuts)
        x = x[..., rows, columns, :]
    return images.resize(x, tuple(size), interpolation, antialias=antialias)


def _larger(size: Any, least: int) -> Any:
    return arithmetic.maximum(size, least) if tensors.is_tensor(size) else max(size, least)


@_on_images
def rgb_to_grayscale(x: Any) -> Any:
    weights = [[0.2989], [0.587], [0.114]] if x.shape[-1] == 3 else [[1.0]]
    return core.cast(arithmetic.matmul(x, weights), x.dtype)


@_on_images
@images.on_batches
def affine_transform(x: Any, transform: Any, fill_value: float, **modes: str) -> Any:
    """`modes` has the `interpolation` and the `fill_mode`."""
    rows = shaping.reshape(core.cast(transform, "float32"), [-1, 8])
    size, fill = core.shape(x)[1:3], core.cast(fill_value, "float32")
    modes = {key: mode.upper() for key, mode in modes.items()}
    return run("image_projective_transform_v3", x, rows, size, fill, **modes)
