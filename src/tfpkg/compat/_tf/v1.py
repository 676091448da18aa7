"""The functions of `tf.compat.v1` that differ from TensorFlow 2's of the same name."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tfpkg.tf
from tfpkg._tensors import arrays, images, maths, slicing
from tfpkg._tensors.execution import named, run
from tfpkg._tensors.tensors import EagerTensor, alike
from tfpkg.compat._tf import gfile
from tfpkg.errors import InvalidArgumentError


class ResizeMethod:
    """The numbers of the ways to resize."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


_RESIZE_OPS: dict[Any, str] = images.RESIZE_OPS | dict(enumerate(images.RESIZE_OPS.values()))


def _with_old_keywords(function: Callable[..., Any], **new: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **{new.get(key, key): value for key, value in kwargs.items()})

    return wrapper


def _renamed(function: Callable[..., Any], **new: str) -> Callable[..., Any]:
    """The same, where the old keyword is the parameter's own name and not an alias."""
    wrapper: Any = _with_old_keywords(function, **new)
    old, signature = {b: a for a, b in new.items()}, inspect.signature(function)
    parameters = (p.replace(name=old.get(name, name)) for name, p in signature.parameters.items())
    wrapper.__signature__ = signature.replace(parameters=list(parameters))
    return wrapper  # type: ignore[no-any-return]


def _resize_op(op: str) -> Callable[..., Any]:
    @named
    def resize_batch(images: Any, size: Any, align_corners: bool = False, **attrs: Any) -> Any:
        return run(op, images, size, align_corners=align_corners, **attrs)

    return resize_batch


_reduction = functools.partial(_with_old_keywords, reduction_indices="axis", keep_dims="keepdims")
reduce_sum, reduce_mean = _reduction(maths.reduce_sum), _reduction(maths.reduce_mean)
reduce_max, reduce_min = _reduction(maths.reduce_max), _reduction(maths.reduce_min)
softmax = _with_old_keywords(maths.softmax, dim="axis")
l2_normalize = _with_old_keywords(maths.l2_normalize, dim="axis")
expand_dims = _with_old_keywords(arrays.expand_dims, dim="axis")
squeeze = _with_old_keywords(arrays.squeeze, squeeze_dims="axis")
crop_and_resize = _renamed(images.crop_and_resize, box_ind="box_indices")
Exists, Glob = _renamed(gfile.exists, filename="path"), _renamed(gfile.glob, filename="pattern")
IsDirectory, ListDirectory, MakeDirs = (
    _renamed(function, dirname="path") for function in (gfile.isdir, gfile.listdir, gfile.makedirs)
)
load_op_library = _renamed(tfpkg.tf.load_op_library, library_filename="path")
resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area = map(
    _resize_op, images.RESIZE_OPS.values()
)
_new_size, _on_batches, _letterbox = images.new_size, images.on_batches, images.letterbox


def argmax(
    input: Any,
    axis: Any = None,
    name: Any = None,
    dimension: Any = None,
    output_type: Any = "int64",
) -> Any:
    """As TensorFlow 2's, with the parameters in their old order."""
    return maths.argmax(input, dimension if axis is None else axis, output_type, name)


@named
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """As TensorFlow 2's, but a condition of one axis picks whole rows."""
    if x is None and y is None:
        return slicing.where(condition)
    return run("select", condition, x, y)


@named
def div(x: Any, y: Any) -> Any:
    """Python 2's division, which rounds integers down."""
    x, y = alike(x, y)
    return x // y if x.dtype.is_integer else x / y


@_on_batches
def resize(
    images: Any,
    size: Any,
    method: Any = 0,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
) -> Any:
    """Images of a new size, sampled from the pixels' corners, or as they are if they have it."""
    if method not in _RESIZE_OPS:
        raise InvalidArgumentError(f"{method!r} is not one of tf.image.ResizeMethod's values")
    size = _new_size(images, size, preserve_aspect_ratio)
    if isinstance(size, EagerTensor) and images.shape[1:3] == size.numpy():
        return images
    return run(_RESIZE_OPS[method], images, size, align_corners=align_corners)


@_on_batches
def resize_image_with_pad(
    image: Any, target_height: Any, target_width: Any, method: Any = 0, align_corners: bool = False
) -> Any:
    """Images scaled to fit a size, in the middle of zeros that fill it."""
    scale = functools.partial(resize, method=method, align_corners=align_corners)
    return _letterbox(image, target_height, target_width, scale)
