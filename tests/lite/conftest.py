import pytest

import support
from tfpkg.lite import Interpreter


@pytest.fixture
def open_model():
    """Opens a fixture by name, allocated unless told otherwise."""
    opened = []

    def open_(name, allocate=True, **options):
        opened.append(Interpreter(support.lite_model(name), **options))
        if allocate:
            opened[-1].allocate_tensors()
        return opened[-1]

    yield open_
    for interpreter in opened:
        interpreter.close()
