"""When each op of a call ran: from Lite's telemetry profiler, or from a session's step stats."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

from tfpkg import sources
from tfpkg._native import libraries
from tfpkg._native.arrays import Array
from tfpkg._native.extension import ffi, lib
from tfpkg._opening import finding
from tfpkg._opening.options import Options
from tfpkg._runtime.lite import LiteBackend
from tfpkg._runtime.session import SessionBackend
from tfpkg.cli._measuring import timing
from tfpkg.errors import ResourceExhaustedError, UnimplementedError
from tfpkg.lite._format.schema import Schema
from tfpkg.lite._format.subgraphs import subgraphs
from tfpkg.model import Model, start_backend
from tfpkg.tf._serving.offering import Offer

BUILT_IN, XNNPACK, TENSORFLOW = "built-in", "xnnpack", "tensorflow"

_XNNPACK_KERNEL = "TfLiteXNNPackDelegate"
_OLDEST_LITE = (2, 14)  # At first Lite freed the profiler's struct, which its caller owns now.
_BOOKKEEPING = ("_SOURCE", "_SINK", "_Arg", "_Retval")
_RUNS_OTHER_OPS = re.compile(r"(Stateful)?PartitionedCall|(Stateless)?(While|If|Case)")


class TimedOp(NamedTuple):
    """A node of the model, or one of the operators that XNNPACK made of several."""

    name: str
    type: str
    runner: str


class OpRun(NamedTuple):
    """One run of an op, in nanoseconds. `own` leaves out the ops that ran inside this op."""

    op: TimedOp
    start: int
    duration: int
    own: int


ProfiledCall = Callable[[Mapping[str, object]], list[OpRun]]


@contextmanager
def profiled(source: sources.Source, options: Options) -> Iterator[tuple[Model, ProfiledCall]]:
    """A model, and a function that calls the model and returns its ops' runs."""
    found = finding.find(source, member=options.member)
    if found.format == "lite" or options.engine in ("lite", "auto"):
        profiler = _new_lite_profiler()
        backend = start_backend(found.again("a profile"), options._replace(profiler=profiler))
        with timing.repeatable(Model(backend)) as model:
            if isinstance(model._backend, LiteBackend):  # With "auto", it may stay as it is.
                names = _node_names(model._backend.model.running)
                yield model, partial(_lite_call, model, profiler, names)
                return
    session = _TracingBackend(found, options.checked(found))
    with Model(session) as model:
        yield model, partial(_session_call, model, session.traces)


def _new_lite_profiler() -> Any:
    api = libraries.lite()
    api.require("TfLiteInterpreterOptionsSetTelemetryProfiler", "profiling")
    if tuple(map(int, re.findall(r"\d+", api.library.version or "")[:2])) < _OLDEST_LITE:
        raise UnimplementedError(
            f"profiling needs Lite 2.14 or later, and {api.library.path} is {api.library.version}"
        )
    if not (pointer := lib.tfpkg_new_profiler()):
        raise MemoryError
    return ffi.gc(pointer, lib.tfpkg_delete_profiler)


def _node_names(schema: Schema) -> Callable[[int, int], str]:
    """A function that names a node by its place and its first output."""
    graphs = subgraphs(schema)

    @cache
    def name(subgraph: int, node: int) -> str:
        place = f"{subgraph}:{node}" if subgraph else str(node)
        if node >= len(ops := graphs[subgraph].ops):  # A delegate's kernel follows the real nodes.
            return f"#{place}"
        outputs = [schema.tensor_name(subgraph, i) for i in ops[node].outputs[:1] if i >= 0]
        return " ".join([f"#{place}", *filter(None, outputs)])

    return name


def _lite_call(
    model: Model, profiler: Any, name: Callable[[int, int], str], request: Mapping[str, object]
) -> list[OpRun]:
    model(request)
    events = ffi.new("tfpkg_op_event **")
    if (count := lib.tfpkg_take_op_events(profiler, events)) < 0:
        raise ResourceExhaustedError("one call runs too many ops to profile; use a shorter input")
    runs: list[OpRun] = []
    partitions: dict[object, int] = {}
    for group in _groups(events[0][0:count] if count else ()):
        kinds = tuple(ffi.string(event.name).decode(errors="replace") for event in group)
        first = group[0]
        if first.subgraph >= 0:
            runner = XNNPACK if kinds[0] == _XNNPACK_KERNEL else BUILT_IN
            ops, start = [TimedOp(name(first.subgraph, first.node), kinds[0], runner)], first.start
        else:
            # A partition has no name. In a loop, its content tells that it is running again.
            place = runs[first.parent].op if first.parent >= 0 else len(runs)
            number = partitions.setdefault((place, kinds), len(partitions))
            stem = f"partition {number}, operator"
            ops = [TimedOp(f"{stem} {n}", kind, XNNPACK) for n, kind in enumerate(kinds)]
            start = first.start - sum(event.duration for event in group)
        for op, event in zip(ops, group, strict=True):
            runs.append(OpRun(op, start, event.duration, event.duration))
            start += event.duration
            if event.parent >= 0:
                parent = runs[event.parent]
                runs[event.parent] = parent._replace(own=max(0, parent.own - event.duration))
    return runs


def _groups(events: Iterable[Any]) -> list[list[Any]]:
    """Each node's event alone, and together those of the operators of one XNNPACK partition."""
    groups: list[list[Any]] = []
    for event in events:
        if event.subgraph >= 0 or event.node == 0 or not groups:
            groups.append([])
        groups[-1].append(event)
    return groups


class _TracingBackend(SessionBackend):
    """A session whose every run leaves its step stats in `traces`."""

    def __init__(self, found: finding.FoundModel, options: Options) -> None:
        self.traces: list[Any] = []
        super().__init__(found, options)

    def _callable(self, offer: Offer) -> Callable[..., list[Array]]:
        return partial(self._traced, offer)

    def _traced(self, offer: Offer, *arrays: Array) -> list[Array]:
        # Not through `Session.run`, which checks shapes that a model's call leaves to the ops.
        prepared = self.session._prepared(offer.fetches, tuple(offer.feeds), offer.targets)
        results, stats = prepared.run_with(arrays, None, None, trace=True)
        self.traces.append(stats)
        return [array for array in prepared.spread(results, arrays) if array is not None]


def _session_call(model: Model, traces: list[Any], request: Mapping[str, object]) -> list[OpRun]:
    traces.clear()
    model(request)
    runs = []
    for node in (
        node for trace in traces for device in trace.dev_stats for node in device.node_stats
    ):
        label = re.search(r" = (\w+)\(", node.timeline_label)  # As in `name = Type(inputs)`.
        kind = label[1] if label else node.node_name
        if kind not in _BOOKKEEPING and node.node_name not in _BOOKKEEPING:
            op, duration = TimedOp(node.node_name, kind, TENSORFLOW), node.all_end_rel_nanos
            runs.append(OpRun(op, node.all_start_nanos, duration, duration))
    runs.sort(key=lambda run: (run.start, -run.duration))
    return [
        run._replace(own=_uncovered(runs, index)) if _RUNS_OTHER_OPS.fullmatch(run.op.type) else run
        for index, run in enumerate(runs)
    ]


def _uncovered(runs: list[OpRun], index: int) -> int:
    """How long a run lasted with none of the runs inside it under way."""
    outer = runs[index]
    own, reached, end = outer.duration, outer.start, outer.start + outer.duration
    for inner in (runs[later] for later in range(index + 1, len(runs))):
        if inner.start >= end:
            break
        if reached < (inner_end := inner.start + inner.duration) <= end:
            own -= inner_end - max(reached, inner.start)
            reached = inner_end
    return own
