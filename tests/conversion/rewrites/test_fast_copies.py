"""Ops that only move values become gathers."""

import pytest

from conversion.rewrites.parts import PADDINGS, slow, weights


@pytest.mark.parametrize("declared", [(None, 6, 5, 4), slow((None, None, None, 4))])
def test_rolls_and_mirrors_are_gathers(ops_left, declared):
    def build(ops, x):
        yield ops.roll(x, [2, -7, 1], [1, -2, 1])
        for mode in "REFLECT", "SYMMETRIC":
            yield ops.mirror_pad(x, [[0, 0], [2, 1], [0, 3], [0, 0]], mode=mode)

    left = ops_left(build, declared, (2, 6, 5, 4))
    assert "GATHER" in left
    assert "FlexRoll" not in left


def test_steps_and_patches_are_gathers(ops_left):
    def build(ops, x):
        yield ops.strided_slice(x, [0, 1, -2], [0, 0, 0], [1, 2, -2], begin_mask=1, end_mask=3)
        yield ops.strided_slice(
            x, [0, -2], [0, 0], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2
        )
        for padding in PADDINGS:
            yield ops.extract_image_patches(x, [1, 3, 2, 1], [1, 2, 1, 1], [1, 1, 2, 1], padding)

    assert ops_left(build, (None, 6, 5, 4), (2, 6, 5, 4)) <= {
        "GATHER",
        "PAD",
        "RESHAPE",
        "TRANSPOSE",
    }


def test_a_convolution_after_a_repeat_is_built_in(ops_left):
    def build(ops, x):
        for axis in 1, 2:
            cuts = (0, axis), (axis + 1, 4)
            first, last = (ops.strided_slice(ops.shape(x), [a], [b], [1]) for a, b in cuts)
            tiled = ops.tile(ops.expand_dims(x, axis + 1), [1 + (n == axis + 1) for n in range(5)])
            x = ops.reshape(
                tiled, ops.concat_v2([first, ops.constant([2 * x.shape[axis]]), last], 0)
            )
        yield ops.conv2d(x, weights(3, 3, 4, 2), strides=[1] * 4, padding="SAME")

    assert "CONV_2D" in ops_left(build, (None, 3, 2, 4), (2, 3, 2, 4))
