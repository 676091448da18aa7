"""TensorFlow's convolutions take a multiple of their channels as groups. A model must not."""

import numpy as np
import pytest

import support
import tfpkg
from found import FOLDER

REFUSALS = """
    import sys
    import numpy as np, tfpkg

    def grey(convolve, shape):
        with tfpkg.Graph() as graph:
            ops = tfpkg.Ops(graph)
            x = ops.placeholder(dtype=np.float32, shape=shape, name="x")
            convolve(ops, ops.sub(ops.mul(np.float32(2), x), np.float32(1)))
            return tfpkg.load(graph.to_graph_def())

    def conv_2d(ops, x):
        ops.conv2d(x, np.ones((1, 1, 1, 4), "f"), strides=[1] * 4, padding="VALID")

    def conv_1d(ops, x):
        conv_2d(ops, ops.expand_dims(x, np.int32(-3)))

    keras, tokens = tfpkg.load(sys.argv[1]), np.ones((2, 3), np.int32)
    for model, name, others, shape in (
        (keras, "image", {"tokens": tokens}, (2, 4, 4, 4)),
        (grey(conv_2d, (None, 3, 3, 1)), "x:0", {}, (2, 3, 3, 4)),
        (grey(conv_1d, (None, 5, 1)), "x:0", {}, (2, 5, 2)),
    ):
        inputs = {name: np.ones(shape, "f"), **others}
        for use in model, model.predict, lambda inputs: list(model.map([inputs])):
            try:
                use(inputs)
            except ValueError as error:
                alone = use == model.predict  # Nothing is proved of rows in an undeclared shape.
                print(f"but got float32{[1 if alone else 2, *shape[1:]]}" in str(error))
"""


@pytest.mark.parametrize("onednn", ["0", "1"])
def test_a_multiple_of_the_channels_is_refused_whichever_kernel_runs(onednn):
    env = {"TF_ENABLE_ONEDNN_OPTS": onednn}
    assert support.run_python(REFUSALS, FOLDER / "keras3", env=env).stdout.split() == ["True"] * 9


def test_a_last_axis_that_a_convolution_slides_along_may_be_longer():
    with tfpkg.Graph() as graph:
        ops = tfpkg.Ops(graph)
        sound = ops.placeholder(dtype=np.float32, shape=(1, 1, 4), name="sound")
        columns, pairs = ops.expand_dims(sound, np.int32(-1)), np.ones((1, 2, 1, 1), "f")
        ops.conv2d(columns, pairs, strides=[1, 1, 2, 1], padding="VALID")
        model = tfpkg.load(graph.to_graph_def())
    (sums,) = model(np.arange(8, dtype="f").reshape(1, 1, 8)).values()
    assert sums.ravel().tolist() == [1, 5, 9, 13]


def test_a_call_that_is_refused_for_its_channels_draws_no_seeded_number():
    with tfpkg.Graph() as graph:
        ops = tfpkg.Ops(graph)
        x = ops.placeholder(dtype=np.float32, shape=(1, 1, 1, 1), name="x")
        y = ops.conv2d(x, np.ones((1, 1, 1, 2), "f"), strides=[1] * 4, padding="VALID")
        ops.add(y, ops.random_uniform([2], dtype=np.float32, seed=1, seed2=2), name="y")
        refused, untouched = (tfpkg.load(graph.to_graph_def()) for _ in range(2))
    with pytest.raises(ValueError, match="built for another number of channels"):
        refused(np.ones((1, 1, 1, 2), "f"))
    grey = np.ones((1, 1, 1, 1), "f")
    assert refused(grey)["y:0"].tolist() == untouched(grey)["y:0"].tolist()
