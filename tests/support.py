"""What tests share that is not a fixture."""

import importlib
import inspect
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
SHARED_MODELS = Path(os.environ.get("TFPKG_TEST_MODELS", ROOT.parent / "shared" / "models"))
SKIP_KINDS = ("models", "platform", "oracle", "compiler", "download", "tool", "feature")


def skip(kind, why):
    """Skip in a way that the run can tell from a skip nobody expected."""
    assert kind in SKIP_KINDS
    pytest.skip(f"[{kind}] {why}", allow_module_level=True)


def needs_tool(name):
    """The path of a program. Skips where there is none."""
    return shutil.which(name) or skip("tool", f"{name} is not on PATH")


def lite_model(name):
    """The path of a model from fixtures/scripts/make_lite.py."""
    return FIXTURES / "lite" / f"{name}.tflite"


def needs_lite(symbol):
    """Skip where the Lite library in use lacks a function."""
    from tfpkg._native.libraries import lite

    if not lite().has(symbol):
        skip("feature", f"Lite {lite().library.version} lacks {symbol}")


def needs_lite_version(*version):
    """Skip where the Lite library in use is older."""
    from tfpkg import native_library

    found = native_library("lite").version
    if tuple(map(int, found.split(".")[:2])) < version:
        skip("feature", f"Lite {found} is too old")


def download_cache():
    """A folder that outlives the run, for what tests fetch."""
    default = Path(tempfile.gettempdir(), "tfpkg-test-downloads")
    folder = Path(os.environ.get("TFPKG_TEST_CACHE", default))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def without_notices(stderr):
    """Drop the lines that Google's libraries print with no switch to stop them."""
    # On some processors, libtensorflow prints this pair in each process that maps it.
    pair = (
        r"(?m)^WARNING: All log messages before absl::InitializeLog\(\) is called .*\n"
        r"I0000 \S+ +\d+ port\.cc:\d+\] oneDNN custom operations are on\. .*\n"
    )
    stderr = re.sub(pair, "", stderr, count=1)
    if sys.platform == "win32":  # The DLL does not export its log level.
        return re.sub(r"(?m)^.*Created TensorFlow Lite XNNPACK.*\n", "", stderr)
    return stderr


def run_python(code, *args, env=None, timeout=300, check=True, cwd=None):
    """Run `code` in a child process. `env` adds to the environment; None removes a variable."""
    merged = {**os.environ, "PYTHONUTF8": "1", **(env or {})}
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, args)],
        env={name: str(value) for name, value in merged.items() if value is not None},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        check=False,
    )
    result.stderr = without_notices(result.stderr)
    if check:
        assert result.returncode == 0, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


class _AnyNumpy(pickle.Unpickler):
    """Reads the oracle's answers under numpy 1 too, which has only the older name of its bool."""

    def find_class(self, module, name):
        return super().find_class(module, "bool_" if (module, name) == ("numpy", "bool") else name)


class Oracle:
    """Google's packages, in a long-lived process of their own environment."""

    def __init__(self, python):
        self.python = python
        self._process = None

    def call(self, function, *args):
        """Run a function that imports all it needs, and return its result."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = subprocess.Popen(
                [self.python, "-I", Path(__file__).with_name("oracle_server.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        source = textwrap.dedent(inspect.getsource(function))
        pickle.dump((source, function.__name__, args), self._process.stdin)
        self._process.stdin.flush()
        try:
            failure, result = _AnyNumpy(self._process.stdout).load()
        except BaseException:
            self._process.kill()  # The rest of this answer would be taken for the next one.
            self._process.wait()
            raise
        assert not failure, f"the oracle failed:\n{failure}"
        return result

    def close(self):
        if self._process is not None:
            self._process.kill()
            self._process.communicate()


def table_library(name):
    """pandas, Polars or pyarrow, none of which is built for every platform."""
    try:
        return importlib.import_module(name)
    except ImportError:
        skip("platform", f"{name} is not installed for this platform")


def echoing(inputs):
    """A GraphDef that gives back each input, `{name: (dtype, shape)}`, as `name_out`."""
    import tfpkg

    ops = tfpkg.Ops(tfpkg.Graph())
    for name, (dtype, shape) in inputs.items():
        ops.identity(ops.placeholder(dtype, shape=shape, name=name), name=f"{name}_out")
    return ops.graph.to_graph_def()
