"""The models of fixtures/scripts/make_lite_flex.py, and the calls that were recorded for each."""

import numpy as np

import support


def path(name):
    return support.FIXTURES / "lite_flex" / f"{name}.tflite"


def calls(name):
    """Each call's inputs, and the outputs that TensorFlow gave."""
    found = {}
    with np.load(path(name).with_suffix(".npz")) as arrays:
        for key, array in arrays.items():
            number, side, port = key.split("/")
            found.setdefault(number, ({}, {}))[side == "out"][port] = array
    return list(found.values())


def assert_replays(model, name):
    for inputs, expected in calls(name):
        outputs = model(inputs)
        assert outputs.keys() == expected.keys()
        for key, want in expected.items():
            got = outputs[key].astype(bytes) if want.dtype.kind == "S" else outputs[key]
            assert (got.dtype, got.shape) == (want.dtype, want.shape), key
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, atol=1e-5, err_msg=key)
            else:
                np.testing.assert_array_equal(got, want, err_msg=key)
