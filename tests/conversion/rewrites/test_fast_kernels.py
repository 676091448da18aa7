"""Each rewrite gives libtensorflow's values, and leaves Lite none of the slow ops.

One conversion holds all the cases of a test, each as an output.
"""

import itertools
from functools import partial

import numpy as np
import pytest

import tfpkg
from tfpkg.lite._format.schema import Schema

PADDINGS = ("SAME", "VALID")
slow = partial(pytest.param, marks=pytest.mark.slow)


def weights(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("f")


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
                    np.testing.assert_allclose(
                        got[name], expected, atol=1e-4, err_msg=name, strict=True
                    )
        return {code.name for code in Schema(memoryview(path.read_bytes())).ops()}

    return convert


def test_a_group_for_each_channel_is_depthwise(ops_left):
    def build(ops, x):
        for padding, strides, filters in itertools.product(PADDINGS, [(1, 1), (2, 1)], (4, 8)):
            yield ops.conv2d(
                x, weights(3, 2, 1, filters), strides=[1, *strides, 1], padding=padding
            )

    assert ops_left(build, (None, None, None, 4), (2, 7, 6, 4)) == {"DEPTHWISE_CONV_2D"}


@pytest.mark.parametrize("declared", [(None, 16, 61, 2), slow((None, None, None, 2))])
def test_a_large_depthwise_kernel_is_a_sum_of_tiles(ops_left, declared):
    def build(ops, x):
        steps = [(1, 1), (2, 1), (1, 2)]
        for padding, spans, (stride, rate) in itertools.product(PADDINGS, [(7, 7), (2, 30)], steps):
            attrs = {"strides": [1, stride, stride, 1], "dilations": [1, rate, rate, 1]}
            yield ops.conv2d(x, weights(*spans, 1, 2), padding=padding, **attrs)

    assert "ADD" in ops_left(build, declared, (2, 16, 61, 2))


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


@pytest.mark.parametrize("is_shared", [False, True])
def test_pixels_that_strides_skip_are_not_computed(ops_left, is_shared):
    def build(ops, x):
        def conv(x, span, stride=1, filters=4):
            kernel = weights(span, span, 4, filters) / 4
            return ops.conv2d(x, kernel, strides=[1, stride, stride, 1], padding="SAME")

        y = conv(ops.relu(ops.bias_add(conv(ops.relu(x), 4), weights(4))), 1)
        y = ops.relu(ops.add_v2(ops.mul(y, weights(1, 1, 1, 4)), x))
        yield from (conv(y, 1, 2, 3), conv(y, 3 if is_shared else 1, 2, 5))

    assert ("GATHER" in ops_left(build, (None, 8, 7, 4), (2, 8, 7, 4))) != is_shared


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


@pytest.mark.parametrize("height", [slow(1), 4])
def test_transposed_convolutions_are_ordinary(ops_left, height):
    def build(ops, x):
        batch = ops.unpack(ops.shape(x), num=4)[0]
        cases = itertools.product(PADDINGS, (1, 2, 3, 5), (1, 2, 3), (0, 1))
        for padding, span, stride, spare in (case for case in cases if case[3] < case[2]):
            spans, strides = ((1, n) if height == 1 else (n, n) for n in (span, stride))
            sizes = [
                n * s - spare * (s > 1) if padding == "SAME" else (n - 1) * s + k + spare * (s > 1)
                for n, k, s in zip((height, 5), spans, strides, strict=True)
            ]
            yield ops.conv2d_backprop_input(
                ops.pack([batch, *sizes, 2]),
                weights(*spans, 2, 3),
                x,
                strides=[1, *strides, 1],
                padding=padding,
            )

    assert "TRANSPOSE_CONV" not in ops_left(build, (None, height, 5, 3), (2, height, 5, 3))


def test_a_kernel_may_be_computed(ops_left):
    def build(ops, x):
        kernel = ops.mul(weights(4, 4, 2, 3), ops.mean(x, [0, 1, 2]))
        sizes = ops.pack([ops.unpack(ops.shape(x), num=4)[0], 8, 10, 2])
        yield ops.conv2d_backprop_input(sizes, kernel, x, strides=[1, 2, 2, 1], padding="SAME")

    assert "TRANSPOSE_CONV" not in ops_left(build, (None, 4, 5, 3), (2, 4, 5, 3))


def test_dilations_stay_out_of_the_batch(ops_left):
    def build(ops, x):
        dense = {"strides": [1] * 4, "padding": "VALID"}
        blocks = ops.space_to_batch_nd(x, [2, 3], [[2, 3], [3, 4]])
        for convolve, kernel in (
            (ops.conv2d, weights(3, 3, 4, 2)),
            (ops.conv2d, weights(3, 3, 1, 4)),
            (ops.depthwise_conv2d_native, weights(3, 3, 4, 1)),
        ):
            yield ops.batch_to_space_nd(convolve(blocks, kernel, **dense), [2, 3], [[0, 1], [1, 1]])
        blocks = ops.space_to_batch_nd(ops.reshape(x, [-1, 35, 4]), [4], [[8, 1]])
        y = ops.conv2d(ops.expand_dims(blocks, -3), weights(1, 3, 4, 2), **dense)
        yield ops.batch_to_space_nd(ops.squeeze(y, squeeze_dims=[-3]), [4], [[0, 1]])

    assert "SPACE_TO_BATCH_ND" not in ops_left(build, (None, 7, 5, 4), (2, 7, 5, 4))


def test_a_mean_in_two_steps_is_the_same(ops_left):
    def build(ops, x):
        for axes, keep in itertools.product(([1, 2, 4], [0, -1], [1, 3, 4]), (False, True)):
            yield ops.mean(x, axes, keep_dims=keep)

    assert "MEAN" in ops_left(build, (None, 3, 4, 5, 2), (2, 3, 4, 5, 2))
