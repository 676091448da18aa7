"""`load`: one way to call any model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

from tfpkg._native.arrays import Array
from tfpkg._native.libraries import loading_meanwhile
from tfpkg._tensor_spec import TensorSpec
from tfpkg._util.counts import check_count, check_threads
from tfpkg._util.lazy import lazy
from tfpkg.errors import Error, InvalidTypeError, NotFoundError

if TYPE_CHECKING:
    from tfpkg import sources
    from tfpkg._metadata import Metadata
    from tfpkg._opening.finding import Format, FoundModel
    from tfpkg._opening.options import Device, Engine, Options, Precision, State
    from tfpkg._runtime.base import Backend, Endpoint
    from tfpkg.lite import Delegate

__all__ = ["Model", "Signature", "TensorSpec", "load"]


def load(
    source: sources.Source,
    *,
    threads: int | None = None,
    signature: str | None = None,
    state: State | None = None,
    engine: Engine | None = None,
    device: Device = "cpu",
    precision: Precision = "float32",
    member: str | None = None,
    tags: str | Iterable[str] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    max_bytes: float | None = None,
    quantize: bool = False,
    xnnpack: bool = True,
    delegates: Sequence[Delegate] = (),
    custom_ops: Mapping[str, Callable[..., Any]] | None = None,
    pickle_bytes: bool = False,
) -> Model:
    """Load a `.tflite` or Keras file, a SavedModel, a GraphDef or a checkpoint.

    Args:
        source: A path, a buffer, an `importlib.resources` object or `asset://package/path`;
            or a Keras model that was built on tfpkg's backend.
        threads: How many threads to use. The default suits the model and the processors at hand.
        signature: What `model(...)` calls, in place of `serving_default` or the only signature.
            For a SavedModel it may also be a saved function, such as `encoder.embed`.
        state: For a stateful model: with `"carry"` state goes on from call to call, and with
            `"reset"` every call and row starts from the loaded state. By default a fused LSTM over
            a sequence starts afresh, variables are carried, and where a Lite file does not tell,
            the second call raises.
        engine: With `"lite"` a TensorFlow model is converted, once, and runs on Lite; with `"auto"`
            only if its ops suit Lite. The default is `"tensorflow"`, but for a `.tflite` file.
        device: With `"gpu"` the model runs on a GPU, as a Lite model. It needs `tfpkg[gpu]`.
        precision: What a GPU computes in. `"float16"` is less exact, and often faster.
        member: Which model of a MediaPipe `.task` bundle, or of another zip archive, to load.
        tags: SavedModel: which graph to load. The default is `serve`, or the only one.
        inputs: Not for Lite: the tensors to feed. The default is each one that the outputs need.
        outputs: The tensors to fetch, inner ones included. The default is the signature's outputs,
            or for a graph every tensor that nothing reads.
        max_bytes: The largest file to read. The default is 1 GiB for a graph, and none for Lite.
        quantize: Lite: take and give float32 where the model has quantised integers.
        xnnpack: Lite: whether to use XNNPACK.
        delegates: Lite: delegates from `tfpkg.lite.load_delegate`.
        custom_ops: Lite: a Python function of arrays for each custom op, by name.
        pickle_bytes: Pickle the model's bytes, for workers that cannot see its path.
    """
    keywords = dict(locals())
    del keywords["source"]
    with _mapping_lite(source, engine):
        from tfpkg._opening import finding
        from tfpkg._opening.options import Options

        found = finding.find(source, max_bytes, member=member)
        return Model(start_backend(found, Options(**keywords)))


def _mapping_lite(source: object, engine: object) -> AbstractContextManager[None]:
    """Map Lite meanwhile, if it is likely to be needed. A file's name is only a hint of its format.

    Mapping takes as long as the imports and the reading that come before the library's first use.
    """
    if isinstance(engine, str) and engine == "lite":
        return loading_meanwhile("lite", compiled_modules=("_blake2", "zlib"))  # For the cache.
    named = isinstance(source, str | os.PathLike) and os.fsdecode(source).endswith(".tflite")
    return loading_meanwhile("lite") if named else nullcontext()


def start_backend(found: FoundModel, options: Options) -> Backend:
    """Load a model into its engine. Only that engine's library is mapped."""
    backend = _start_on_cpu(found, options.checked(found))
    if options.device == "gpu":
        from tfpkg._runtime.gpu.backend import GpuBackend

        return GpuBackend(backend)
    return backend


def _start_on_cpu(found: FoundModel, options: Options) -> Backend:
    if options.quantize:
        from tfpkg._runtime.quantized import QuantizedBackend

        return QuantizedBackend(found, options)
    if found.format == "lite":
        from tfpkg._runtime.lite import LiteBackend

        return LiteBackend(found, options)
    if options.engine in ("lite", "auto"):
        from tfpkg._runtime import converted

        if on_lite := converted.start(found, options):
            return on_lite
    from tfpkg._runtime.session import SessionBackend

    return SessionBackend(found, options)


class Signature:
    """One way to call a model, with named inputs and outputs. It is called as `Model` is."""

    def __init__(self, name: str, endpoint: Endpoint) -> None:
        self._name, self._endpoint, self._backend = name, endpoint, endpoint.backend

    @property
    def name(self) -> str:
        """The signature's key in `Model.signatures`."""
        return self._name

    @property
    def inputs(self) -> Mapping[str, TensorSpec]:
        """What each input takes."""
        return MappingProxyType(self._endpoint.inputs)

    @property
    def outputs(self) -> Mapping[str, TensorSpec]:
        """What each output gives."""
        return MappingProxyType(self._endpoint.outputs)

    def __call__(self, /, *args: Any, **inputs: Any) -> dict[str, Array]:
        """Run once, on the sole input, a mapping of inputs, or keywords."""
        outputs: dict[str, Array] | None = self._endpoint.try_call(args, inputs)
        return self._call(args, inputs) if outputs is None else outputs

    def predict(
        self, /, *rows: Any, batch_size: int | None = None, **inputs: Any
    ) -> dict[str, Array]:
        """Run over axis 0 of the inputs, on all cores, and return a row of outputs for each.

        Rows share a batch where the graph proves them independent, and otherwise run alone.
        `batch_size` sets the size, and vouches for what is not proved. An input with no batch
        axis goes whole with every batch, and a model that carries state gets its rows in order.

        A pandas, Polars or Arrow table gives each input the column of its name, and a sole input
        of `[?, k]` its k columns in order. A missing value, NaN included, raises.
        """
        from tfpkg._runtime.predict import predict
        from tfpkg._runtime.tables import spread

        self._backend.life.require_open()
        size = None if batch_size is None else check_count(batch_size, "batch_size")
        return predict(*self._endpoint.bind(*spread(self._endpoint, rows, inputs)), size)

    def map(
        self, requests: Iterable[Any], workers: int | None = None
    ) -> Iterator[dict[str, Array]]:
        """Yield the outputs for each request, an array or a mapping of inputs, in order.

        At most four requests a worker are read ahead. The default is a worker a core for Lite, and
        one for a session. A model that carries state gets one worker, whatever is asked.
        """
        from tfpkg._runtime.predict import run_each

        self._backend.life.require_open()
        if isinstance(requests, Mapping) or not isinstance(requests, Iterable):
            raise InvalidTypeError(
                f"map() takes an iterable of requests, not a {type(requests).__name__}"
            )
        count = None if workers is None else check_threads(workers, "workers")
        return run_each(self._endpoint, iter(requests), count)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {spec}" for name, spec in ports.items())
            for ports in (self.inputs, self.outputs)
        )
        return f"<Signature {self._name}({inputs}) -> {outputs}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from tfpkg._runtime.pickling import state_of

        return _restore, (*state_of(self._backend), self._name)

    def __copy__(self) -> Signature:
        return _load_again(self._backend).signatures[self._name]

    def __deepcopy__(self, memo: dict[int, Any]) -> Signature:
        return _load_again(self._backend, memo).signatures[self._name]

    def _call(
        self, args: tuple[Any, ...], inputs: dict[str, Any], lane: int | None = None
    ) -> dict[str, Array]:
        with self._backend.life:
            endpoint, arrays = self._endpoint.accept(args, inputs)
            if endpoint.takes(arrays):
                return endpoint.decode(endpoint.run(arrays, lane))
            from tfpkg._runtime.predict import call

            return endpoint.decode(call(endpoint, arrays, lane))


class Model:
    """A loaded model, from `load`. Threads may share it, and it pickles.

    A copy of a model is a model of its own, which starts from the loaded state.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._signatures = _Signatures(
            (name, Signature(name, endpoint)) for name, endpoint in backend.endpoints().items()
        )
        self._default = self._signatures.default(backend)
        self._try_call = self._default._endpoint.try_call if self._default else lambda *_: None

    @property
    def format(self) -> Format:
        """`lite`, `saved_model`, `graph`, `checkpoint` or `keras`."""
        return self._backend.found.format

    @property
    def engine(self) -> Literal["lite", "tensorflow"]:
        """The library that runs the model."""
        return self._backend.library_name

    @property
    def device(self) -> Device:
        """Where the model runs: `cpu` or `gpu`."""
        return self._backend.options.device

    @lazy
    def metadata(self) -> Metadata | None:
        """What a `.tflite` file says about itself, such as its labels; None if it says nothing."""
        found = self._backend.found
        if found.format != "lite":
            return None
        from tfpkg._metadata import read

        with self._backend.life:
            return read(found.data, found.name)

    @property
    def stateful(self) -> bool:
        """Whether a call can change what a later call gives, unless `state="reset"` undoes it."""
        self._backend.life.require_open()
        return self._backend.stateful

    @property
    def signatures(self) -> Mapping[str, Signature]:
        """Each way to call the model, by name. A bare graph is named `serving_default`."""
        return MappingProxyType(self._signatures)

    @property
    def default_signature(self) -> Signature:
        """The signature that calling the model calls."""
        if self._default is None:
            raise NotFoundError(
                f"{self._backend.found.name} has no {self._backend.default_signature} signature; "
                f"choose one of {list(self._signatures)} with model.signatures[name] or "
                "load(signature=name)"
            )
        return self._default

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._backend.life.closed

    def __call__(self, /, *args: Any, **inputs: Any) -> dict[str, Array]:
        """Run once, on the sole input, a mapping of inputs, or keywords; outputs come by name."""
        outputs: dict[str, Array] | None = self._try_call(args, inputs)
        return self.default_signature._call(args, inputs) if outputs is None else outputs

    def predict(
        self, /, *rows: Any, batch_size: int | None = None, **inputs: Any
    ) -> dict[str, Array]:
        """Run over axis 0 of the inputs; see `Signature.predict`."""
        return self.default_signature.predict(*rows, batch_size=batch_size, **inputs)

    def map(
        self, requests: Iterable[Any], workers: int | None = None
    ) -> Iterator[dict[str, Array]]:
        """Yield the outputs for each request, in order; see `Signature.map`."""
        return self.default_signature.map(requests, workers)

    def reset(self) -> None:
        """Return a stateful model to the state that it was loaded in, between two calls."""
        self._backend.reset()

    def cancel(self) -> None:
        """From another thread, make the calls that have begun raise `CancelledError`.

        A Lite run stops after its present op, and a session's run when it ends. A run that has
        moved carried state on for good returns its result instead.
        """
        self._backend.cancel()

    def close(self) -> None:
        """Wait for the calls in progress, and free everything. It may be repeated."""
        self._backend.close()

    def __enter__(self) -> Self:
        self._backend.life.require_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"{self.format}, {list(self._signatures)}"
        return f"<Model {self._backend.found.name}: {state}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from tfpkg._runtime.pickling import state_of

        return _restore, state_of(self._backend)

    def __copy__(self) -> Model:
        return _load_again(self._backend)

    def __deepcopy__(self, memo: dict[int, Any]) -> Model:
        return _load_again(self._backend, memo)


class _Signatures(dict[str, Signature]):
    def default(self, backend: Backend) -> Signature | None:
        if backend.options.signature is not None:
            return self[backend.options.signature]
        return next(iter(self.values())) if len(self) == 1 else self.get(backend.default_signature)

    def __missing__(self, name: str) -> NoReturn:
        raise _NoSignatureError(f"there is no signature {name!r}; the model has {list(self)}")


class _NoSignatureError(NotFoundError, KeyError):
    __str__ = Exception.__str__  # KeyError's would put the message in quotes.


class _Unloadable(Model):
    """Stands for a pickled model that cannot be loaded, and raises the reason at its first use."""

    def __init__(self, error: Error) -> None:
        self._error = error

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else self._error.with_traceback(None)


def _load_again(backend: Backend, memo: dict[int, Any] | None = None) -> Model:
    """A new model from the same bytes. The signatures in one deep copy share one new model."""
    memo = {} if memo is None else memo
    if id(backend) not in memo:
        with backend.life:
            memo[id(backend)] = Model(start_backend(backend.found.again("a copy"), backend.options))
    model: Model = memo[id(backend)]
    return model


def _restore(version: int, state: dict[str, Any], signature: str | None = None) -> object:
    """Pickles name this function, so it stays here under this name."""
    from tfpkg._runtime import pickling

    try:
        model = pickling.restore(version, state, start_backend, Model)
    except Error as error:
        if not pickling.errors_kill_this_process():
            raise
        return _Unloadable(error)
    return model if signature is None else model.signatures[signature]
