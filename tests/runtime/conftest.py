import pytest

import support

CORE = support.FIXTURES / "core"


@pytest.fixture(params=[".tflite", ""], ids=["lite", "saved_model"])
def on_each_engine(request):
    """The path of a model from fixtures/scripts/make_core.py, by its name."""
    if request.param:
        support.needs_lite("TfLiteInterpreterGetSignatureRunner")
    return lambda name: CORE / f"{name}{request.param}"
