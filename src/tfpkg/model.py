"""`load`: one way to call any model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn, Self

from tfpkg import sources
from tfpkg._counts import check_count, check_threads
from tfpkg._model.backend import DEFAULT_SIGNATURE, Backend, Endpoint, Status
from tfpkg._model.mapping import run_each
from tfpkg._model.opening import Format
from tfpkg._model.predict import predict
from tfpkg._model.recipe import Recipe
from tfpkg._model.spec import TensorSpec
from tfpkg._native.arrays import Array
from tfpkg.errors import InvalidTypeError, NotFoundError

if TYPE_CHECKING:
    from tfpkg.lite import Delegate

__all__ = ["Model", "Signature", "TensorSpec", "load"]


def load(
    source: sources.Source,
    *,
    threads: int | None = None,
    signature: str | None = None,
    tags: str | Iterable[str] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    max_bytes: int | None = None,
    quantize: bool = False,
    xnnpack: bool = True,
    delegates: Sequence[Delegate] = (),
    custom_ops: Mapping[str, Callable[..., Any]] | None = None,
    pickle_bytes: bool = False,
) -> Model:
    """Load a `.tflite` file, a SavedModel or a GraphDef, whichever the source's content is.

    Args:
        source: A path, a buffer, an `importlib.resources` object or `asset://package/path`.
        threads: How many threads to use. The default suits the model and the processors at hand.
        signature: What `model(...)` calls, in place of `serving_default` or the only signature.
        tags: SavedModel: which graph to load. The default is `serve`, or the only one.
        inputs: GraphDef: the tensors to feed. The default is every placeholder.
        outputs: GraphDef: the tensors to fetch. The default is every one that nothing reads.
        max_bytes: The largest file to read. The default is 1 GiB for a graph, and none for Lite.
        quantize: Lite: take and give float32 where the model has quantised integers.
        xnnpack: Lite: whether to use XNNPACK.
        delegates: Lite: delegates from `tfpkg.lite.load_delegate`.
        custom_ops: Lite: a Python function of arrays for each custom op, by name.
        pickle_bytes: Pickle the model's bytes, for workers that cannot see its path.
    """
    options = {name: value for name, value in locals().items() if name != "source"}
    defaults = load.__kwdefaults__ or {}
    return Model(Recipe(source, {k: v for k, v in options.items() if v is not defaults[k]}))


class Signature:
    """One way to call a model, with named inputs and outputs. It is called as `Model` is."""

    def __init__(self, name: str, endpoint: Endpoint, status: Status, recipe: Recipe) -> None:
        self._name, self._endpoint, self._status, self._recipe = name, endpoint, status, recipe

    @property
    def name(self) -> str:
        """Its key in `Model.signatures`."""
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

        Rows go in batches where the model takes them; `batch_size` overrides the size. A stateful
        model gets its rows one by one, in order.
        """
        self._status.require_open()
        values = self._endpoint.order(rows, inputs)
        size = None if batch_size is None else check_count(batch_size, "batch_size")
        return predict(self._endpoint, self._status, values, size)

    def map(
        self, requests: Iterable[Any], workers: int | None = None
    ) -> Iterator[dict[str, Array]]:
        """Yield the outputs for each request, an array or a mapping of inputs, in order.

        At most four requests a worker are read ahead. The default is a worker a core for Lite, and
        one for a session. A stateful Lite model gets one, whatever is asked.
        """
        self._status.require_open()
        if isinstance(requests, Mapping) or not isinstance(requests, Iterable):
            raise InvalidTypeError(
                f"map() takes an iterable of requests, not a {type(requests).__name__}"
            )
        lanes = self._endpoint.lanes(None if workers is None else check_threads(workers, "workers"))
        return run_each(self._endpoint, self._status, iter(requests), lanes)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {spec}" for name, spec in ports.items())
            for ports in (self.inputs, self.outputs)
        )
        return f"<Signature {self._name}({inputs}) -> {outputs}>"

    def __reduce__(self) -> tuple[Any, ...]:
        self._status.require_open()
        return _restore, (*self._recipe.state(), self._name)

    def _call(self, args: tuple[Any, ...], inputs: dict[str, Any]) -> dict[str, Array]:
        self._status.require_open()
        return self._endpoint.decode(self._endpoint.run(self._endpoint.accept(args, inputs)))


class Model:
    """A loaded model, from `load`. Threads may share it, and it pickles."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._status = recipe, Status(recipe.name)
        self._backend: Backend = recipe.start()
        self._signatures = _Signatures(
            (name, Signature(name, endpoint, self._status, recipe))
            for name, endpoint in self._backend.endpoints.items()
        )
        self._default = self._signatures.default(recipe.options.get("signature"))
        self._try_call = self._default._endpoint.try_call if self._default else lambda *_: None

    @property
    def format(self) -> Format:
        """`lite`, `saved_model` or `graph`."""
        return self._recipe.format

    @property
    def signatures(self) -> Mapping[str, Signature]:
        """Each way to call the model, by name. A bare graph is named `serving_default`."""
        return MappingProxyType(self._signatures)

    @property
    def default_signature(self) -> Signature:
        """The signature that calling the model calls."""
        if self._default is None:
            raise NotFoundError(
                f"{self._recipe.name} has no {DEFAULT_SIGNATURE} signature; choose one of "
                f"{list(self._signatures)} with model.signatures[name] or load(signature=name)"
            )
        return self._default

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._status.closed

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
        """Return a stateful model to the state that it was loaded in."""
        self._status.require_open()
        self._backend.reset()

    def cancel(self) -> None:
        """From another thread, make the calls in progress raise `CancelledError`.

        A Lite run stops after its present op. A session's run cannot be stopped, but `predict` and
        `map` start no other.
        """
        self._status.cancellations += 1
        self._backend.cancel()

    def close(self) -> None:
        """Wait for the runs in progress, and free everything. It may be repeated."""
        self._status.closed = True
        self._backend.close()
        self._recipe.release()

    def __enter__(self) -> Self:
        self._status.require_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"{self.format}, {list(self._signatures)}"
        return f"<Model {self._recipe.name}: {state}>"

    def __reduce__(self) -> tuple[Any, ...]:
        self._status.require_open()
        return _restore, self._recipe.state()


class _Signatures(dict[str, Signature]):
    def default(self, chosen: str | None) -> Signature | None:
        if chosen is not None:
            return self[chosen]
        return next(iter(self.values())) if len(self) == 1 else self.get(DEFAULT_SIGNATURE)

    def __missing__(self, name: str) -> NoReturn:
        raise _NoSignatureError(f"there is no signature {name!r}; the model has {list(self)}")


class _NoSignatureError(NotFoundError, KeyError):
    __str__ = Exception.__str__  # KeyError's would put the message in quotes.


def _restore(version: int, state: dict[str, Any], signature: str | None = None) -> object:
    """Pickles name this function, so it stays here under this name."""
    from tfpkg._model.unpickling import restore

    model = restore(version, state, Model)
    return model if signature is None else model.signatures[signature]
