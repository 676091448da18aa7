"""MediaPipe's custom ops, held against MediaPipe itself."""

import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import support
import tfpkg
from tfpkg import errors


def recorded(name):
    path = support.lite_model(f"mediapipe_{name}")
    with np.load(path.with_suffix(".npz")) as arrays:
        return path, *arrays.values()


@pytest.mark.parametrize("xnnpack", [True, False])
@pytest.mark.parametrize("name", ["convolution", "pooling", "resampler", "attention"])
def test_op_gives_what_mediapipe_gave(name, xnnpack):
    path, x, *expected = recorded(name)
    with tfpkg.load(path, xnnpack=xnnpack) as model:
        model(-x)  # Nothing of an earlier run may stay.
        for (key, got), want in zip(model(x).items(), expected, strict=True):
            assert np.count_nonzero(want) > 5
            assert_allclose(got.ravel(), want, atol=2e-5, err_msg=key)


def test_users_function_replaces_the_built_in_op():
    path, x, _ = recorded("resampler")
    with tfpkg.load(path, custom_ops={"Resampler": lambda image, points: -image}) as model:
        assert_allclose(model(x)["y"], -x)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("attention", [1, 5, 3], "no landmark 5 among 5"),
        ("attention", [1, 6, 2], r"\[1, 6, 2\], where the others call for \[1, 6, 3\]"),
        ("convolution", [2, 4, 5, 9], r"call for \[2, 3, 3, 9\]"),
        ("pooling", [4, 6], "must be float32 with 4 axes"),
        ("resampler", [2, 40, 5, 3], r"call for \[2, 40, 5, 2\]"),
    ],
)
def test_shape_that_an_op_cannot_take_is_refused(open_model, name, shape, message):
    interpreter = open_model(f"mediapipe_{name}", allocate=False)
    interpreter.set_use_xnnpack(False)
    with pytest.raises(errors.InvalidArgumentError, match=message):
        interpreter.run(np.zeros(shape, np.float32))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_landmarks_far_outside_the_image_give_an_empty_crop(value):
    path, x, *_ = recorded("attention")
    with tfpkg.load(path) as model:
        assert not model((x + 9) * np.float32(value))["crop"].any()


@pytest.mark.parametrize("xnnpack", [True, False])
def test_every_model_in_mediapipes_wheel(mediapipe_wheel, xnnpack):
    if xnnpack:  # Debian pairs 2.14 with a newer XNNPACK, which fails on the landscape segmenter.
        support.needs_lite_version(2, 15)
    recording = runpy.run_path(support.FIXTURES / "scripts" / "record_mediapipe.py")
    with zipfile.ZipFile(mediapipe_wheel) as wheel, np.load(recording["SAMPLES"]) as expected:
        names = [name for name in wheel.namelist() if name.endswith(".tflite")]
        assert len(names) == 14
        for name in names:
            with tfpkg.load(wheel.read(name), xnnpack=xnnpack) as model:
                (spec,) = model.default_signature.inputs.values()
                outputs = model(recording["image"](spec.shape))
            for position, got in enumerate(outputs.values()):
                want = expected[f"{Path(name).stem} {position}"]
                tolerance = 1e-3 * abs(want).max()
                assert_allclose(recording["sample"](got), want, atol=tolerance, err_msg=name)
