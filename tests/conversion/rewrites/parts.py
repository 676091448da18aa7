"""What the tests of the rewrites for speed build with."""

from functools import partial

import numpy as np
import pytest

PADDINGS = ("SAME", "VALID")
slow = partial(pytest.param, marks=pytest.mark.slow)


def weights(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("f")
