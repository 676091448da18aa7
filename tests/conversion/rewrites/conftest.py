"""A rewrite for speed gives libtensorflow's values, and leaves Lite none of the slow ops.

One conversion holds all the cases of a test, each as an output.
"""

import numpy as np
import pytest

import tfpkg
from conversion.rewrites.parts import weights
from tfpkg.lite._format.schema import Schema


@pytest.fixture
def ops_left(frozen, tmp_path):
    """Converts a graph, compares its outputs on inputs of some shapes, and gives its Lite ops."""

    def convert(build, declared, *shapes):
        def named(ops, x):
            for number, y in enumerate(build(ops, x)):
                ops.identity(y, name=f"y{number}")

        graph, path = frozen(named, declared), tmp_path / "model.tflite"
        tfpkg.convert(graph, path)
        with tfpkg.load(graph) as original, tfpkg.load(path) as converted:
            for x in (weights(*shape) for shape in shapes):
                got = converted(x)
                for name, expected in original(x).items():
                    assert (got[name].dtype, got[name].shape) == (expected.dtype, expected.shape)
                    np.testing.assert_allclose(got[name], expected, atol=1e-4, err_msg=name)
        return {code.name for code in Schema(memoryview(path.read_bytes())).ops()}

    return convert
