"""The calls that a conversion is checked on."""

import numpy as np
import pytest

import tfpkg
from tfpkg._conversion import trials
from tfpkg.errors import ConversionError


@pytest.fixture
def shapes(frozen):
    """Gives the shape of the input in each seeded call of a graph."""

    def find(build, shape):
        signature = tfpkg.load(frozen(build, shape)).default_signature
        return [trial.inputs["x:0"].shape for trial in trials.seeded(signature, [])]

    return find


def pooled(ops, x, window):
    x = ops.reshape(x, ops.concat_v2([ops.shape(x), [1, 1]], 0))
    return ops.avg_pool(x, ksize=[1, window, 1, 1], strides=[1] * 4, padding="VALID", name="y")


def test_integers_are_narrowed_until_the_original_takes_them(frozen):
    graph = frozen(lambda ops, x: ops.gather([5.0, 6.0], x, name="y"), (None, None), np.int32)
    found = trials.seeded(tfpkg.load(graph).default_signature, [])
    assert [trial.inputs["x:0"].shape for trial in found] == [(1, 32), (3, 48)]
    assert set(found[1].expected["y:0"].flat) == {5.0, 6.0}


def test_lengths_grow_until_a_window_fits(shapes):
    assert shapes(lambda ops, x: pooled(ops, x, 1000), (None, None)) == [(1, 4096), (3, 6144)]


def test_lengths_grow_until_the_result_has_values(shapes):
    def tail(ops, x):
        return ops.strided_slice(x, [0, 100], [0, 0], [1, 1], end_mask=3, name="y")

    assert shapes(tail, (None, None))[-1] == (3, 192)
    assert (1, 128) in shapes(tail, (None, None))


def test_a_sound_with_no_batch_gets_a_length(shapes):
    def build(ops, x):
        return pooled(ops, ops.expand_dims(x, 0), 400)

    assert shapes(build, (None,)) == [(512,), (768,)]


def test_the_one_length_that_a_model_takes_is_found(shapes):
    def build(ops, x):
        return ops.mat_mul(x, np.ones((77, 2), "f"), name="y")

    assert shapes(build, (None, None)) == [(1, 77), (3, 77)]


def test_a_model_of_positive_numbers_is_checked_at_both_sizes(shapes):
    assert shapes(lambda ops, x: ops.log(x, name="y"), (None, None)) == [(1, 32), (3, 48)]


def test_a_signature_that_takes_no_seeded_input_is_not_passed_unchecked(shapes):
    with pytest.raises(ConversionError, match=r"cannot be checked.*NaN.*examples="):
        shapes(lambda ops, x: ops.log(ops.sub(x, 5.0), name="y"), (None, 2))


@pytest.mark.parametrize(
    ("declared", "given", "calls"), [((None, 2), (5, 2), 5), ((None,), (500,), 1)]
)
def test_only_a_batch_is_split_into_rows(frozen, declared, given, calls):
    signature = tfpkg.load(frozen(lambda ops, x: ops.neg(x, name="y"), declared)).default_signature
    assert len(trials.example_calls(signature, np.ones(given), by_row=True)) == calls


@pytest.mark.parametrize(("count", "calibrating"), [(7, 7), (8, 6), (40, 30)])
def test_a_quarter_of_enough_examples_is_held_out(frozen, count, calibrating):
    signature = tfpkg.load(frozen(lambda ops, x: ops.neg(x, name="y"))).default_signature
    found = trials.given(signature, [{"x:0": np.ones((1, 2), "f")}] * count)
    assert (len(found), sum(trial.calibrates for trial in found)) == (count + 1, calibrating)
