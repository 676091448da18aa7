"""A Lite model behind `tfpkg.load`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfpkg import _cpus
from tfpkg._model import quantized
from tfpkg._model.backend import DEFAULT_SIGNATURE, Backend, Endpoint
from tfpkg._model.spec import Quantization, TensorSpec
from tfpkg._native.arrays import Array, describe
from tfpkg.errors import InvalidArgumentError
from tfpkg.lite import _values
from tfpkg.lite._custom_ops import CustomOps, PythonOps
from tfpkg.lite._delegate import Delegate, check_delegates
from tfpkg.lite._details import quantization
from tfpkg.lite._engine import Engine
from tfpkg.lite._instance import Instance, Settings
from tfpkg.lite._model_file import ModelFile
from tfpkg.lite._schema import Entry

# A thread earns its hand-offs from about this many multiply-adds a run; see docs/performance.md.
_WORK_PER_THREAD = 2_000_000
_MOST_DEFAULT_THREADS = 8
_BATCH_BYTES = 16 << 10  # Larger batches only push a model's tensors out of the cache.


class LiteBackend(Backend):
    """One interpreter for single calls, and single-threaded ones over the same model for lanes."""

    def __init__(
        self,
        data: memoryview,
        name: str,
        *,
        threads: int | None = None,
        xnnpack: bool = True,
        delegates: Sequence[Delegate] = (),
        custom_ops: CustomOps | None = None,
        quantize: bool = False,
    ) -> None:
        self.model = model = ModelFile(data, name)
        self._python_ops = PythonOps(model, custom_ops)
        count = threads or _default_threads(model)
        settings = Settings(count, bool(xnnpack), delegates=check_delegates(delegates))
        self._pool = _Pool(model, settings, self._python_ops, threads)
        kind = _QuantizedEndpoint if quantize else LiteEndpoint
        self.endpoints = {key: kind(self._pool, entry) for key, entry in entries(model).items()}

    def reset(self) -> None:
        """Forget all state. A stateful model has only the one interpreter."""
        with self._pool.main.lock:
            self._pool.main.reset()

    def cancel(self) -> None:
        """Stop each run in progress after its present op."""
        for engine in self._pool.engines():
            engine.cancel()

    def close(self) -> None:
        """Wait for the calls in progress, and free everything."""
        self._pool.close()
        self._python_ops.close()
        self.model.close()


class _Pool:
    def __init__(
        self, model: ModelFile, settings: Settings, python_ops: PythonOps, threads: int | None
    ) -> None:
        self.model, self.threads, self._python_ops = model, threads, python_ops
        self.main = Engine(model, settings, python_ops)
        self._lanes = {0: self.main} if settings.threads == 1 else {}

    @property
    def serial(self) -> bool:
        # A user's function or delegate may keep state of its own, or not expect threads.
        return bool(self._python_ops.names or self.main.settings.delegates or self.model.stateful)

    def engine(self, lane: int | None) -> Engine:
        if lane is None or self.serial:
            return self.main
        if lane not in self._lanes:
            with self.main.lock:  # Closing takes it too, so no engine is made after that.
                self.main.require_open()
                if lane not in self._lanes:
                    settings = self.main.settings._replace(threads=1)
                    self._lanes[lane] = Engine(self.model, settings, self._python_ops)
        return self._lanes[lane]

    def engines(self) -> list[Engine]:
        return [self.main, *self._lanes.values()]

    def close(self) -> None:
        self.main.close()
        for engine in self.engines():
            engine.close()


class LiteEndpoint(Endpoint):
    """A signature, or the main graph."""

    def __init__(self, pool: _Pool, entry: Entry) -> None:
        self._pool, self._entry = pool, entry
        self.inputs = specs(pool.main.instance, entry.subgraph, entry.inputs)
        self.outputs = specs(pool.main.instance, entry.subgraph, entry.outputs)
        self.try_call = pool.main.call(entry).try_call  # type: ignore[method-assign]

    @property
    def batch_bytes(self) -> int:
        """A stateful model takes one row at a time."""
        return 0 if self._pool.model.stateful else _BATCH_BYTES

    def run(self, arrays: Sequence[Array], lane: int | None = None) -> dict[str, Array]:
        """Run on an encoded array for each input."""
        engine, entry = self._pool.engine(lane), self._entry
        named = dict(zip(entry.inputs, arrays, strict=True))
        outputs: dict[str, Array] | None = engine.call(entry).try_call((), named)
        if outputs is not None:
            return outputs
        with engine.lock:
            return engine.run(entry, arrays)

    def loop(self, steps: int, arrays: list[Array], lane: int) -> int | None:
        """Run over axis 0 in C."""
        engine, entry = self._pool.engine(lane), self._entry
        with engine.lock:
            call = engine.prepare(entry, [array.shape[1:] for array in arrays[: len(entry.inputs)]])
            done: int | None = call.loop(steps, arrays)
        return done

    def lanes(self, wanted: int | None) -> int:
        """As many as asked for, else as the model's threads, else as there are processors."""
        return 1 if self._pool.serial else wanted or self._pool.threads or _cpus.available()

    def check_shape(self, name: str, array: Array) -> None:
        """Only axis 0 and the open axes may differ."""
        spec = self.inputs[name]
        if spec.shape is None or array.shape == spec.shape:
            return
        if array.ndim != len(spec.shape):
            advice = _rank_advice(spec.shape, array.shape)
        elif wrong := _fixed_axes_that_differ(spec.shape, array.shape):
            advice = f"axis {wrong[0]} is fixed at {spec.shape[wrong[0]]}"
        else:
            return
        raise InvalidArgumentError(
            f"input {name!r} takes {spec} but got {describe(array.dtype, array.shape)}; {advice}"
        )


class _QuantizedEndpoint(LiteEndpoint):
    """Takes and gives real numbers where the model has quantised ones."""

    def __init__(self, pool: _Pool, entry: Entry) -> None:
        super().__init__(pool, entry)
        del self.try_call  # It would skip `decode`.
        self._stored_inputs, self._stored_outputs = self.inputs, self.outputs
        self.inputs, self.outputs = quantized.as_real(self.inputs), quantized.as_real(self.outputs)

    def encode(self, name: str, value: object) -> Array:
        spec = self._stored_inputs[name]
        if not quantized.applies(spec):
            return super().encode(name, value)
        if isinstance(value, np.ndarray) and value.dtype == spec.dtype:  # Already quantised.
            return np.asarray(value, order="C")
        return quantized.quantize(super().encode(name, value), spec, f"input {name!r}")

    def decode(self, outputs: dict[str, Array]) -> dict[str, Array]:
        stored = self._stored_outputs
        return {name: quantized.dequantize(array, stored[name]) for name, array in outputs.items()}


def entries(model: ModelFile) -> Mapping[str, Entry]:
    """A model's signatures. One that has none gets its main graph as the default."""
    return model.schema.signatures or {DEFAULT_SIGNATURE: model.schema.main}


def specs(instance: Instance, subgraph: int, ports: Mapping[str, int]) -> dict[str, TensorSpec]:
    """Describe some tensors of a new interpreter."""
    return {name: _spec(instance, subgraph, index) for name, index in ports.items()}


def _spec(instance: Instance, subgraph: int, index: int) -> TensorSpec:
    tensor = instance.tensor(subgraph, index)
    shape = tuple(None if size < 0 else size for size in _values.signature_of(tensor))
    return TensorSpec(
        _values.name_of(tensor),
        _values.dtype_of(tensor),
        None if instance.model.schema.rank_is_unknown(subgraph, index) else shape,
        _quantization(tensor),
    )


def _quantization(tensor: Any) -> Quantization | None:
    scales, zero_points, axis = quantization(tensor).values()
    if not scales.size or not scales.all():
        return None
    return Quantization(tuple(scales.tolist()), tuple(zero_points.tolist()), axis)


def _default_threads(model: ModelFile) -> int:
    if model.stateful:  # One thread, so that the state survives a fork.
        return 1
    most = min(_cpus.available(), _MOST_DEFAULT_THREADS)
    return max(1, min(most, model.work(most * _WORK_PER_THREAD) // _WORK_PER_THREAD))


def _fixed_axes_that_differ(declared: Sequence[int | None], shape: Sequence[int]) -> list[int]:
    pairs = enumerate(zip(declared, shape, strict=True))
    return [axis for axis, (size, given) in pairs if axis and size not in (None, given)]


def _rank_advice(declared: Sequence[int | None], shape: Sequence[int]) -> str:
    if len(shape) > len(declared):
        return "remove the extra axes, or use predict() to run over axis 0"
    if len(shape) == len(declared) - 1 and not _fixed_axes_that_differ(declared, (1, *shape)):
        return "add the batch axis, as in x[None]"
    return f"reshape it to {len(declared)} axes"
