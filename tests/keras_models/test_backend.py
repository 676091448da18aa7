"""The backend's functions, against Keras on TensorFlow. The layers are in test_reading.py."""

import numpy as np
import pytest

EXPRESSIONS = """
ops.sum(i, 1), ops.prod(i), ops.mean(i), ops.var(x, 0), ops.std(x, keepdims=True), ops.max(x > 0, 1)
ops.min(x, initial=-9), ops.any(i, 0), ops.all(i), ops.count_nonzero(i, 1), ops.cumprod(x, 1)
ops.argmax(x), ops.argmin(x, -1, True), ops.sort(x, 0), ops.argsort(x), *ops.top_k(x, 2)
ops.add(i, 0.5), ops.divide(i, 2), ops.power(x, 2), ops.mod(i, 2), ops.floor_divide(x, 0.3)
ops.sqrt(i), ops.log10(i + 1), ops.log2(i + 1), ops.arctan2(x, i[:, :1]), ops.round(x, 1), ops.clip(i, 1, 2)
ops.norm(x), ops.norm(x, 1, 1), ops.norm(x, np.inf, 0), ops.norm(x, 0, 1), ops.logsumexp(x, 1), ops.normalize(x)
ops.matmul(x, x[0]), ops.matmul(x[:, 0], x), ops.dot(x, ops.transpose(x)), ops.tensordot(x, x, 2)
ops.einsum("ab,cb,cd", x, x, x), ops.einsum("...b,...b->...", x, x), ops.tensordot(i, x, (0, 0))
ops.eye(2, 3, 1), ops.tri(3), ops.tril(x), ops.triu(x, 1), ops.diag(x[0], 1), ops.diagonal(x, 1)
ops.arange(1, 2, 0.25), ops.linspace(0, 1, 4), ops.full_like(i, 7), *ops.meshgrid(x[0], x[:, 0])
ops.moveaxis(cube, 0, -1), ops.swapaxes(cube, 0, 1), ops.expand_dims(x, (0, -1)), ops.flip(x), ops.roll(x, 5)
ops.tile(x, (2, 1, 2)), ops.repeat(x, 2, 0), ops.repeat(x, [1, 0, 2, 1], 1), *ops.split(x, [1, 3], 1)
ops.take(x, i - 2, 1), ops.take_along_axis(x, i - 1, 1), ops.pad(x, [(1, 2)], constant_values=3), ops.one_hot(i, 3, 0)
ops.scatter_update(x, [[0, 1]], [9.0]), ops.slice(x, [1, 0], [2, 2]), ops.stack([x[:, :2], i], 1)
ops.celu(x, 0.5), ops.elu(x, 0.5), ops.gelu(x), ops.glu(x), ops.hard_silu(x), ops.hard_tanh(x), ops.hard_shrink(x)
ops.soft_shrink(x), ops.tanh_shrink(x), ops.sparse_plus(x), ops.sparse_sigmoid(x), ops.sparsemax(x), ops.log_sigmoid(x)
ops.softmax(x, None), ops.log_softmax(x, 0), ops.threshold(x, 0.1, 5.0), ops.squareplus(x), *ops.moments(x, [0])
ops.scan(lambda c, r: (c + r, c * r), x[0], x, reverse=True)[1], ops.map(ops.sum, x), ops.fori_loop(0, 3, lambda _, y: y * x, x)
ops.depthwise_conv(cube, cube[:2, :2, :3], 2, "same"), ops.max_pool(cube, 2, 1, "same", "channels_first")
ops.depthwise_conv(cube, cube[:2, :2, :3], 2, "same", None, 2), ops.average_pool(cube[0], 2), ops.depth_to_space(ops.tile(cube, 4), 2)
ops.image.resize(cube, (4, 9), pad_to_aspect_ratio=True, fill_value=2), ops.image.rgb_to_grayscale(cube), ops.adaptive_average_pool(cube, (2, 3))
*ops.stft(ops.reshape(cube, (2, -1)), 6, 4, 8), *ops.rfft(x, 6), ops.extract_sequences(x, 2, 2)
ops.mean(ops.cast(ops.abs(cube) * 1e4, "float16")), ops.moments(ops.cast(x * 1e4, "float16"), [0])[1]
keras.random.normal((2, 3), seed=1), keras.random.uniform((3,), 2, 5, seed=2), keras.random.randint((3,), 0, 9, seed=3)
"""  # noqa: E501
LINES = EXPRESSIONS.strip().splitlines()


def evaluate(lines, traced):
    import keras
    import numpy as np
    from keras import ops

    random = np.random.default_rng(0)
    values = {
        "x": random.normal(size=(3, 4)).astype("f"),
        "i": np.array([[0, 1], [3, 1], [2, 0]], "i"),
        "cube": random.normal(size=(2, 5, 6, 3)).astype("f"),
    }

    class Line(keras.Layer):
        def call(self, given):
            return list(eval(f"[{line}]", {"keras": keras, "ops": ops, "np": np, **given}))

    results = {}
    for line in lines:
        if traced:
            import tfpkg

            inputs = {
                k: keras.Input(batch_shape=v.shape, dtype=v.dtype, name=k)
                for k, v in values.items()
            }
            results[line] = list(tfpkg.load(keras.Model(inputs, Line()(inputs)))(values).values())
        else:
            results[line] = list(map(np.array, Line()(values)))
    return results


@pytest.fixture(scope="module")
def results(on_tfpkg, oracle):
    return [
        side.call(evaluate, LINES, way)
        for side, way in [(oracle, False), (on_tfpkg, False), (on_tfpkg, True)]
    ]


@pytest.mark.slow
@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:40])
def test_a_function_gives_what_it_gives_on_tensorflow_at_once_and_in_a_graph(results, line):
    for index, (theirs, *ours) in enumerate(zip(*(side[line] for side in results), strict=True)):
        for each in ours:
            np.testing.assert_allclose(each, theirs, 1e-5, 1e-5, err_msg=f"item {index}")
            assert (each.dtype, each.shape) == (theirs.dtype, theirs.shape), index


def test_a_missing_function_and_training_raise_by_name(on_tfpkg):
    def program():
        import keras

        messages = []
        for call in lambda: keras.ops.det([[1.0]]), keras.Sequential().fit:
            try:
                call()
            except NotImplementedError as error:
                messages.append(str(error))
        return messages

    missing, training = on_tfpkg.call(program)
    assert "keras.ops.det" in missing and "only runs models" in training
