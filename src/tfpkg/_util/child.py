"""A call in a child process, where a crash is only an exception and an import leaves no trace."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tfpkg.errors import Error, UnavailableError

_CALL_FILE, _RESULT_FILE, _LOG_FILE = "call.pickle", "result.pickle", "log.txt"
_OUTPUT_SECONDS = 0.05

# The child finds modules where this process does, and never in the working directory.
_START = """
import sys
sys.path[:] = sys.argv[2:]
from tfpkg._util.child import main
main(sys.argv[1])
"""


class DiedError(Exception):
    """The child left no result. The message has the cause and the last lines that it printed."""


def call(
    function: str,
    arguments: tuple[Any, ...],
    folder: str,
    on_output: Callable[[bytes], object] | None = None,
) -> Any:
    """What `module:name` returns for these arguments, or raises as a tfpkg error.

    The two processes talk through files in `folder`. `on_output` gets what the child prints.
    """
    if not sys.executable or getattr(sys, "frozen", False):
        raise UnavailableError(
            "converting a model or reading a Keras file needs a Python to start, and this program "
            "has none; convert the model beforehand, and ship the .tflite file"
        )
    scratch = Path(folder)
    with (scratch / _CALL_FILE).open("wb") as file:
        try:
            pickle.dump((function, arguments), file, protocol=5)
        except (TypeError, AttributeError) as error:  # `on_output` may raise these too.
            raise pickle.PicklingError(error) from None
    command = [sys.executable, "-P", "-c", _START, folder, *map(os.path.abspath, sys.path)]
    with (
        (scratch / _LOG_FILE).open("wb") as log,
        # The child leaves when its standard input closes, so it cannot outlive this process.
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log) as child,
    ):
        try:
            with (scratch / _LOG_FILE).open("rb") as written:
                while on_output and child.poll() is None:
                    time.sleep(_OUTPUT_SECONDS)
                    on_output(written.read())
            code = child.wait()
        finally:
            child.kill()
            child.wait()
    printed = (scratch / _LOG_FILE).read_text("utf-8", "replace")
    if os.environ.get("TFPKG_DEBUG", "") not in ("", "0"):
        print(printed, end="", file=sys.stderr)
    if code or not (scratch / _RESULT_FILE).exists():
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        last_words = "".join(f"\n{line}" for line in printed.strip().splitlines()[-8:])
        raise DiedError(f"process died ({cause}){last_words}")
    with (scratch / _RESULT_FILE).open("rb") as file:
        outcome = pickle.load(file)
    if isinstance(outcome, Error):
        raise outcome
    return outcome


def main(scratch: str) -> None:
    """The child's part: make the call, and leave the result or the error beside it."""
    # On Windows, loading a DLL would wait for ever behind a read of the standard input itself.
    parent = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_leave_with_parent, args=(parent,), daemon=True).start()
    with Path(scratch, _CALL_FILE).open("rb") as file:
        function, arguments = pickle.load(file)
    try:
        outcome = resolve_name(function)(*arguments)
    except Error as error:
        outcome = error
    with Path(scratch, _RESULT_FILE).open("wb") as file:
        pickle.dump(outcome, file, protocol=5)


def _leave_with_parent(parent: int) -> None:
    os.read(parent, 1)
    os._exit(1)
