"""Convolutions and means reach XNNPACK's fast kernels."""

import itertools

import pytest

from conversion.rewrites.parts import PADDINGS, slow, weights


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
