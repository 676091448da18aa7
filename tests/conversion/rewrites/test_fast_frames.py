"""3D convolutions become 2D ones."""

import itertools

import pytest

import tfpkg
from conversion.rewrites.parts import PADDINGS, slow, weights


@pytest.mark.parametrize("declared", [(None, 7, 6, 5, 3), slow((None, None, None, None, 3))])
def test_3d_convolutions_are_2d(ops_left, declared):
    def build(ops, x):
        for padding, span, stride in itertools.product(PADDINGS, (1, 2, 3), (1, 2)):
            for plane, step in ((3, 2), 2), ((1, 1), 1):
                strides = [1, stride, step, 1, 1]
                yield ops.conv3d(x, weights(span, *plane, 3, 4), strides=strides, padding=padding)

    shapes = (2, 7, 6, 5, 3), (1, declared[1] or 4, 6, 5, 3)
    assert "CONV_3D" not in ops_left(build, declared, *shapes)


def test_many_channels_are_summed_over_time(ops_left):
    def build(ops, x):
        for span in 2, 3, 4:
            yield ops.conv3d(x, weights(span, 3, 2, 32, 4), strides=[1, 1, 2, 1, 1], padding="SAME")

    assert "GATHER" not in ops_left(build, (None, 4, 6, 5, 32), (2, 4, 6, 5, 32))


def test_too_few_frames_are_refused(frozen):
    def build(ops, x):
        ops.conv3d(x, weights(3, 2, 2, 1, 1), strides=[1] * 5, padding="VALID", name="y")

    model = tfpkg.load(frozen(build, (1, None, 3, 3, 1)), engine="lite")
    with model, pytest.raises(tfpkg.errors.Error, match="the input of y is too short"):
        model(weights(1, 2, 3, 3, 1))


def test_a_batch_norm_is_folded_into_a_3d_convolution(ops_left):
    def build(ops, x):
        y = ops.conv3d(x, weights(3, 3, 3, 2, 4), strides=[1] * 5, padding="SAME")
        y = ops.mul(ops.bias_add(y, weights(4)), weights(1, 1, 1, 1, 4))
        yield ops.relu(ops.add_v2(y, weights(1, 4)))

    assert ops_left(build, (None, 4, 4, 4, 2), (2, 4, 4, 4, 2)).isdisjoint({"ADD", "MUL", "RELU"})


def test_3d_dilations_and_transposes_are_2d(ops_left):
    def build(ops, x):
        blocks = ops.space_to_batch_nd(x, [2, 3, 2], [[2, 3], [3, 3], [1, 2]])
        y = ops.conv3d(blocks, weights(3, 3, 2, 3, 2), strides=[1] * 5, padding="VALID")
        yield ops.batch_to_space_nd(y, [2, 3, 2], [[0, 1], [0, 0], [0, 1]])
        batch = ops.unpack(ops.shape(x), num=5)[0]
        for spans, strides, padding, sizes in (
            ((3, 3, 3), (2, 2, 2), "SAME", (14, 11, 10)),
            ((2, 2, 2), (2, 2, 2), "VALID", (15, 12, 10)),
            ((4, 1, 3), (3, 1, 2), "VALID", (22, 6, 11)),
        ):
            shape, kernel = ops.pack([batch, *sizes, 2]), weights(*spans, 2, 3)
            yield ops.conv3d_backprop_input_v2(shape, kernel, x, [1, *strides, 1], padding)

    left = ops_left(build, (None, 7, 6, 5, 3), (2, 7, 6, 5, 3))
    assert left.isdisjoint({"CONV_3D", "CONV_3D_TRANSPOSE", "REVERSE_V2"})
