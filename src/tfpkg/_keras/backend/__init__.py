"""An inference backend for Keras, made of tfpkg's tensors.

Each function has the name and the meaning of its namesake in `keras.ops`, which documents it, and
takes its arguments in the ways that Keras passes them. They emit the ops that Keras's TensorFlow
backend does, since Lite converts those.
"""

from __future__ import annotations

from types import ModuleType
from typing import NoReturn

from keras.src.backend import config

from tfpkg._keras.backend import arithmetic, core, image, loops, nn, randomness, shaping, windows
from tfpkg.errors import UnimplementedError


class _Functions:
    """What some modules define, as one of the modules that Keras expects."""

    def __init__(self, path: str, *modules: ModuleType, **more: _Functions) -> None:
        for module in modules:
            vars(self).update(item for item in vars(module).items() if item[0][0] != "_")
        vars(self).update(more, _path=path)

    def __getattr__(self, name: str) -> object:
        def missing(*args: object, **kwargs: object) -> NoReturn:
            raise UnimplementedError(f"tfpkg's backend for Keras has no {self._path}.{name}")

        if name.startswith("_"):
            raise AttributeError(name)
        return missing  # Keras takes hold of many functions while it is imported.


# Keras builds some functions from others, but only for a backend that shows that it lacks them.
config._set_use_backend_agnostic_ops(True)
config._X64_MODE = "explicit_x64"  # As on TensorFlow, a model in float64 stays in float64.

IS_THREAD_SAFE = True
SUPPORTS_COMPLEX_DTYPES = SUPPORTS_GRADIENT = False
SUPPORTS_RAGGED_TENSORS = SUPPORTS_SPARSE_TENSORS = False
distribution_lib = None

Variable, compute_output_spec = core.Variable, core.compute_output_spec
device_scope, name_scope = core.device_scope, core.name_scope
rnn, random = loops, _Functions("keras.random", randomness)
ops = _Functions(
    "keras.ops",
    core,
    loops,
    core=_Functions("keras.ops", core, loops),
    numpy=_Functions("keras.ops", arithmetic, shaping),
    math=_Functions("keras.ops", nn),
    nn=_Functions("keras.ops", nn, windows),
    linalg=_Functions("keras.ops", arithmetic),
    image=_Functions("keras.ops.image", image),
)
