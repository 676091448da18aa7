"""The ops that keep a graph's runs off the calling thread."""

from __future__ import annotations

import re

# On one thread, each turn of a loop around an asynchronous op, such as a queue's or a function
# call, deepens the stack until it overflows.
_LOOPS = ("NextIteration", "RefNextIteration", "While", "StatelessWhile", "For")
# These block their thread, perhaps waiting for another op of the same run.
_BLOCKING = (
    "Stage",
    "StagePeek",
    "Unstage",
    *(
        f"{order}Map{verb}"
        for order in ("", "Ordered")
        for verb in ("Stage", "Peek", "Unstage", "UnstageNoKey")
    ),
)
NAMES = frozenset(_LOOPS + _BLOCKING)

# A node's `op` field as it is serialized: a tag, a length and the name.
_FIELDS = b"|".join(re.escape(b"\x12%c%b" % (len(name), name.encode())) for name in sorted(NAMES))


def may_be_in(graph_def: memoryview) -> bool:
    """False only if neither a GraphDef nor its functions use one. This spares a second parse."""
    return bool(re.search(_FIELDS, graph_def))
