"""The models of fixtures/scripts/make_found.py, their inputs, and TensorFlow's answers."""

import json

import numpy as np

import support
from tfpkg._native import protos

FOLDER = support.FIXTURES / "found"
ROWS = np.array([[1, -2, 0.5], [0, 3, 1], [2, 2, -1]], np.float32)
IMAGES = np.linspace(0, 1, 2 * 4 * 4 * 2, dtype=np.float32).reshape(2, 4, 4, 2)
TOKENS = np.array([[1, 6, 0], [2, 2, 5]], np.int32)
WORDS = ["blue", "mauve", "red"]
_ANSWERS = json.loads((FOLDER / "answers.json").read_text("utf-8"))


def only(outputs):
    """The sole output of a call."""
    (value,) = outputs.values()
    return value


def assert_answer(outputs, key):
    """The sole output is what TensorFlow computed before it saved the model."""
    np.testing.assert_allclose(only(outputs), _ANSWERS[key], rtol=1e-5, atol=1e-6)


def read(kind, path):
    """A file as a message to edit."""
    return protos.message(f"tensorflow.{kind}").FromString(path.read_bytes())
