import sys

import pytest

import support


def activate(home):
    import os

    from tfpkg._keras.activation import activate

    os.environ["KERAS_HOME"] = home
    activate()


@pytest.fixture(scope="session")
def on_tfpkg(tmp_path_factory):
    """A process like the oracle's, in which Keras is on tfpkg's backend."""
    process = support.Oracle(sys.executable)
    process.call(activate, str(tmp_path_factory.mktemp("keras_home")))
    yield process
    process.close()


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The folder of the files that fixtures/scripts/make_keras.py wrote."""
    import zipfile

    with zipfile.ZipFile(support.FIXTURES / "keras.zip") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("keras"))
    return folder
