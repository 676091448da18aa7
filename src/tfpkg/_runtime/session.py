"""A TensorFlow model behind `tfpkg.load`: how a call's arguments become its session's feeds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os.path import realpath
from typing import TYPE_CHECKING, Any

import numpy as np

from tfpkg._native.arrays import STRING, Array
from tfpkg._runtime.base import Endpoint
from tfpkg._runtime.session_runs import SessionRuns
from tfpkg._tensor_spec import TensorSpec, fits, spellings
from tfpkg._util.lazy import lazy
from tfpkg.errors import InvalidArgumentError, StatusError
from tfpkg.tf._analysis import channel_axes, dataflow, read_files
from tfpkg.tf._analysis.side_effects import Effects
from tfpkg.tf._loading import composites
from tfpkg.tf._loading.saved_functions import Function
from tfpkg.tf._messages import graph_defs
from tfpkg.tf._serving import examples, failures
from tfpkg.tf._serving.offering import Offer

if TYPE_CHECKING:
    from tfpkg._runtime.rows.proof import Proof, Wiring

Arguments = tuple[Any, ...]
Binding = tuple[Endpoint, dict[str, Any]]


class SessionBackend(SessionRuns):
    """A SavedModel, a GraphDef or a checkpoint in a session."""

    def endpoints(self) -> dict[str, SessionEndpoint]:
        """Make an endpoint for each signature."""
        return {
            name: FunctionEndpoint(self, o, o.function) if o.function else SessionEndpoint(self, o)
            for name, o in self.offers.items()
        }

    @property
    def outside_files(self) -> list[str]:
        """The files that the graph reads, though they are no part of the model."""
        return self.files_read().paths

    def files_read(self) -> read_files.ReadFiles:
        """What the graph reads, less the model's assets."""
        if not read_files.may_read_any(self.graph._op_types):
            return read_files.ReadFiles([], [])
        with self.life:
            found = read_files.find(self.graph._outline(), self.session.run)
        assets = {realpath(str(file)) for _, file in self.found.assets()}
        paths = [path for path in found.paths if "\0" not in path and realpath(path) not in assets]
        return found._replace(paths=paths)


class SessionEndpoint(Endpoint):
    """Runs an offer."""

    backend: SessionRuns
    batch_bytes = 1 << 20

    def __init__(self, backend: SessionRuns, offer: Offer) -> None:
        self.backend, self.offer = backend, offer
        self.inputs, self.outputs = offer.inputs, offer.outputs
        self._feeds = {name: spec.name for name, spec in self.inputs.items()}
        self._narrower: dict[tuple[str, ...], SessionEndpoint] = {}
        optional = any(spec.optional for spec in self.inputs.values())
        self.is_flexible = bool(optional or offer.groups or offer.unused or offer.function)
        """Whether a call may differ from an array for each input."""

    @property
    def structured(self) -> dict[str, tuple[str, ...]]:
        """The inputs that take more than arrays, each with the listed inputs that it fills."""
        parts = {name: group.parts for name, group in self.offer.groups.items()}
        return {name: (name,) for name in self.features} | parts

    @lazy
    def features(self) -> dict[str, dict[str, str]]:
        """The inputs that are parsed as `tf.Example`s, each with the types of its features."""
        texts = {name for name, spec in self.inputs.items() if spec.dtype == STRING}
        parsed = examples.feature_types(self._route) if texts else {}
        return {name: types for name, types in parsed.items() if name in texts}

    @property
    def stateful(self) -> bool:
        """Whether the ops that this signature runs change any state."""
        return self.backend.effects(self.offer) != Effects()

    @lazy
    def _route(self) -> dataflow.Route:
        with self.backend.life:
            outline = self.backend.graph._outline()
        return dataflow.Route(outline, self.offer.ends, self._feeds)

    @lazy
    def _wiring(self) -> Wiring | None:
        from tfpkg._runtime.rows import graph_ops

        with graph_defs.expecting_damage(self.backend.found.name):
            return graph_ops.wiring(self.backend.graph, self._feeds, self.offer.fetches)

    def try_call(self, positional: Arguments, named: dict[str, Any]) -> Any:
        """Run at once if each input has an array of its own type, rank and fixed batch."""
        if len(positional) == 1 and not named and type(positional[0]) is dict:
            named, positional = positional[0], ()
        if (checks := self._quick_checks) is None or len(positional or named) != len(checks):
            return None
        if positional and (named or len(positional) > 1):
            return None
        arrays = positional or tuple(map(named.get, self.inputs))
        for array, (dtype, rank, rows) in zip(arrays, checks, strict=True):
            if type(array) is not np.ndarray or array.dtype != dtype:
                return None
            if rank and (array.ndim != rank or (rows and len(array) != rows)):
                return None
        with self.backend.life:
            return self.run(arrays)

    @lazy
    def _quick_checks(self) -> list[tuple[Any, int, int | None]] | None:
        """The type of each input, and its rank and its first axis if those are fixed."""
        specs = self.inputs.values()
        if self.offer.refusal or any(spec.dtype is None or spec.dtype == STRING for spec in specs):
            return None
        return [(s.dtype, len(s.shape or ()), (s.shape or (None,))[0]) for s in specs]

    def bind(self, positional: Arguments, named: Mapping[str, Any]) -> Binding:
        """A mapping of no input's name is the value of a sole input that takes mappings."""
        offer = self.offer
        offer.require_runnable()
        bare = positional[0] if positional else named
        if len(positional) + bool(named) == 1 and self._takes_bare(bare):
            positional, named = (), {self._unnamed[0]: bare}
        if not self.is_flexible:
            return super().bind(positional, named)
        given = self._by_name(positional, named)
        held: dict[str, Any] = {k: v for k, v in offer.defaults.items() if k not in given}
        required = [name for name, spec in self.inputs.items() if not spec.optional]
        for name, (spec, parts) in offer.groups.items():
            others = [part for part in parts if part != name and part in given]
            if name in given and name not in parts and others:
                raise InvalidArgumentError(f"input {name!r} was given both whole and in parts")
            if name in given and not others:
                held[name] = composites.convert(given.pop(name), spec, f"input {name!r}")
                required = [each for each in required if each not in parts]
        self._require(required, given)
        return self.narrow(given, held)

    def narrow(self, given: dict[str, Any], held: Mapping[str, Any]) -> Binding:
        """The endpoint for these values. `held` are defaults, and ragged and sparse values."""
        fed = {*given, *held}.union(*(g.parts for k, g in self.offer.groups.items() if k in held))
        names = tuple(name for name in self.inputs if name in fed)
        endpoint = self if len(names) == len(self.inputs) else self._narrower.get(names)
        if endpoint is None:
            offer = replace(self.offer, inputs={name: self.inputs[name] for name in names})
            endpoint = self._narrower[names] = SessionEndpoint(self.backend, offer)
        values = {name: given[name] for name in names if name in given}
        values |= {k: np.arange(len(v)) for k, v in held.items() if not isinstance(v, np.ndarray)}
        return _HoldingEndpoint(endpoint, list(values), held) if held else endpoint, values

    def encode(self, name: str, value: object) -> Array:
        """A user's value as the session takes it."""
        spec = self.inputs[name]
        if spec.dtype == STRING and examples.holds_features(value) and name in self.features:
            records = [value] if isinstance(value, Mapping) and spec.shape != () else value
            return examples.serialize(records, self.features[name], f"input {name!r}")
        return super().encode(name, value)

    def run(self, arrays: Sequence[Array], lane: int | None = None) -> dict[str, Array]:
        """Run on an encoded array for each input."""
        for index, name, channels in self._channelled:
            array = arrays[index]
            if array.shape[-1:] != channels and (op := self._convolutions.get(name)):
                misfit = failures.compare(name, self.inputs[name], array)
                raise InvalidArgumentError(
                    f"op {op!r} was built for another number of channels\n  {misfit}"
                )
        try:
            return dict(zip(self.outputs, self.backend.run(self.offer, arrays), strict=True))
        except StatusError as error:
            if not failures.is_from_an_op(error):
                raise
            raise failures.explain(error, self._route, self.inputs, arrays) from error

    @lazy
    def _channelled(self) -> list[tuple[int, str, tuple[int | None, ...]]]:
        """The inputs whose last axis is fixed, and has enough axes before it to be convolved."""
        return [
            (index, name, spec.shape[-1:])
            for index, (name, spec) in enumerate(self.inputs.items())
            if spec.shape and len(spec.shape) > 2 and spec.shape[-1] is not None
        ]

    @lazy
    def _convolutions(self) -> dict[str, str]:
        return channel_axes.convolutions(self._route)

    def lanes(self, wanted: int | None) -> int:
        """One by default, since a session spreads each run over the cores."""
        return wanted or 1

    @lazy
    def _names(self) -> dict[str, str]:
        specs = self.offer.unused | self.offer.inputs
        # An input whose tensor had to be replaced is still known by the names that it had.
        names = {alias: name for name in specs for alias in spellings(name)}
        names |= {alias: name for name, spec in specs.items() for alias in spellings(spec.name)}
        return names | {name: name for name in (*specs, *self.offer.groups)}

    @lazy
    def _unnamed(self) -> list[str]:
        offer = self.offer
        whole = {part: name for name, group in offer.groups.items() for part in group.parts}
        required = [
            whole.get(name, name) for name, spec in self.inputs.items() if not spec.optional
        ]
        return list(dict.fromkeys(required)) or list(self.inputs or offer.unused)

    def _takes_bare(self, value: object) -> bool:
        if not isinstance(value, Mapping) or not self._names.keys().isdisjoint(value):
            return False
        return bool(value) and len(self._unnamed) == 1 and self._unnamed[0] in self.structured


class FunctionEndpoint(SessionEndpoint):
    """A saved function, which shows its usual trace and runs whichever trace fits a call."""

    def __init__(self, backend: SessionRuns, offer: Offer, function: Function) -> None:
        super().__init__(backend, offer)
        self._quick_checks = None  # Every shape has a say in the choice of the trace.
        self._function = function
        self._traces = {name: SessionEndpoint(backend, each) for name, each in offer.traces.items()}

    def bind(self, positional: Arguments, named: Mapping[str, Any]) -> Binding:
        """Take the arguments as the Python function did, or as any other signature does."""
        try:
            match = self._function.match(positional, named, any_rows=True)
        except InvalidArgumentError:
            parameters = self._function.parameters
            mapping = positional[0] if len(positional) == 1 else None
            if isinstance(mapping, Mapping) and mapping.keys() <= parameters | self._names.keys():
                return self.bind((), {**mapping, **named})
            if positional or named.keys() <= parameters or not named.keys() <= self._names.keys():
                raise
            return super().bind(positional, named)  # Some names are those of parts of arguments.
        endpoint = self._traces[match.trace.name]
        endpoint.offer.require_runnable()
        given, held = dict[str, Any](), dict[str, Any]()
        for leaf, value in match.values.items():
            is_held = leaf in match.defaulted or not isinstance(value, np.ndarray)
            (held if is_held else given)[endpoint.offer.keys[leaf]] = value
        return endpoint.narrow(given, held)


class _HoldingEndpoint(Endpoint):
    """One call's endpoint, which holds the call's defaults and its ragged and sparse values.

    A ragged or sparse input takes the numbers of its rows, so that `predict` can cut it into
    batches as it does any array.
    """

    batch_bytes = SessionEndpoint.batch_bytes

    def __init__(
        self, inner: SessionEndpoint, names: Sequence[str], held: Mapping[str, Any]
    ) -> None:
        self._inner, self._held = inner, held
        self.backend, self.outputs = inner.backend, inner.outputs
        self.inputs = {
            name: self._rows(name) if name in held else inner.inputs[name] for name in names
        }

    @property
    def stateful(self) -> bool:
        return self._inner.stateful

    def follow(self, *names: str) -> Proof:
        plain = self._held.keys().isdisjoint(self.inputs)
        return self._inner.follow(*names) if plain else super().follow(*names)

    def encode(self, name: str, value: object) -> Array:
        if name in self._held:
            return super().encode(name, value)
        return self._inner.encode(name, value)

    def run(self, arrays: Sequence[Array], lane: int | None = None) -> dict[str, Array]:
        feeds = dict(zip(self.inputs, arrays, strict=True))
        for name, value in self._held.items():
            if name not in feeds:
                feeds[name] = value
                continue
            spec, parts = self._inner.offer.groups[name]
            if not fits(feeds[name].shape, self.inputs[name].shape):
                raise InvalidArgumentError(
                    f"input {name!r} takes {spec} but got {len(feeds[name])} rows"
                )
            feeds.update(zip(parts, value.take(feeds[name]), strict=True))
        return self._inner.run([feeds[name] for name in self._inner.inputs], lane)

    def lanes(self, wanted: int | None) -> int:
        return self._inner.lanes(wanted)

    def _rows(self, name: str) -> TensorSpec:
        shape = self._inner.offer.groups[name].spec.shape
        return TensorSpec(name, np.dtype(np.int64), shape[:1] if shape else (None,))
