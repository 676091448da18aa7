"""What `Model` and `Signature` ask of an engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tfpkg._model.spec import TensorSpec
from tfpkg._native.arrays import Array, convert
from tfpkg.errors import ClosedError, InvalidArgumentError

DEFAULT_SIGNATURE = "serving_default"


class Backend(ABC):
    """A loaded model."""

    endpoints: Mapping[str, Endpoint]

    @abstractmethod
    def reset(self) -> None:
        """Forget all state."""

    @abstractmethod
    def cancel(self) -> None:
        """Stop the native calls in progress, as far as the engine can."""

    @abstractmethod
    def close(self) -> None:
        """Wait for the calls in progress, and free everything."""


class Status:
    """What a model's signatures need to know of it. They do not refer to the model itself."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.closed = False
        self.cancellations = 0

    def require_open(self) -> None:
        """Raise after `close`."""
        if self.closed:
            raise ClosedError(f"the model {self.name} is closed")


class Endpoint(ABC):
    """One signature. Bulk calls spread over numbered lanes, which run at the same time."""

    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]

    @property
    @abstractmethod
    def batch_bytes(self) -> int:
        """About how much input makes the fastest batch."""

    def try_call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """The outputs, if the arguments need no conversion, resize or message; else None."""
        return None

    @abstractmethod
    def run(self, arrays: Sequence[Array], lane: int | None = None) -> dict[str, Array]:
        """Run on an encoded array for each input."""

    def loop(self, steps: int, arrays: list[Array], lane: int) -> int | None:
        """Run over axis 0 of the inputs, filling the outputs that follow them in `arrays`.

        Returns the steps done before an output changed shape, or None if there is no such loop.
        """
        return None

    @abstractmethod
    def lanes(self, wanted: int | None) -> int:
        """How many lanes a bulk call gets. One, where the order of the runs matters."""

    def encode(self, name: str, value: object) -> Array:
        """A user's value as the engine takes it."""
        dtype = self.inputs[name].dtype
        if dtype is None:
            raise InvalidArgumentError(f"input {name!r} is a resource or variant, not an array")
        return convert(value, dtype, f"input {name!r}")

    def decode(self, outputs: dict[str, Array]) -> dict[str, Array]:
        """The engine's outputs as the user gets them."""
        return outputs

    def check_shape(self, name: str, array: Array) -> None:  # noqa: B027 (shapes are hints)
        """Raise if an input cannot take this array's shape."""

    def order(self, positional: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
        """Match a call's arguments to the inputs, in the inputs' order."""
        pairs = [*self._positional(positional), *named.items()]
        given: dict[str, Any] = {}
        for key, value in pairs:
            name = self._names.get(key)
            if name is None:
                raise InvalidArgumentError(f"there is no input {key!r}; {self._listing()}")
            if name in given:
                raise InvalidArgumentError(f"input {name!r} was given twice")
            given[name] = value
        if missing := [name for name in self.inputs if name not in given]:
            raise InvalidArgumentError(f"no value for {_quoted(missing)}; {self._listing()}")
        return {name: given[name] for name in self.inputs}

    def accept(self, positional: tuple[Any, ...], named: Mapping[str, Any]) -> list[Array]:
        """A call's arguments, as `run` takes them."""
        arrays = [self.encode(*item) for item in self.order(positional, named).items()]
        for name, array in zip(self.inputs, arrays, strict=True):
            self.check_shape(name, array)
        return arrays

    def _positional(self, values: tuple[Any, ...]) -> list[tuple[str, Any]]:
        if len(values) == 1 and isinstance(values[0], Mapping):
            return list(values[0].items())
        if values and not len(values) == len(self.inputs) == 1:
            raise InvalidArgumentError(
                f"only a model's sole input may be given without its name; {self._listing()}"
            )
        return list(zip(self.inputs, values, strict=False))

    @cached_property
    def _names(self) -> dict[str, str]:
        """Every accepted name of each input: its own, or its tensor's with or without `:0`."""
        names = {}
        for name, spec in self.inputs.items():
            stem = spec.name.removesuffix(":0")
            names.update({stem: name, f"{stem}:0": name})
        return names | {name: name for name in self.inputs}

    def _listing(self) -> str:
        listed = ", ".join(f"{name!r} ({spec})" for name, spec in self.inputs.items())
        return f"the inputs are {listed}" if listed else "there are no inputs"


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
