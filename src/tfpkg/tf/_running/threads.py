"""Where a session's ops run. The pools belong to the process, and `fork` copies no thread."""

from __future__ import annotations

import math
import os
import warnings
from numbers import Integral
from typing import Any

from tfpkg._util import counts, cpus
from tfpkg.errors import FailedPreconditionError

FORK_ADVICE = (
    "libtensorflow cannot be used in a process that was forked after a session was opened, since "
    "its threads are not copied; load the model in each worker after the fork (gunicorn: without "
    "--preload), start workers with multiprocessing's 'spawn' or 'forkserver' method, or use a "
    "Lite model"
)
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
_owner: int | None = None


def claim_threads() -> None:
    """Note that this process is about to start the pools, or raise if an ancestor did."""
    global _owner
    if _owner not in (None, os.getpid()):
        raise FailedPreconditionError(FORK_ADVICE)
    _owner = os.getpid()


def choose(config: Any, inter: int | None, intra: int | None, *, remote: bool) -> float:
    """Set a ConfigProto's pools, and return how quick a run must be for the next to skip them.

    The library's default pool is sized for good by the process's first session, to one thread if
    that session asks for -1. So pools are named here, and each run asks for the calling thread.
    """
    intra = config.intra_op_parallelism_threads if intra is None else intra
    inter = max(config.inter_op_parallelism_threads, -1) if inter is None else inter
    intra = _count(intra, "intra_op_threads")
    inter = _count(inter, "inter_op_threads, unless 0 or -1,", (0, -1))
    config.intra_op_parallelism_threads, config.inter_op_parallelism_threads = intra, max(inter, 0)
    claim_threads()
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
