"""`tfpkg doctor`: what loads from where and why, and whether it computes correctly here."""

from __future__ import annotations

import argparse
import json
import os
import platform
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import numpy as np

import tfpkg
from tfpkg._native.specs import PREFIX, SPECS
from tfpkg.cli._showing.terminal import gpu_lines, plain, section
from tfpkg.errors import Error, LibraryLoadError, ModelError
from tfpkg_loader import host_platform

Report = dict[str, Any]

# The trial is a matrix product, which makes each library pick the kernels for this processor. Its
# numbers are small integers, so that every kernel must give exactly the same result.
_INPUT = np.array([[1, 2, 3]], np.float32)
_WEIGHTS = np.array([[1, -3], [0, 4], [2, 5]], np.float32)
_OUTPUT = np.array([[7, 20]], np.float32)
_LITE_MODEL = files(__package__) / "trial.tflite"  # From tests/fixtures/scripts/make_trial.py.


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> int:
    """Report on both libraries and the GPU.

    Return 1 if a library that is installed fails, or if neither is. The GPU has no say in that.
    """

    def show(text: str) -> None:
        if not args.json:
            print(text, flush=True)

    variables = {k: v for k, v in sorted(os.environ.items()) if k.startswith(f"{PREFIX}_")}
    report: Report = {
        "tfpkg": tfpkg.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": host_platform(),
        "variables": variables,
        "libraries": {},
    }
    show("tfpkg {tfpkg}, Python {python}, numpy {numpy}, {platform}".format_map(report))
    for name, value in variables.items():
        show(plain(f"  {name}={value}"))
    for name in SPECS:  # Each is shown at once, in case the next takes the process with it.
        library = report["libraries"][name] = _examine(name)
        show(section(f"{name}: {library['status']}", _lines(library)))
    gpu = report["gpu"] = _examine_gpu()
    lines = gpu["error"].splitlines() if gpu["error"] else gpu_lines(gpu)
    show(section(f"gpu: {gpu['status']}", lines))
    statuses = {library["status"] for library in report["libraries"].values()}
    healthy = "ok" in statuses and "failed" not in statuses
    if args.json:
        print(json.dumps({"ok": healthy, **report}, indent=2))
    return 0 if healthy else 1


def _examine(name: str) -> Report:
    report: Report = dict.fromkeys(("status", "path", "version", "found_via", "error"))
    try:
        library = tfpkg.native_library(name)
    except LibraryLoadError as error:
        attempts = getattr(error, "attempts", ())
        absent = attempts and not any(attempt.found for attempt in attempts)
        report.update(status="not installed" if absent else "failed", error=str(error), lacks=[])
    else:
        attempts, features = library.attempts, SPECS[name].features
        report.update(path=library.path, version=library.version, found_via=library.found_via)
        report["lacks"] = [f for f, symbol in features.items() if not library.address(symbol)]
        try:
            _run_trial(name)
            report["status"] = "ok"
        except Error as error:
            report.update(status="failed", error=f"a small model failed: {error}")
    return {**report, "attempts": [attempt._asdict() for attempt in attempts]}


def _examine_gpu() -> Report:
    try:  # Loading compares the GPU with the CPU.
        with tfpkg.load(_LITE_MODEL, device="gpu") as model:
            return {"status": "ok", "error": None, **getattr(model._backend, "report", {})}
    except Error as error:
        status = "not available" if isinstance(error, LibraryLoadError) else "failed"
        return {"status": status, "error": str(error)}


def _run_trial(name: str) -> None:
    with tfpkg.load(_LITE_MODEL if name == "lite" else _graph_def()) as model:
        (result,) = model(_INPUT).values()
    if not np.array_equal(result, _OUTPUT):
        raise ModelError(f"it gave {result.tolist()} instead of {_OUTPUT.tolist()}")


def _graph_def() -> bytes:
    with tfpkg.Graph() as graph:
        ops = tfpkg.Ops(graph)
        ops.mat_mul(ops.placeholder(_INPUT.dtype), _WEIGHTS)
        return graph.to_graph_def()


def _lines(library: Report) -> Iterator[str]:
    if library["path"]:  # Otherwise the error lists the attempts.
        yield from map("{step}: {where}: {reason}".format_map, library["attempts"])
        yield "{found_via}: using {path}, version {version}".format_map(library)
    if library["lacks"]:
        yield f"it lacks {', '.join(library['lacks'])}"
    yield from (library["error"] or "a small model gave the right result").splitlines()
