"""Runs in the oracle's environment: executes the functions that `support.Oracle` sends."""

import os
import pickle
import sys
import traceback

import numpy as np


class PortablePickler(pickle.Pickler):
    """Writes arrays by public names alone, so that numpy 1 reads what numpy 2 wrote."""

    def reducer_override(self, value):
        if not isinstance(value, np.ndarray | np.generic):
            return NotImplemented
        if isinstance(value, np.generic):
            return value.dtype.type, (value.item(),)
        if value.dtype.hasobject:
            return np.array, (value.tolist(), object)
        return np.ndarray, (value.shape, value.dtype, bytearray(value.tobytes()))


def main():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The libraries print.
    while sys.stdin.buffer.peek(1):
        source, name, args = pickle.load(sys.stdin.buffer)
        scope = {"np": np}
        try:
            exec(source, scope)
            reply = None, scope[name](*args)
        except Exception:
            reply = traceback.format_exc(), None
        PortablePickler(replies).dump(reply)
        replies.flush()


if __name__ == "__main__":
    main()
