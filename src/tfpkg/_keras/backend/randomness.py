"""Random numbers. For one seed they are those of Keras on TensorFlow."""

from __future__ import annotations

from functools import partial
from typing import Any

from keras.src.backend import common
from keras.src.random.seed_generator import SeedGenerator as SeedGenerator
from keras.src.random.seed_generator import draw_seed
from keras.src.random.seed_generator import make_default_seed as make_default_seed

from tfpkg._keras.backend import arithmetic, core
from tfpkg._keras.backend.core import cast
from tfpkg._tensors import graphs
from tfpkg._tensors.execution import add, run


def seed_dtype() -> str:
    return "int32"


def _seed(seed: Any) -> Any:
    # A seed that was drawn now would give every run of the graph the same numbers.
    if (graph := graphs.being_traced()) and not isinstance(seed, int):
        return add(graph, "random_uniform_int", [2], 0, 2**31 - 1)
    return draw_seed(seed)


def _draw(op: str, shape: Any, dtype: Any, seed: Any) -> Any:
    dtype = common.standardize_dtype(dtype)
    return run(f"stateless_{op}", shape, _seed(seed), dtype=dtype)


def _bell(
    op: str, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    return _draw(op, shape, dtype, seed) * cast(stddev, dtype) + cast(mean, dtype)


normal, truncated_normal = partial(_bell, "random_normal"), partial(_bell, "truncated_normal")


def uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    low, high = cast(minval, dtype), cast(maxval, dtype)
    return _draw("random_uniform", shape, dtype, seed) * (high - low) + low


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Any:
    bounds = cast(minval, "int32"), cast(maxval, "int32")
    return cast(run("stateless_random_uniform_int", shape, _seed(seed), *bounds), dtype)


def categorical(logits: Any, num_samples: int, dtype: Any = "int64", seed: Any = None) -> Any:
    return cast(run("stateless_multinomial", logits, num_samples, _seed(seed)), dtype)


def dropout(inputs: Any, rate: float, noise_shape: Any = None, seed: Any = None) -> Any:
    sizes = core.shape(x := core.convert_to_tensor(inputs))
    if noise_shape is not None:
        pairs = zip(noise_shape, sizes[len(sizes) - len(noise_shape) :], strict=True)
        sizes = tuple(size if given is None else given for given, size in pairs)
    return arithmetic.where(uniform(sizes, dtype=x.dtype, seed=seed) >= rate, x / (1 - rate), 0)
