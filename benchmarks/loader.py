"""The loader's own time on a warm start, and its memory while it extracts.

Run alone as `python -m benchmarks.loader`.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

# numpy comes first because every use of tfpkg has it. The extension's import and the linker's
# time inside dlopen are not the loader's, and are left out.
WARM_START = """
import sys, time
import numpy, tfpkg

def timed(function):
    def call(*args, **options):
        start = time.perf_counter()
        result = function(*args, **options)
        spent.append(time.perf_counter() - start)
        return result
    return call

spent = []
timed(__import__)("tfpkg._native.libraries")
import tfpkg._native.extension
from tfpkg_loader._linker import SharedObject
SharedObject.open = timed(SharedObject.open)
timed(tfpkg.native_library)(sys.argv[1])
imports, *in_dlopen, whole = spent
print([imports * 1e3, (whole - sum(in_dlopen)) * 1e3])
"""

# Mapping a library would swamp the figure, so this stops once the files are in place.
EXTRACTION = """
import json, os, sys, time, tracemalloc
import importlib.resources, importlib.readers, tfpkg_loader._copying
from tfpkg._native.specs import PREFIX, SPECS
from tfpkg_loader._bundle import Bundle
from tfpkg_loader._results import AbsentError
from tfpkg_loader._settings import Settings

for package in SPECS[sys.argv[1]].resources:
    try:
        bundle = Bundle(package, None)
        break
    except AbsentError:
        pass
tracemalloc.start()
start = time.perf_counter()
paths = bundle.paths(Settings(PREFIX))
print(json.dumps({
    "extract_s": time.perf_counter() - start,
    "extract_peak_mb": tracemalloc.get_traced_memory()[1] / 1e6,
    "extracted_mb": sum(map(os.path.getsize, paths)) / 1e6,
}))
"""


def measure(starts: int = 15) -> dict[str, dict[str, float]]:
    """Return, for `lite` and `tensorflow`, medians over fresh processes.

    `warm_ms` is the whole search for a library that is loaded in place, and `warm_cached_ms` for
    one in a filled extraction cache. `import_ms`, Python's import of the loader's modules, comes on
    top, once a process. `extract_peak_mb` is the most that Python had allocated while it extracted
    `extracted_mb` in `extract_s`.
    """
    return {name: _measure_library(name, starts) for name in ("lite", "tensorflow")}


def _measure_library(name: str, starts: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode, so a checkout is given some too.
        in_place = {"PYTHONPYCACHEPREFIX": str(Path(folder, "bytecode"))}
        cached = {**in_place, "TFPKG_EXTRACT": "cache", "TFPKG_CACHE_DIR": folder}
        extraction = json.loads(_run(EXTRACTION, name, cached))
        imports, search = _warm_start(name, in_place, starts)
        return {
            "warm_ms": search,
            "warm_cached_ms": _warm_start(name, cached, starts)[1],
            "import_ms": imports,
            **extraction,
        }


def _warm_start(name: str, variables: dict[str, str], starts: int) -> tuple[float, float]:
    runs = [json.loads(_run(WARM_START, name, variables)) for _ in range(starts + 1)][1:]
    imports, search = map(statistics.median, zip(*runs, strict=True))
    return imports, search


def _run(script: str, name: str, variables: dict[str, str]) -> str:
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **variables}
    return subprocess.check_output([sys.executable, "-c", script, name], env=environment, text=True)


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
