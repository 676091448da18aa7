"""Models as data."""

import pickle
import shutil

import numpy as np
import pytest

import support
import tfpkg
from tfpkg import errors

EXAMPLES = support.ROOT / "examples"
DIGIT = np.load(EXAMPLES / "digit.npy")


@pytest.mark.parametrize("name", ["digits.tflite", "digits_saved_model"])
def test_pickle_holds_the_absolute_path_and_loads_once(monkeypatch, tmp_path, name):
    monkeypatch.chdir(EXAMPLES)
    original = tfpkg.load(name)
    monkeypatch.chdir(tmp_path)
    data = pickle.dumps(original)
    assert len(data) < 1000
    model = pickle.loads(data)
    assert model is pickle.loads(data) is pickle.loads(pickle.dumps(model)) is not original
    assert model(DIGIT)["probabilities"].argmax() == 7
    model.close()
    assert pickle.loads(data)(DIGIT)["probabilities"].argmax() == 7


@pytest.mark.parametrize("name", ["digits.tflite", "digits_saved_model"])
def test_pickle_of_bytes_needs_no_file(tmp_path, name):
    shutil.copytree(EXAMPLES, tmp_path / "copy")
    with tfpkg.load(tmp_path / "copy" / name, pickle_bytes=True) as model:
        data = pickle.dumps(model)
        assert pickle.dumps(model) == data
    shutil.rmtree(tmp_path / "copy")
    assert pickle.loads(data)(DIGIT)["probabilities"].argmax() == 7


def test_options_travel_and_a_buffer_pickles_as_bytes():
    ops = {"Sinh": np.negative, "DivMod": np.divmod}
    model = tfpkg.load(bytearray(support.lite_model("custom").read_bytes()), custom_ops=ops)
    signature = pickle.loads(pickle.dumps(model.default_signature))
    assert signature(x=[-1, -2, -3], y=[4, 4, 4])["remainder"].tolist() == [2, 0, 2]


def test_two_models_of_one_file_keep_their_own_state():
    first, second = (
        pickle.loads(pickle.dumps(tfpkg.load(support.lite_model("counter")))) for _ in range(2)
    )
    assert [model([1])["total"].item() for model in (first, first, second)] == [1, 2, 1]


@pytest.mark.parametrize("path", sorted(support.FIXTURES.glob("pickles/*")), ids=lambda p: p.stem)
def test_every_released_format_still_loads(path):
    models = pickle.loads(path.read_bytes())
    for dense in (models["lite"], models["signature"]):
        assert dense([[1, 2, 3, 4]])["y"].tolist() == [[41, 51]]
    assert models["saved_model"](DIGIT)["probabilities"].shape == (1, 10)


def test_later_format_says_to_upgrade():
    restore, (version, state) = tfpkg.load(support.lite_model("dense")).__reduce__()
    with pytest.raises(errors.ModelError, match="upgrade tfpkg"):
        restore(version + 1, state)


def test_closed_model_does_not_pickle():
    with tfpkg.load(support.lite_model("dense")) as model:
        pass
    with pytest.raises(errors.ClosedError):
        pickle.dumps(model)


def test_exit_is_clean_with_an_unpickled_model_alive():
    script = """
        import pickle, sys, tfpkg
        cycle = [pickle.loads(pickle.dumps(tfpkg.load(sys.argv[1])))]
        cycle.append(cycle)
        assert cycle[0].predict([[1, 2, 3, 4]])["y"].tolist() == [[41, 51]]
    """
    assert support.run_python(script, support.lite_model("dense"), check=False).returncode == 0
