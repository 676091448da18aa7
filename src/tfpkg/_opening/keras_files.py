"""A Keras file or model as a graph. A child process traces a file once, into the cache."""

from __future__ import annotations

from typing import Any

from tfpkg._opening import cache
from tfpkg._opening.cache import Cached
from tfpkg.errors import Error, InvalidTypeError, ModelError, UnavailableError


def traced_file(data: memoryview, fingerprint: str, name: str) -> memoryview:
    """The graph of a `.keras` or `.h5` file, as `_keras.backend.tracing` writes it."""

    def make(scratch_parent: str | None) -> Cached:
        import tempfile

        from tfpkg._util import child

        try:
            with tempfile.TemporaryDirectory(prefix="tfpkg-tracing-", dir=scratch_parent) as home:
                arguments = bytes(data), home  # Python may crash on a PickleBuffer in a cycle.
                graph = child.call("tfpkg._keras.worker:trace", arguments, home)
        except Error as error:
            raise type(error)(f"cannot load {name}: {error}") from None
        except child.DiedError as error:
            raise ModelError(f"cannot load {name}: Keras's {error}") from None
        except OSError as error:
            raise UnavailableError(f"cannot load {name}: {error}") from error
        return Cached(memoryview(graph), {})

    return cache.entry(("keras", fingerprint), make, f"the graph of {name}").data


def traced_model(model: Any) -> memoryview:
    """The graph of a Keras model object, with the weights that it has now."""
    if not hasattr(model, "to_tfpkg_graph"):
        raise InvalidTypeError(
            f"this {type(model).__name__} is not a model on tfpkg's backend for Keras; save it and "
            "load the file, or build it with the environment variables KERAS_BACKEND=tfpkg and "
            "KERAS_ALLOW_UNOFFICIAL_BACKEND=1"
        )
    return memoryview(model.to_tfpkg_graph())
