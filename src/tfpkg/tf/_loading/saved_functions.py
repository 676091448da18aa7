"""A saved `tf.function`, and the choice among its traces."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfpkg._native import arrays
from tfpkg._tensor_spec import fits, with_any_rows
from tfpkg.errors import InvalidArgumentError
from tfpkg.tf._loading import composites
from tfpkg.tf._messages import nests
from tfpkg.tf._messages.nests import Composite, Slot

_EXACT, _CAST, _ANY_ROWS = range(3)  # How far a value may be from what a trace takes.


class Trace:
    """The graph that a function built for one combination of types, shapes and Python values."""

    def __init__(self, name: str, saved: Any) -> None:
        self.name = name
        self.arguments: tuple[Any, Any] = nests.decode(saved.canonicalized_input_signature)
        self.results = nests.decode(saved.output_signature)
        self.slots, self.result_slots = nests.slots(self.arguments), nests.slots(self.results)
        self.captures: list[int] = list(saved.bound_inputs)
        """The objects whose tensors the graph takes after the arguments."""


class Match(NamedTuple):
    """The trace that takes a call, and the converted value for each leaf, in the trace's order."""

    trace: Trace
    values: dict[Slot | Composite, Any]
    defaulted: list[Slot]
    """The tensors whose arguments the call left out."""


class Form(NamedTuple):
    """One way to call a trace: the names that go by position, and what each name takes."""

    trace: Trace
    positional: Sequence[str]
    expected: Mapping[str, Any]
    defaults: Mapping[str, Any]

    @property
    def constants(self) -> dict[str, Any]:
        """The arguments that hold no tensor, so that the trace is for one value of each."""
        return {name: value for name, value in self.expected.items() if not nests.slots(value)}

    def match(self, args: Sequence[Any], kwargs: Mapping[str, Any], leeway: int) -> Match:
        """Convert a call's arguments, or raise with the reason why they do not suit."""
        given, pairs = _by_name(self.positional, args, kwargs), list[tuple[str, Any, Any]]()
        if unknown := [name for name in given if name not in self.expected]:
            raise InvalidArgumentError(f"there is no argument {unknown[0]!r}")
        for name, expected in self.expected.items():
            if name not in given and name not in self.defaults:
                raise InvalidArgumentError(f"there is no value for {name!r}")
            pairs += _pair(name, expected, given.get(name, self.defaults.get(name)))
        values = {leaf: _convert(value, leaf, name, leeway) for name, leaf, value in pairs}
        left_out = [expected for name, expected in self.expected.items() if name not in given]
        return Match(self.trace, values, nests.slots(left_out))

    def __str__(self) -> str:
        return f"({', '.join(f'{name}={value!r}' for name, value in self.expected.items())})"


class Function:
    """The SavedObject of a `tf.function` or of a concrete function."""

    def __init__(self, saved: Any, traces: Mapping[str, Any]) -> None:
        if saved.HasField("function"):
            names, spec = saved.function.concrete_functions, saved.function.function_spec
        else:
            bare = saved.bare_concrete_function
            names, spec = [bare.concrete_function_name], bare.function_spec
        self.traces = [Trace(name, traces[name]) for name in names]
        self.forms = [_form(trace, spec) for trace in self.traces if spec.HasField("fullargspec")]
        if not saved.HasField("function"):
            # A concrete function remembers its Python arguments, and also takes its flat tensors.
            trace, keywords = self.traces[0], list(bare.argument_keywords)
            self.forms = [f._replace(defaults={**f.defaults, **f.constants}) for f in self.forms]
            flat = dict(zip(keywords, trace.slots, strict=False))
            self.forms.append(Form(trace, keywords[: bare.allowed_positional_arguments], flat, {}))
        self.parameters = {name for form in self.forms for name in form.expected}

    def usual_form(self) -> Form:
        """The form that leaves the most Python arguments, such as `training`, at their defaults."""

        def departures(form: Form) -> tuple[int, int]:
            fixed = form.constants.items()
            changed = sum(not _equal(form.defaults.get(name), value) for name, value in fixed)
            return changed, sum(value is True for _, value in fixed)

        return min(self.forms, key=departures)

    def match(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], *, any_rows: bool = False
    ) -> Match:
        """As in TensorFlow, a trace that needs no conversion comes first.

        With `any_rows`, the last resort is a trace that differs only in the length of axis 0.
        """
        reasons: dict[Trace, str] = {}
        for leeway in range(_EXACT if len(self.traces) > 1 else _CAST, _ANY_ROWS + any_rows):
            for form in self.forms:
                try:
                    return form.match(args, kwargs, leeway)
                except InvalidArgumentError as error:
                    if leeway == _CAST:
                        reasons.setdefault(form.trace, f"\n  {form}: {error}")
        raise InvalidArgumentError(
            "the function was not saved for these arguments; it takes"
            + ("".join(reasons.values()) or " none, since it was never called before it was saved")
        )


def _form(trace: Trace, spec: Any) -> Form:
    python = nests.decode(spec.fullargspec)
    names = list(python.args)
    if spec.is_method or names[:1] == ["self"]:
        del names[:1]
    defaults = dict(zip(reversed(names), reversed(python.defaults or ()), strict=False))
    defaults |= python.kwonlydefaults or {}
    expected = _by_name(names, *trace.arguments)
    expected |= {name: value for name, value in defaults.items() if name not in expected}
    return Form(trace, names, expected, defaults)


def _by_name(
    names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """A call's arguments by name. Those for `*args` are named `args_0`, `args_1` and so on."""
    named = dict(zip(names, args, strict=False))
    named.update((f"args_{index}", value) for index, value in enumerate(args[len(names) :]))
    if twice := named.keys() & kwargs.keys():
        raise InvalidArgumentError(f"{min(twice)!r} was given twice")
    return named | dict(kwargs)


def _pair(name: str, expected: Any, value: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each leaf of `expected` with its name and the caller's value for it."""
    if isinstance(expected, Slot | Composite):
        yield name, expected, value
    elif isinstance(expected, dict):
        if not isinstance(value, Mapping) or set(value) != set(expected):
            raise InvalidArgumentError(f"{name!r} takes a dict with the keys {list(expected)}")
        for key, child in expected.items():
            yield from _pair(f"{name}.{key}", child, value[key])
    elif isinstance(expected, list | tuple):
        if not isinstance(value, list | tuple) or len(value) != len(expected):
            raise InvalidArgumentError(f"{name!r} takes a list or tuple of {len(expected)}")
        for index, child in enumerate(expected):
            yield from _pair(f"{name}.{index}", child, value[index])
    elif not _equal(expected, value):
        raise InvalidArgumentError(f"{name!r} must be {expected!r}")


def _equal(constant: Any, value: Any) -> bool:
    return not isinstance(value, list | tuple) and np.array_equal(constant, value)


def _convert(value: Any, leaf: Slot | Composite, name: str, leeway: int) -> Any:
    what = f"input {name!r}"
    if leeway == _EXACT and not _has_type(value, leaf):
        raise InvalidArgumentError(f"{what} needs a conversion")
    if isinstance(leaf, Composite):
        return composites.convert(value, leaf, what)
    if (dtype := leaf.dtype) is None:
        raise InvalidArgumentError(f"{what} is a resource or variant, not an array")
    array = arrays.convert(value, dtype, what)
    if not fits(array.shape, with_any_rows(leaf.shape) if leeway == _ANY_ROWS else leaf.shape):
        got = arrays.describe(dtype, array.shape)
        raise InvalidArgumentError(f"{what} takes {leaf} but got {got}")
    return array


def _has_type(value: Any, leaf: Slot | Composite) -> bool:
    if isinstance(leaf, Composite):
        return hasattr(value, "nested_row_splits") or hasattr(value, "dense_shape")
    if not hasattr(value, "__array__"):
        return False
    dtype = np.asarray(value).dtype
    return bool((arrays.STRING if dtype.kind in "SUT" else dtype) == leaf.dtype)
