"""`tfpkg bench`: how fast a model runs here, and in how much memory."""

from __future__ import annotations

import argparse
import ctypes
import json
import struct
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from tfpkg._native.arrays import describe
from tfpkg.cli import _options
from tfpkg.cli._measuring import timing
from tfpkg.cli._reading.files import MIB
from tfpkg.cli._showing.terminal import duration, table
from tfpkg.model import Model

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_WARM_UP = 0.1  # As a share of the time measured.


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    _options.add_model(parser)
    _options.add_call(parser)
    _options.add_device(parser)
    add = parser.add_argument
    add("--seconds", type=_options.seconds, default=2.0, help="how long to measure (default: 2)")
    add("--workers", type=_options.count, metavar="N", help="measure throughput N calls at a time")
    add("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> int:
    """Time the model on the given inputs, or on made-up ones."""
    start = perf_counter()
    model = _options.load(args)
    load_seconds = perf_counter() - start
    with timing.repeatable(model) as model:
        requests = timing.requests(args, model)
        with timing.advising(made_up=not args.values):
            (first_call_seconds,) = timing.latencies(model, requests, 0)
        timing.latencies(model, requests, args.seconds * _WARM_UP)
        rate = args.workers and _parallel_rate(model, requests, args.seconds, args.workers)
        peak = _peak_bytes()  # Taken now, since millions of timings would add to it.
        latencies = timing.latencies(model, requests, args.seconds)
    percentiles = np.percentile(latencies, list(_PERCENTILES.values())).tolist()
    report = {
        "engine": model.engine,
        "device": model.device,
        "inputs": {name: _shown(value) for name, value in requests[0].items()},
        "load_seconds": load_seconds,
        "first_call_seconds": first_call_seconds,
        "calls": len(latencies),
        "latency_seconds": dict(zip(_PERCENTILES, percentiles, strict=True)),
        "workers": args.workers or 1,
        "calls_per_second": rate or len(latencies) / sum(latencies),
        "peak_memory_bytes": peak,
    }
    print(json.dumps(report, indent=2) if args.json else table(_rows(report)))
    return 0


def _shown(value: object) -> str:
    return describe(value.dtype, value.shape) if isinstance(value, np.ndarray) else "structured"


def _parallel_rate(
    model: Model, given: list[timing.Request], seconds: float, workers: int
) -> float:
    start = perf_counter()
    calls = sum(1 for _ in model.map(timing.repeat(given, seconds), workers=workers))
    return calls / (perf_counter() - start)


def _peak_bytes() -> int:
    """The most resident memory that the process has held so far."""
    if sys.platform == "win32":
        # PROCESS_MEMORY_COUNTERS: two 32-bit numbers, then eight sizes, of which this is the first.
        counters = ctypes.create_string_buffer(struct.calcsize(layout := "II8N"))
        query = ctypes.windll.kernel32.K32GetProcessMemoryInfo
        if not query(ctypes.c_void_p(-1), counters, len(counters)):  # -1 is this process.
            raise ctypes.WinError()
        return int(struct.unpack(layout, counters.raw)[2])
    if sys.platform == "linux":  # There, ru_maxrss starts from the parent's figure.
        status = Path("/proc/self/status").read_bytes()
        return int(status.partition(b"VmHWM:")[2].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts it in bytes.


def _rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    workers = f" with {report['workers']} workers" if report["workers"] > 1 else ""
    return [
        *(("input", f"{name}  {kind}") for name, kind in report["inputs"].items()),
        ("engine", report["engine"]),
        ("device", report["device"]),
        ("load", duration(report["load_seconds"])),
        ("first call", duration(report["first_call_seconds"])),
        ("calls timed", f"{report['calls']:,}"),
        *((f"latency {name}", duration(s)) for name, s in report["latency_seconds"].items()),
        ("throughput", f"{report['calls_per_second']:,.1f} calls/s{workers}"),
        ("peak memory", f"{report['peak_memory_bytes'] / MIB:,.0f} MiB"),
    ]
