"""A Lite model behind `tfpkg.load`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from tfpkg._native.arrays import Array, describe, kind_of, quantized_advice
from tfpkg._opening.finding import FoundModel
from tfpkg._opening.options import Options
from tfpkg._runtime.base import Backend, Endpoint
from tfpkg._tensor_spec import TensorSpec
from tfpkg._util import cpus
from tfpkg._util.lazy import lazy
from tfpkg.errors import InvalidArgumentError
from tfpkg.lite._capi import tensor_io
from tfpkg.lite._capi.model_file import ModelFile
from tfpkg.lite._capi.native_interpreter import NativeInterpreter, Settings
from tfpkg.lite._format.schema import Entry
from tfpkg.lite._kernels.custom_ops import DETECTION, Kernels
from tfpkg.lite._running.pool import RunnerPool
from tfpkg.lite._running.runner import Runner
from tfpkg.lite._running.state import Policy, undecided

if TYPE_CHECKING:
    from tfpkg._runtime.rows.proof import Wiring

# A thread earns its hand-offs from about this many multiply-adds a run; see docs/performance.md.
_WORK_PER_THREAD = 2_000_000
_MOST_DEFAULT_THREADS = 8


class LiteBackend(Backend):
    """A pool of runners over one model."""

    library_name = "lite"

    def __init__(self, found: FoundModel, options: Options, data: memoryview | None = None) -> None:
        """`data` is the Lite model to run, where the model that was found has been converted."""
        super().__init__(found, options)
        data = found.data if data is None else data
        self.model = model = ModelFile(data, found.name, options.outputs)
        self._kernels = Kernels(model, options.custom_ops)
        tensors = options.state or _recurrent_state(model)
        carries_rest = tensors == "reset" and model.has_stateful_ops and not options.state
        self.state = "carry" if carries_rest else tensors
        policy = self.state if model.stateful else None
        threads = options.threads or _default_threads(model, policy)
        settings = Settings(threads, options.xnnpack, False, _delegates(options), options.profiler)
        zeroes = tensors == "reset" and model.has_variable_tensors
        new_runner = partial(
            Runner, model, kernels=self._kernels, life=self.life, state=policy, zeroes=zeroes
        )
        self._pool = RunnerPool(new_runner, settings, data.nbytes)
        self.main = self._pool.main

    def endpoints(self) -> dict[str, LiteEndpoint]:
        """Make an endpoint for each signature."""
        return {key: LiteEndpoint(self, entry) for key, entry in self.model.entries.items()}

    @property
    def stateful(self) -> bool:
        """Whether the model has variables, or draws random numbers."""
        return self.model.stateful

    @lazy
    def serial(self) -> bool:
        """Whether every run must use the main runner."""
        # A user's function or delegate may keep state of its own, or not expect threads.
        foreign = self._kernels.functions or self.main.settings.delegates
        return bool(foreign or (self.stateful and self.state != "reset"))

    def runner(self, lane: int | None) -> Runner:
        """The runner of a lane, or with None the runner that is least busy."""
        if self.serial:
            return self.main
        return self._pool.least_busy() if lane is None else self._pool.lane(lane)

    def require_runs(self, count: int) -> None:
        """Only one run can do without a decision about the state."""
        if count > 1 and self.state == "undecided":
            raise undecided(self.model.name)

    def cancel(self) -> None:
        """Also stop each run in progress after its present op."""
        super().cancel()
        for runner in self._pool.runners():
            runner.interrupt()

    def _reset(self) -> None:
        if self.stateful:
            self.main.reset()

    def _free(self) -> None:
        self._pool.free()
        self.model.close()
        super()._free()


class LiteEndpoint(Endpoint):
    """A signature, or the main graph."""

    backend: LiteBackend
    batch_bytes = 16 << 10  # Larger batches only push a model's tensors out of the cache.
    shapes_are_hints = False

    def __init__(self, backend: LiteBackend, entry: Entry) -> None:
        self.backend, self.entry = backend, entry
        if backend.options.delegates:  # A delegate may not take a batch of another size.
            self.batch_bytes = 0
        elif not any("CONV" in name for name in backend.model.builtins):
            self.least_batch = 16  # A run of matrix products reads every weight for little work.
        self.inputs, self.outputs = backend.main.ask(lambda native: specs(native, entry))
        self.try_call = backend.main.call(entry).try_call  # type: ignore[method-assign]

    @lazy
    def _wiring(self) -> Wiring | None:
        from tfpkg._runtime.rows import lite_ops

        with self.backend.model.expecting_damage():
            return lite_ops.wiring(self.backend.model.schema, self.entry)

    def encode(self, name: str, value: object) -> Array:
        """Real numbers for a quantised input get the advice that suits them."""
        spec = self.inputs[name]
        if spec.quantization and spec.dtype is not None and spec.dtype.kind in "iu":
            value = array = self.gather(name, value)
            if array.size and kind_of(array.dtype) == "f":
                scales, zero_points, _ = spec.quantization
                raise InvalidArgumentError(
                    f"input {name!r} takes {spec.dtype} but got "
                    f"{describe(array.dtype, array.shape)}; "
                    + quantized_advice(
                        spec.dtype, scales[0], zero_points[0], "load the model with quantize=True"
                    )
                )
        return super().encode(name, value)

    def run(self, arrays: Sequence[Array], lane: int | None = None) -> dict[str, Array]:
        """Run on an encoded array for each input."""
        runner, entry = self.backend.runner(lane), self.entry
        named = dict(zip(entry.inputs, arrays, strict=True))
        outputs: dict[str, Array] | None = runner.call(entry).try_call((), named)
        return runner.run(entry, arrays) if outputs is None else outputs

    def loop(self, steps: int, arrays: list[Array], lane: int | None) -> int | None:
        """Run over axis 0 in C."""
        return self.backend.runner(lane).loop(self.entry, steps, arrays)

    def lanes(self, wanted: int | None) -> int:
        """As many as asked for, else as the model's threads, else as there are processors."""
        backend = self.backend
        return 1 if backend.serial else wanted or backend.options.threads or cpus.available()


def specs(native: NativeInterpreter, entry: Entry) -> list[dict[str, TensorSpec]]:
    """Describe an entry's inputs, and its outputs, in a new interpreter."""
    if any(code.custom_name == DETECTION for code in native.model.custom_ops):
        native.allocate(entry)  # The file calls this op's outputs scalars.
    return [
        {name: _spec(native, entry.subgraph, index) for name, index in ports.items()}
        for ports in (entry.inputs, entry.outputs)
    ]


def _spec(native: NativeInterpreter, subgraph: int, index: int) -> TensorSpec:
    tensor = native.tensor(subgraph, index)
    shape = tuple(None if size < 0 else size for size in tensor_io.signature_of(tensor))
    scaling = tensor_io.quantization(tensor)
    return TensorSpec(
        tensor_io.name_of(tensor),
        tensor_io.dtype_of(tensor),
        None if not shape and native.model.schema.rank_is_unknown(subgraph, index) else shape,
        scaling if scaling.scales and all(scaling.scales) else None,
    )


def _delegates(options: Options) -> tuple[Any, ...]:
    if options.delegates == ():
        return ()
    from tfpkg.lite._delegate import check_delegates

    return check_delegates(options.delegates)


def _recurrent_state(model: ModelFile) -> Policy:
    if not model.has_variable_tensors:
        return "carry"
    from tfpkg.lite._format.effects import recurrent_state

    with model.expecting_damage():
        return recurrent_state(model.schema)


def _default_threads(model: ModelFile, policy: Policy | None) -> int:
    if policy not in (None, "reset"):
        return 1  # So that the state survives a fork.
    most = min(cpus.available(), _MOST_DEFAULT_THREADS)
    with model.expecting_damage():
        return max(1, min(most, model.schema.work(most * _WORK_PER_THREAD) // _WORK_PER_THREAD))
