"""Running a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tfpkg._native.libraries import tensorflow
from tfpkg._util import walks
from tfpkg._util.closing import Closing
from tfpkg.errors import InvalidArgumentError
from tfpkg.tf._capi import calls
from tfpkg.tf._graph import Graph
from tfpkg.tf._operation import Operation, Output
from tfpkg.tf._running import native_session, threads
from tfpkg.tf._running.session_run import SessionRun

_SINGLE_FETCH = (str, Output, Operation)


class Device(NamedTuple):
    """A device that a session can use: its full name, its type (`CPU`, `GPU`) and its memory."""

    name: str
    type: str
    memory_bytes: int


class Session(Closing):
    """Runs parts of a graph, and holds the state of its variables, tables and queues.

    Any number of threads may run at once. The graph may still grow.

    `inter_op_threads` is the size of a pool that runs independent ops, or -1 to run the ops on the
    calling thread. By default quick runs stay on the calling thread. Other runs, and every run of a
    graph with a loop, use a pool that all sessions share. `intra_op_threads` sizes the pool that
    splits single ops; a process has one such pool, which its first session sizes.

    With `soft_placement`, the default, an op whose device is absent runs on another device.
    `gpu_memory_growth` takes GPU memory as needed, not all at once. `config` is a ConfigProto,
    serialized or not, which replaces the defaults and which the other keywords override. `target`
    is a TensorFlow server's address, such as `grpc://host:2222`.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        inter_op_threads: int | None = None,
        intra_op_threads: int | None = None,
        soft_placement: bool | None = None,
        gpu_memory_growth: bool | None = None,
        config: object = None,
        target: str = "",
    ) -> None:
        if not isinstance(graph, Graph):
            raise calls.wrong_type("a session's graph", "a Graph", graph)
        server = calls.c_string(target, "target")
        if target and "://" not in target:
            raise InvalidArgumentError(
                f"target is an address like grpc://host:2222, not {target!r}"
            )
        proto = calls.message("ConfigProto", config, "config")
        if soft_placement is not None or config is None:
            proto.allow_soft_placement = soft_placement is None or bool(soft_placement)
        if gpu_memory_growth is not None:
            proto.gpu_options.allow_growth = bool(gpu_memory_growth)
        self._inline_below = threads.choose(
            proto, inter_op_threads, intra_op_threads, remote=bool(target)
        )
        self._runs: dict[tuple[Any, ...], SessionRun] = {}
        self._handle = native_session.NativeSession(graph, proto, server)

    @property
    def graph(self) -> Graph:
        """The graph that the session runs."""
        return self._handle.graph

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        *,
        targets: Iterable[Operation | Output | str] = (),
        timeout: float | None = None,
        step_stats: bool = False,
        options: object = None,
    ) -> Any:
        """Compute `fetches`, and return their values in the same structure.

        A fetch is an output (`"y:0"`), which gives an array, or an operation (`"train"`), which
        gives None; lists, tuples and dicts of them may nest. `feed_dict` maps outputs or their
        names to values, which must fit their types and shapes. `targets` run too, for their effect.

        After `timeout` seconds the run is cancelled. With `step_stats` the result is a pair: the
        values, and a StepStats message that times each op. `options` is a RunOptions message,
        serialized or not.
        """
        feeds, values = flatten_feeds({} if feed_dict is None else feed_dict)
        run = self._prepared(fetches, feeds, targets)
        values = run.checked(values)
        if timeout is None and options is None and not step_stats:
            arrays = run(*values)
        else:
            arrays, stats = run.run_with(values, options, timeout, trace=step_stats)
        result = _pack(fetches, run.spread(arrays, values))
        return (result, stats) if step_stats else result

    def make_callable(
        self,
        fetches: Any,
        feed_list: Iterable[Output | str] = (),
        *,
        targets: Iterable[Operation | Output | str] = (),
    ) -> Callable[..., Any]:
        """A function that takes a value for each of `feed_list`, and returns what `run` would.

        The function is the fastest way to repeat a run. As in TensorFlow 1, it leaves the shapes of
        the values for the ops to check.
        """
        feeds = tuple(calls.items(feed_list, "feed_list", "a list of outputs or names"))
        run = self._prepared(fetches, feeds, targets)
        if not run.has_gaps and isinstance(fetches, _SINGLE_FETCH):
            return lambda *values: run(*values)[0]
        if not run.has_gaps and type(fetches) is list and fetches == _flatten(fetches):
            return run
        layout = _pack(fetches, iter(_flatten(fetches)))  # The caller may change them.
        return lambda *values: _pack(layout, run.spread(run(*values), values))

    def list_devices(self) -> list[Device]:
        """The devices that ops can be placed on."""
        api = tensorflow()
        with self._handle as session:
            found = native_session.list_devices(session)
        return [
            Device(
                calls.text(calls.call(api.TF_DeviceListName, found, index)),
                calls.text(calls.call(api.TF_DeviceListType, found, index)),
                calls.call(api.TF_DeviceListMemoryBytes, found, index),
            )
            for index in range(api.TF_DeviceListCount(found))
        ]

    @property
    def closed(self) -> bool:
        """Whether the session, or its graph, has been closed."""
        return self._handle.closed

    def close(self) -> None:
        """Wait for the runs in flight, then free the session's state. Safe to repeat."""
        self._handle.close()

    def _prepared(self, fetches: Any, feeds: tuple[Any, ...], targets: Any) -> SessionRun:
        if type(targets) is not tuple:
            listed = [targets] if isinstance(targets, _SINGLE_FETCH) else targets
            targets = tuple(calls.items(listed, "targets", "a list"))
        key = (tuple(_flatten(fetches)), feeds, targets)
        try:
            return self._runs[key]
        except (KeyError, TypeError):  # `SessionRun` will refuse an unhashable value by name.
            pass
        with self._handle:
            run = self._runs[key] = SessionRun(self._handle, self._inline_below, *key)
        return run


def flatten_feeds(feed_dict: Any) -> tuple[tuple[Any, ...], list[Any]]:
    """The keys and values of a feed dictionary, in which a tuple of keys has a tuple of values."""
    if not isinstance(feed_dict, dict | Mapping):
        raise calls.wrong_type("feed_dict", "a mapping from outputs or names to values", feed_dict)
    keys, values, pairs = [], [], [*feed_dict.items()]
    for key, value in pairs:  # The list grows.
        if not isinstance(key, tuple):
            keys.append(key)
            values.append(value)
        elif isinstance(value, list | tuple) and len(value) == len(key):
            pairs += zip(key, value, strict=True)
        else:
            raise InvalidArgumentError(f"the feed {key} takes a tuple of {len(key)} values")
    return tuple(keys), values


def _flatten(fetches: Any) -> list[Any]:
    is_single = isinstance(fetches, _SINGLE_FETCH)
    return [fetches] if is_single else [fetch for _, fetch in walks.leaves(fetches)]


def _pack(fetches: Any, values: Iterator[Any]) -> Any:
    return walks.map_leaves(lambda _: next(values), fetches)
