"""`predict` batches the rows of a recurrent model, so its loop must keep what the proof reads."""

import numpy as np

import tfpkg


def recurrent_graph(path):
    import keras

    from tfpkg._keras import worker

    words = [keras.Input((None,), dtype="int32"), keras.layers.Embedding(4, 3, mask_zero=True)]
    keras.Sequential([*words, keras.layers.Bidirectional(keras.layers.LSTM(2))]).save(path)
    return worker.graph_of(path.read_bytes())


def test_recurrent_rows_share_a_batch(on_tfpkg, tmp_path):
    model = tfpkg.load(on_tfpkg.call(recurrent_graph, tmp_path / "model.keras"))
    words = np.arange(15).reshape(5, 3) % 4
    np.testing.assert_array_equal(*model.predict(words).values(), *model(words).values())
    (plan,) = model.default_signature._endpoint.plans.values()
    assert plan.batch >= len(words)
