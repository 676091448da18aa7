"""A session's options, and where its ops run."""

from __future__ import annotations

import math
import os
import warnings
from numbers import Integral, Real
from typing import Any

from tfpkg._native import protos
from tfpkg._util import counts, cpus
from tfpkg.errors import InvalidArgumentError
from tfpkg.tf._capi import calls

_THREADS_VARIABLE = "TF_NUM_INTRAOP_THREADS"
_SHARED_POOL = "tfpkg"
# Handing a run to the pool and back costs tens of microseconds, and lets its branches overlap.
_INLINE_BELOW_SECONDS = 500e-6
# These keep a graph's runs off the calling thread. There, a loop around an asynchronous op would
# deepen the stack until it overflows, and a staging area could block the op that it waits for.
POOLED_OPS = {"NextIteration", "RefNextIteration", "While", "StatelessWhile", "For", "StagePeek"}
POOLED_OPS |= {"Stage", "Unstage", "MapStage", "MapPeek", "MapUnstage", "MapUnstageNoKey"}
POOLED_OPS |= {f"Ordered{op}" for op in POOLED_OPS if op.startswith("Map")}

_intra_op_threads: int | None = None  # The process's first session sets this size.


def choose_threads(config: Any, inter: int | None, intra: int | None, *, remote: bool) -> float:
    """Set a ConfigProto's pools, and return how quick a run must be for the next to skip them.

    The library's default pool is sized for good by the process's first session, to one thread if
    that session asks for -1. So pools are named here, and each run asks for the calling thread.
    """
    intra = config.intra_op_parallelism_threads if intra is None else intra
    inter = max(config.inter_op_parallelism_threads, -1) if inter is None else inter
    intra = _count(intra, "intra_op_threads")
    inter = _count(inter, "inter_op_threads, unless 0 or -1,", (0, -1))
    config.intra_op_parallelism_threads, config.inter_op_parallelism_threads = intra, max(inter, 0)
    if remote:
        return 0.0
    pools = config.session_inter_op_thread_pool
    for pool in pools:
        _count(pool.num_threads, "the num_threads of a pool in config")
    own_pool = inter > 0 or bool(pools) or config.use_per_session_threads
    if not pools:
        pools.add(num_threads=max(inter, 0), global_name="" if own_pool else _SHARED_POOL)
    config.intra_op_parallelism_threads = _settle_intra_op_threads(intra)
    if config.operation_timeout_in_ms > 0:
        return 0.0
    return math.inf if inter < 0 else 0.0 if own_pool else _INLINE_BELOW_SECONDS


def run_options(options: object, timeout: float | None, trace: bool, inline: bool) -> bytes:
    """Serialized RunOptions: the caller's own, with what the other arguments ask for."""
    proto = parse("RunOptions", options, "options")
    if timeout is not None:
        if not isinstance(timeout, Real) or not float(timeout) > 0:
            raise InvalidArgumentError(f"timeout is a number of seconds above 0, not {timeout!r}")
        proto.timeout_in_ms = math.ceil(min(float(timeout) * 1000, 2**31 - 1))
    if trace and not proto.trace_level:
        proto.trace_level = proto.SOFTWARE_TRACE
    # A thread that runs the ops itself cannot also watch the clock.
    if inline and not proto.timeout_in_ms and not proto.inter_op_thread_pool:
        proto.inter_op_thread_pool = -1
    return bytes(proto.SerializeToString())


def parse(kind: str, value: Any, what: str) -> Any:
    """A message of our pool, from None, serialized bytes or a message of any pool."""
    from google.protobuf.message import DecodeError

    message = protos.message(f"tensorflow.{kind}")
    if hasattr(value, "DESCRIPTOR") and value.DESCRIPTOR.name == kind:
        value = value.SerializeToString()
    if not isinstance(value, bytes | bytearray | memoryview | None):
        raise calls.wrong_type(what, f"a {kind}, serialized or not", value)
    try:
        return message.FromString(bytes(value or b""))
    except (DecodeError, UnicodeDecodeError):  # Pure-Python protobuf raises both.
        raise InvalidArgumentError(f"{what} is not a serialized {kind}") from None


def _count(value: Any, what: str, special: tuple[int, ...] = (0,)) -> int:
    """A number of threads, or one of the values that stand for a policy."""
    if isinstance(value, Integral) and int(value) in special:
        return int(value)
    return counts.check_threads(value, what)


def _settle_intra_op_threads(asked: int) -> int:
    """The size of the process's only intra-op pool, or 0 if an environment variable decides."""
    global _intra_op_threads
    if _intra_op_threads is None:
        # The library would count the processors without regard to a container's quota.
        default = 0 if os.environ.get(_THREADS_VARIABLE) else cpus.available()
        _intra_op_threads = asked or default
    elif asked not in (0, _intra_op_threads):
        warnings.warn(
            f"asked for {asked} intra-op thread(s), but libtensorflow has one such pool a process, "
            f"which the first session sized at {_intra_op_threads or _THREADS_VARIABLE}",
            stacklevel=4,
        )
    return _intra_op_threads
