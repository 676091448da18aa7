"""Rows get what each gets at the declared size, or a refusal. Only inputs with rows are cut."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import support
import tfpkg
from tfpkg import errors
from tfpkg._conversion.comparison import seeded_inputs

DEALT = [0, 2, 4, 1, 3, 5]
REFUSAL = r"input 'x' takes float32\[.*fixed at \d.*predict\(\)"


def rows(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.fixture
def signatures(on_each_engine):
    with tfpkg.load(on_each_engine("fixed")) as model:
        yield model.signatures


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_rows_are_never_mixed(signatures, count):
    deal, x = signatures["serving_default"], rows(count, 6)
    for _ in range(2):  # The second call finds whatever shape the first has left.
        for outputs in deal(x), deal.predict(x, batch_size=2), *deal.map([x, x], workers=2):
            assert_array_equal(outputs["y"], x[:, DEALT], strict=True)
    whole_inputs = np.stack([x] * 40)
    assert_array_equal(deal.predict(whole_inputs)["y"], whole_inputs[..., DEALT])


def test_outputs_keep_their_batch_axis(signatures):
    x = rows(3, 2, 2)
    assert_array_equal(signatures["heads"](x)["y"], np.concatenate([x**2, -x], 1), strict=True)


def test_input_with_no_rows_goes_whole_with_each_row(signatures):
    x, w = rows(6, 6), rows(6)
    for run in signatures["scaled"], signatures["scaled"].predict:
        assert_array_equal(run(x=x, w=w)["y"], x[:, DEALT] * w)


@pytest.mark.parametrize("count", [1, 3, 4])
def test_independent_rows_fit_a_larger_batch(signatures, count):
    assert_array_equal(signatures["mirrored"](rows(count, 3))["y"], rows(count, 3)[:, ::-1])


@pytest.mark.parametrize(("name", "shape"), [("total", (2, 6)), ("centred", (4, 3))])
def test_call_with_no_sure_answer_is_refused_every_time(signatures, name, shape):
    for _ in range(2):
        with pytest.raises(errors.InvalidArgumentError, match=REFUSAL):
            signatures[name](rows(*shape))


def test_predict_gives_what_the_refusal_promises(signatures):
    assert signatures["total"].predict(rows(2, 6))["y"].tolist() == [15, 51]


def test_waveform_may_be_longer(signatures):
    assert signatures["frames"](np.ones(12))["y"].tolist() == [4, 4, 4]


def test_vector_declared_as_one_value_is_not_taken_for_a_batch_of_one():
    model = tfpkg.load(support.FIXTURES / "core" / "old_waveform.tflite")
    with pytest.raises(errors.InvalidArgumentError, match=REFUSAL):
        model(np.ones(12))


def graph(function, **shapes):
    """A model of `function(ops, *inputs)`, whose result is `y:0`."""
    ops = tfpkg.Ops(tfpkg.Graph())
    inputs = [ops.placeholder(np.float32, shape=shape, name=name) for name, shape in shapes.items()]
    ops.identity(function(ops, *inputs), name="y")
    return tfpkg.load(ops.graph.to_graph_def(), outputs=["y:0"])


def nearest(ops, query, table):
    return ops.arg_max(ops.mat_mul(query, table, transpose_b=True), 1)


def centred(ops, x):
    return ops.sub(x, ops.mean(x, 0, keep_dims=True))


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("entries", [3, None])
@pytest.mark.parametrize("batch", [1, 2, None])
def test_table_stays_whole_whatever_its_length(batch, entries, count):
    model, table = graph(nearest, query=[batch, 3], table=[entries, 3]), np.eye(3)
    expected = [2, 0, 1][:count]
    inputs = {"query": table[expected], "table": table}
    results = model(inputs), model.predict(inputs), model.predict(inputs, batch_size=1)
    for outputs in *results, *model.map([inputs]):
        assert outputs["y:0"].tolist() == expected


def unknown(ops, x):
    """`x`, behind an op that the proof has no rule for."""
    return ops.prevent_gradient(x)


@pytest.mark.parametrize("batch_size", [None, 1, 2])
@pytest.mark.parametrize("hidden", ["table", "query", "both"])
def test_table_behind_an_unknown_op_stays_whole(hidden, batch_size):
    def search(ops, query, table):
        query = query if hidden == "table" else unknown(ops, query)
        return nearest(ops, query, table if hidden == "query" else unknown(ops, table))

    model, table = graph(search, query=[None, 3], table=[None, 3]), np.eye(3)
    outputs = model.predict(query=table[[2, 0, 1]], table=table, batch_size=batch_size)
    assert outputs["y:0"].tolist() == [2, 0, 1]


def test_table_that_an_unknown_op_reads_is_never_cut():
    def look_up(ops, ids, table):
        return ops.gather_nd(table, ops.cast(ids, np.int32))

    inputs = {"ids": [[1], [0], [0], [1]], "table": rows(4, 3)}
    model = graph(look_up, ids=[None, 1], table=[None, 3])
    assert_array_equal(model.predict(inputs, batch_size=2)["y:0"], rows(4, 3)[[1, 0, 0, 1]])
    with pytest.raises(errors.InvalidArgumentError, match="row by row together"):
        graph(look_up, ids=[2, 1], table=[None, 3]).predict(inputs)


def test_table_of_a_stateful_model_stays_whole():
    def noisy(ops, query, table):
        noise = ops.random_uniform([], np.float32, seed=1, seed2=1)
        return nearest(ops, ops.add_v2(query, noise), table)

    model, table = graph(noisy, query=[None, 3], table=[None, 3]), np.eye(3)
    assert model.stateful
    assert model.predict(query=table[[2, 0, 1]], table=table)["y:0"].tolist() == [2, 0, 1]


def test_rows_that_are_joined_past_unknown_ops_are_cut_together():
    def towers(ops, a, b):
        return ops.concat_v2([unknown(ops, a), unknown(ops, b)], 1)

    model, x = graph(towers, a=[None, 3], b=[None, 3]), rows(5, 3)
    assert_array_equal(model.predict(a=x, b=-x, batch_size=2)["y:0"], np.hstack([x, -x]))
    assert batches(model) == [2]


def test_predict_chooses_no_batch_size_that_the_answer_depends_on():
    def by_size(axis):
        def function(ops, x):
            size = ops.strided_slice(ops.shape(x), [axis], [axis + 1], [1], shrink_axis_mask=1)
            return ops.real_div(x, ops.cast(size, np.float32))

        return graph(function, x=[None, None])

    assert_array_equal(by_size(1).predict(rows(3, 2))["y:0"], rows(3, 2) / 2)
    with pytest.raises(errors.InvalidArgumentError, match="op 'RealDiv' mixes the rows"):
        by_size(0).predict(rows(3, 2))


def test_predict_sees_rows_mixed_by_their_size_or_along_computed_axes():
    def swapped(ops, x):  # As `tf.nn.softmax(x, axis=0)` is written.
        order = ops.concat_v2([ops.pack([ops.sub(2, 1)]), ops.range(0, 1, 1)], 0)
        return ops.transpose(ops.softmax(ops.transpose(x, order)), order)

    for function in swapped, lambda ops, x: ops.mul(x, ops.cast(ops.size(x), np.float32)):
        with pytest.raises(errors.InvalidArgumentError, match="mixes the rows"):
            graph(function, x=[None, 2]).predict(rows(3, 2))


def test_inputs_that_meet_row_by_row_are_cut_together():
    x = rows(5, 3)
    for first, second in (1, 1), (2, 2), (2, None), (None, None):
        model = graph(lambda ops, a, b: ops.mul(a, b), a=[first, 3], b=[second, 3])
        for outputs in model(a=x, b=x), model.predict(a=x, b=x, batch_size=2):
            assert_array_equal(outputs["y:0"], x * x)


def test_input_that_may_be_rows_or_a_table_is_refused():
    model = graph(lambda ops, a, b: ops.sub(a, b), query=[1, 3], table=[None, 3])
    for run in model, model.predict:
        with pytest.raises(errors.InvalidArgumentError, match="'table:0' may have a row for each"):
            run(query=rows(3, 3), table=rows(3, 3))


def test_rows_that_cross_are_not_cut_behind_an_unknown_op():
    model = graph(lambda ops, *both: ops.invert(nearest(ops, *both)), a=[None, 3], b=[None, 3])
    with pytest.raises(errors.InvalidArgumentError, match="row by row together"):
        model.predict(a=rows(3, 3), b=rows(3, 3))


@pytest.mark.parametrize("declared", [(2, 3), (2, 1), (2,)])
@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("function", [centred, lambda ops, x: ops.add_v2(x, rows(*x.shape))])
def test_rows_that_meet_each_other_or_a_constant_each_are_refused(function, count, declared):
    with pytest.raises(errors.InvalidArgumentError, match=r"fixed at 2.*predict"):
        graph(function, x=declared)(np.zeros((count, *declared[1:])))


def test_batch_of_one_that_gives_two_rows_is_refused():
    model = graph(lambda ops, x: ops.tile(x, [2, 1]), x=[1, 3])
    with pytest.raises(errors.InvalidArgumentError, match=r"fixed at 1.*predict"):
        model(rows(2, 3))


def test_predict_refuses_to_mix_rows_unasked():
    with pytest.raises(errors.InvalidArgumentError, match=r"padding 3 rows.*op 'Mean'"):
        graph(centred, x=[2, 1]).predict(rows(3, 1))
    model = graph(centred, x=[None, 1])
    with pytest.raises(errors.InvalidArgumentError, match="op 'Mean' mixes the rows"):
        model.predict(rows(4, 1))
    assert model.predict(rows(4, 1), batch_size=2)["y:0"].ravel().tolist() == [-0.5, 0.5] * 2


def batches(model):
    return [plan.batch for plan in model.default_signature._endpoint.plans.values()]


def test_rows_share_a_batch_past_an_unknown_op_only_on_request():
    def by_number(ops, x):
        return ops.gather_nd(x, ops.cast(ops.zeros_like(x), np.int32))  # Each gets the first row.

    x = rows(3, 1) + 1
    assert_array_equal(graph(by_number, x=[None, 1]).predict(x)["y:0"], x)
    model = graph(unknown, x=[None, 1])
    assert_array_equal(model.predict(x, batch_size=2)["y:0"], x)
    assert batches(model) == [2]
    fixed = graph(unknown, x=[2, 1])
    with pytest.raises(errors.InvalidArgumentError, match=r"padding 3 rows might .*batch_size="):
        fixed.predict(x)
    assert_array_equal(fixed.predict(x, batch_size=2)["y:0"], x)


@pytest.mark.parametrize(
    ("source", "engine"),
    [
        *((f"lite_flex/{name}.tflite", None) for name in ("lstm_gru", "bidirectional", "masked")),
        ("conversion/recurrent", None),
        pytest.param("conversion/recurrent", "lite", marks=pytest.mark.slow),
    ],
)
def test_recurrent_models_keep_their_batches(source, engine):
    model = tfpkg.load(support.FIXTURES / source, engine=engine)
    inputs = seeded_inputs(model.default_signature.inputs, batch=5, length=4, integers_below=3)
    for name, value in model.predict(inputs).items():
        np.testing.assert_allclose(value, model(inputs)[name], atol=1e-6)
    assert batches(model)[0] >= 5


@pytest.mark.parametrize("batch", [1, 2, 3, None])
def test_flat_column_is_a_column_of_rows(batch):
    model = graph(
        lambda ops, a, b: ops.add_v2(ops.reshape(a, [-1, 1]), b), a=[batch, 1], b=[batch, 1]
    )
    columns = {"a:0": np.float32([1, 2, 3]), "b:0": np.float32([10, 20, 30])}
    for outputs in model(columns), model.predict(columns), *model.map([columns]):
        assert outputs["y:0"].tolist() == [[11], [22], [33]]


def test_lite_takes_a_flat_column_too():
    model = tfpkg.load(support.lite_model("running_sum"), state="reset")
    for run in model, model.predict:
        assert [y.tolist() for y in run([1, 2, 3]).values()] == [[[1], [2], [3]]]


def test_call_at_the_declared_shapes_reads_no_graph():
    model = graph(centred, x=[2, 1])
    model([[1], [2]])
    assert not model.default_signature._endpoint._proofs


def test_public_models_give_each_row_its_own_answer(shared_models):
    for name in "tiny_kws_ref_model", "micro_micro_speech_quantized", "tiny_pretrainedResnet":
        model = tfpkg.load(shared_models / "tflite" / f"{name}.tflite")
        (spec,) = model.default_signature.inputs.values()
        x = np.random.default_rng(0).integers(0, 100, (3, *spec.shape[1:])).astype(spec.dtype)
        alone = [next(iter(model(row[None]).values())) for row in x]
        np.testing.assert_allclose(next(iter(model(x).values())), np.concatenate(alone), atol=1e-5)


def test_a_column_is_not_broadcast_against_a_vector():
    ops = tfpkg.Ops(tfpkg.Graph())
    ops.add_v2(*(ops.placeholder(np.float32, shape=[None], name=name) for name in "ab"), name="y")
    model = tfpkg.load(ops.graph.to_graph_def())
    with pytest.raises(errors.InvalidArgumentError, match=r"'a:0' takes .* got float32\[3, 1\]"):
        model(a=rows(3, 1), b=rows(3))
    assert model(a=rows(3, 1), b=rows(3, 1))["y:0"].tolist() == [[0], [2], [4]]
    assert model(a=rows(3), b=1)["y:0"].tolist() == [1, 2, 3]
