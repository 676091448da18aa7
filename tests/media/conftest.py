import contextlib

import pytest

import support
import tfpkg


@pytest.fixture
def load():
    """Loads a model of fixtures/metadata, or for a shape a graph that takes it."""
    with contextlib.ExitStack() as stack:

        def load_(what, dtype="float32", **options):
            if isinstance(what, str):
                source = support.FIXTURES / "metadata" / f"{what}.tflite"
            else:
                with tfpkg.Graph() as graph:
                    ops = tfpkg.Ops(graph)
                    ops.identity(ops.placeholder(dtype, shape=what, name="x"), name="y")
                    source = graph.to_graph_def()
            return stack.enter_context(tfpkg.load(source, **options))

        yield load_
