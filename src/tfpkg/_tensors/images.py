"""`tf.image`: what is done to an image before a model, and to boxes after one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfpkg._tensors import arrays, direct, maths, slicing
from tfpkg._tensors.arrays import cast, sizes_of
from tfpkg._tensors.dtypes import as_dtype
from tfpkg._tensors.execution import named, one_op, run
from tfpkg._tensors.tensors import Tensor, convert, is_tensor
from tfpkg.errors import InvalidArgumentError, InvalidTypeError


class ResizeMethod:
    """The names of the ways to resize."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = "bilinear", "nearest", "bicubic", "area"
    LANCZOS3, LANCZOS5 = "lanczos3", "lanczos5"
    GAUSSIAN, MITCHELLCUBIC = "gaussian", "mitchellcubic"


RESIZE_OPS = {
    "bilinear": "resize_bilinear",
    "nearest": "resize_nearest_neighbor",
    "bicubic": "resize_bicubic",
    "area": "resize_area",
}
_ANTIALIASED = {"bilinear": "triangle", "bicubic": "keyscubic"}
_KERNELS = ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")
_LIMITS = {"iou_threshold": 0.5, "score_threshold": -math.inf}

non_max_suppression = one_op("non_max_suppression_v3", "boxes scores max_output_size", **_LIMITS)
combined_non_max_suppression = one_op(
    "combined_non_max_suppression",
    "boxes scores max_output_size_per_class max_total_size",
    **_LIMITS,
    pad_per_class=False,
    clip_boxes=True,
)
crop_and_resize = one_op(
    "crop_and_resize", "image boxes box_indices crop_size", method="bilinear", extrapolation_value=0
)


def on_batches(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let a function whose first argument is a batch of images take one image too."""
    first = function.__code__.co_varnames[0]

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        images = convert(args[0] if args else kwargs.pop(first))
        if images.ndim == 4:
            return function(images, *args[1:], **kwargs)
        if images.ndim != 3:
            raise InvalidArgumentError(f"images have 3 or 4 axes, not the shape {images.shape}")
        return arrays.squeeze(function(arrays.expand_dims(images, 0), *args[1:], **kwargs), 0)

    return named(wrapper)


@on_batches
def resize(
    images: Any,
    size: Any,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Any:
    """Images of a new height and width, in float32 unless the method is `nearest`."""
    size = new_size(images, size, preserve_aspect_ratio)
    kernel = _ANTIALIASED.get(method, method) if antialias else method
    if kernel in RESIZE_OPS:
        centres = None if method == "area" else True
        return run(RESIZE_OPS[method], images, size, half_pixel_centers=centres)
    if method not in (*_ANTIALIASED, *_KERNELS):
        raise InvalidArgumentError(f"{method!r} is not one of tf.image.ResizeMethod's values")
    scale = cast(size, "float32") / _extent(images)
    options = {"kernel_type": kernel, "antialias": antialias}
    return run("scale_and_translate", images, size, scale, [0.0, 0.0], **options)


def new_size(images: Tensor, size: Any, preserve_aspect_ratio: bool) -> Any:
    """`size` as a tensor, or the greatest size within it that has the proportions of `images`."""
    size = convert(size, "int32")
    size.shape.assert_is_compatible_with([2])
    if not preserve_aspect_ratio:
        return size
    scale = maths.reduce_min(cast(size, "float32") / _extent(images))
    return cast(maths.round(scale * _extent(images)), "int32")


@on_batches
def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = "bilinear",
    antialias: bool = False,
) -> Any:
    """Images scaled to fit a size, in the middle of zeros that fill it."""
    scale = functools.partial(resize, method=method, antialias=antialias)
    return letterbox(image, target_height, target_width, scale)


def letterbox(images: Tensor, height: Any, width: Any, scale: Callable[..., Any]) -> Any:
    """`resize_with_pad`, in float32 throughout so that each size rounds as TensorFlow's does."""
    target = cast([height, width], "float32")
    fitted = _extent(images) / maths.reduce_max(_extent(images) / target)
    top, left = cast(maths.maximum(target - fitted, 0) / 2, "int32")
    return pad_to_bounding_box(scale(images, cast(fitted, "int32")), top, left, height, width)


@on_batches
def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    """Images at an offset within zeros of a greater size."""
    before = _pair(offset_height, offset_width)
    after = _pair(target_height, target_width) - before - _pair(*sizes_of(image)[1:3])
    rows, columns = arrays.stack([before, after], 1)
    return _of_size(arrays.pad(image, [[0, 0], rows, columns, [0, 0]]), target_height, target_width)


@on_batches
def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    """A rectangle out of each image."""
    if any(not is_tensor(size) and size <= 0 for size in (target_height, target_width)):
        raise InvalidArgumentError(f"a crop cannot be {target_height} by {target_width}")
    begin, size = _pair(offset_height, offset_width), _pair(target_height, target_width)
    cropped = slicing.slice(image, [0, *begin, 0], [-1, *size, -1])
    return _of_size(cropped, target_height, target_width)


@on_batches
def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Any:
    """The middle of each image, or each image in the middle of zeros."""
    size, target = _pair(*sizes_of(image)[1:3]), _pair(target_height, target_width)
    kept = maths.minimum(size, target)
    cropped = crop_to_bounding_box(image, *((size - kept) // 2), *kept)
    return pad_to_bounding_box(cropped, *((target - kept) // 2), target_height, target_width)


@on_batches
def central_crop(image: Any, central_fraction: float) -> Any:
    """The middle of each image."""
    if not 0 < central_fraction <= 1:
        raise InvalidArgumentError(f"central_fraction is in (0, 1], not {central_fraction}")

    def margin(size: Any) -> Any:
        if not is_tensor(size):
            size = np.asarray(central_fraction).dtype.type(size)  # numpy 1 would widen a float32.
            return int((size - size * central_fraction) / 2)
        # For an open size TensorFlow rounds the fraction to float32, which can move the edge.
        size = cast(size, "float64")
        return cast((size - size * cast(central_fraction, "float64")) / 2, "int32")

    height, width = sizes_of(image)[1:3]
    top, left = margin(height), margin(width)
    return crop_to_bounding_box(image, top, left, height - 2 * top, width - 2 * left)


@on_batches
def flip_left_right(image: Any) -> Any:
    """Images in a mirror."""
    return arrays.reverse(image, [2])


@on_batches
def flip_up_down(image: Any) -> Any:
    """Images with their rows in reverse."""
    return arrays.reverse(image, [1])


@on_batches
def transpose(image: Any) -> Any:
    """Images whose rows are columns."""
    return arrays.transpose(image, [0, 2, 1, 3])


@on_batches
def rot90(image: Any, k: int = 1) -> Any:
    """Images after `k` quarter turns anticlockwise."""
    for _ in range(int(k) % 4):
        image = transpose(flip_left_right(image))
    return image


@named
def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False) -> Any:
    """Pixels of another type. Floats span [0, 1], and integers span 0 to their greatest value."""
    image, dtype = convert(image), as_dtype(dtype)
    if not all(each.is_integer or each.is_floating for each in (image.dtype, dtype)):
        raise InvalidTypeError(f"pixels cannot go from {image.dtype.name} to {dtype.name}")
    if dtype.is_floating:
        floats = cast(image, dtype)
        return floats * (1 / image.dtype.max) if image.dtype.is_integer else floats
    narrow = arrays.saturate_cast if saturate else cast
    if image.dtype.is_floating:
        return narrow(image * (dtype.max + 0.5), dtype)
    levels, new_levels = image.dtype.max + 1, dtype.max + 1
    if levels > new_levels:
        return narrow(image // (levels // new_levels), dtype)
    return narrow(image, dtype) * (new_levels // levels)


def _in_floats(change: Callable[..., Any], image: Any, *amounts: Any) -> Any:
    """Pixels after a change that works on floats, in the type that they came in."""
    dtype = convert(image).dtype
    floats = convert_image_dtype(image, "float16" if dtype == "float16" else "float32")
    return convert_image_dtype(change(floats, *amounts), dtype, saturate=True)


adjust_brightness = named(lambda image, delta: _in_floats(maths.add, image, delta))
adjust_hue = named(lambda image, delta: _in_floats(direct.adjust_hue, image, delta))
adjust_contrast = named(
    lambda images, contrast_factor: _in_floats(direct.AdjustContrastv2, images, contrast_factor)
)
adjust_gamma = named(
    lambda image, gamma=1, gain=1: _in_floats(lambda pixels: gain * pixels**gamma, image)
)
extract_patches = named(
    lambda images, sizes, strides, rates, padding: direct.extract_image_patches(
        images, sizes, strides, rates, padding
    )
)


@named
def rgb_to_grayscale(images: Any) -> Any:
    """The luma of each pixel, in one channel."""
    images = convert(images)
    pixels = arrays.reshape(convert_image_dtype(images, "float32"), [-1, 3])
    grey = run("mat_mul", pixels, [[0.2989], [0.587], [0.114]])
    return convert_image_dtype(arrays.reshape(grey, [*sizes_of(images)[:-1], 1]), images.dtype)


@named
def grayscale_to_rgb(images: Any) -> Any:
    """One channel, three times."""
    images = convert(images)
    images.shape[-1:].assert_is_compatible_with([1])
    return arrays.concat([images] * 3, -1)


@named
def per_image_standardization(image: Any) -> Any:
    """Each image with a mean of 0 and a variance of 1."""
    image, axes = cast(image, "float32"), [-1, -2, -3]
    least = maths.rsqrt(cast(maths.reduce_prod(arrays.shape(image)[-3:]), "float32"))
    deviation = maths.maximum(maths.reduce_std(image, axes, True), least)
    return (image - maths.reduce_mean(image, axes, True)) / deviation


@named
def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: Any = 0.0,
) -> Any:
    """The indices and scores of the best boxes, where an overlap may only lower a score."""
    given = boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    return tuple(run("non_max_suppression_v5", *given)[:2])


def _pair(height: Any, width: Any) -> Any:
    return convert([height, width], "int32")


def _extent(images: Tensor) -> Any:
    return cast(_pair(*sizes_of(images)[1:3]), "float32")


def _of_size(images: Tensor, *size: Any) -> Tensor:
    """Tell a graph the size that it cannot infer."""
    images.set_shape([None, *(None if is_tensor(each) else each for each in size), None])
    return images
