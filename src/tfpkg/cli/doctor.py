"""`tfpkg doctor`: what loads from where and why, and whether it computes correctly here."""

from __future__ import annotations

import argparse
import json
import os
import platform
from importlib.resources import files
from typing import Any

import numpy as np

import tfpkg
from tfpkg._native import protos
from tfpkg._native.specs import PREFIX, SPECS
from tfpkg.cli._showing import gpu_use
from tfpkg.cli._showing.terminal import plain
from tfpkg.errors import Error, LibraryLoadError, ModelError
from tfpkg_loader import host_platform

Report = dict[str, Any]

# The trial is a matrix product, which makes each library pick the kernels for this processor. Its
# numbers are small integers, so that every kernel must give exactly the same result.
_INPUT = np.array([[1, 2, 3]], "<f4")
_WEIGHTS = np.array([[1, -3], [0, 4], [2, 5]], "<f4")
_OUTPUT = np.array([[7, 20]], "<f4")
_DT_FLOAT = 1


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> int:
    """Report on both libraries and the GPU.

    Return 1 if a library that is installed fails, or if neither is. The GPU has no say in that.
    """
    report = _describe_process()
    if not args.json:
        _print_process(report)
    libraries = {}
    for name in SPECS:
        libraries[name] = _examine(name)
        if not args.json:  # At once, in case the next library takes the process with it.
            _print_library(name, libraries[name])
    gpu = _examine_gpu()
    if not args.json:
        lines = gpu["error"].splitlines() if gpu["error"] else gpu_use.lines(gpu)
        print(f"\ngpu: {gpu['status']}", *map(plain, lines), sep="\n  ")
    statuses = {library["status"] for library in libraries.values()}
    healthy = "ok" in statuses and "failed" not in statuses
    if args.json:
        print(json.dumps({"ok": healthy, **report, "libraries": libraries, "gpu": gpu}, indent=2))
    return 0 if healthy else 1


def _describe_process() -> Report:
    return {
        "tfpkg": tfpkg.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": host_platform(),
        "variables": {k: v for k, v in sorted(os.environ.items()) if k.startswith(f"{PREFIX}_")},
    }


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
        with tfpkg.load(_lite_model(), device="gpu") as model:
            return {"status": "ok", "error": None, **gpu_use.as_json(model)}
    except Error as error:
        status = "not available" if isinstance(error, LibraryLoadError) else "failed"
        return {"status": status, "error": str(error)}


def _run_trial(name: str) -> None:
    if name == "lite":
        model = tfpkg.load(_lite_model())
    else:
        model = tfpkg.load(_graph_def(), inputs=["x"], outputs=["y"])
    with model:
        (result,) = model(_INPUT).values()
    if not np.array_equal(result, _OUTPUT):
        raise ModelError(f"it gave {result.tolist()} instead of {_OUTPUT.tolist()}")


def _graph_def() -> bytes:
    """A graph that computes `y` from `x`."""
    graph = protos.message("tensorflow.GraphDef")()
    for name, op in (("x", "Placeholder"), ("weights", "Const")):
        graph.node.add(name=name, op=op).attr["dtype"].type = _DT_FLOAT
    weights = graph.node[-1].attr["value"].tensor
    weights.dtype, weights.tensor_content = _DT_FLOAT, _WEIGHTS.tobytes()
    for size in _WEIGHTS.shape:
        weights.tensor_shape.dim.add(size=size)
    graph.node.add(name="y", op="MatMul", input=["x", "weights"]).attr["T"].type = _DT_FLOAT
    return bytes(graph.SerializeToString())


def _lite_model() -> bytes:
    """The same as a Lite model, which tests/fixtures/scripts/make_trial.py wrote."""
    return files(__package__).joinpath("trial.tflite").read_bytes()


def _print_process(report: Report) -> None:
    print("tfpkg {tfpkg}, Python {python}, numpy {numpy}, {platform}".format_map(report))
    for name, value in report["variables"].items():
        print(plain(f"  {name}={value}"))


def _print_library(name: str, report: Report) -> None:
    lines = []
    if report["path"]:  # Otherwise the error lists the attempts.
        lines += ["{step}: {where}: {reason}".format_map(tried) for tried in report["attempts"]]
        lines.append("{found_via}: using {path}, version {version}".format_map(report))
    if report["lacks"]:
        lines.append(f"it lacks {', '.join(report['lacks'])}")
    lines += (report["error"] or "a small model gave the right result").splitlines()
    print(f"\n{name}: {report['status']}", *map(plain, lines), sep="\n  ", flush=True)
