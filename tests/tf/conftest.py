import pytest

import tfpkg


@pytest.fixture
def graph():
    with tfpkg.Graph() as graph:
        yield graph


@pytest.fixture
def ops(graph):
    return tfpkg.Ops(graph)


@pytest.fixture
def session(graph):
    return tfpkg.Session(graph)
