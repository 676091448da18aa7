"""examples/vendoring: another project ships another library with copies of our two folders."""

import ast
import shutil
import sys
import zipfile

import pytest

import support


@pytest.mark.usefixtures("compile_library")
def test_the_example_builds_and_runs_without_tfpkg(machine):
    if not shutil.which("cmake"):
        support.skip("tool", "there is no cmake")
    project = machine.root / "project"
    shutil.copytree(support.ROOT / "examples" / "vendoring", project)
    shutil.copytree(support.ROOT / "native_build", project / "native_build")
    shutil.copytree(support.ROOT / "loader" / "tfpkg_loader", project / "src/greeter/_loader")
    shutil.copy(support.ROOT / "LICENSE", project)
    machine.python("-m", "pip", "wheel", "--no-build-isolation", "--no-index", project)
    shutil.rmtree(project)
    (wheel,) = machine.root.glob("greeter-*.whl")
    with zipfile.ZipFile(wheel) as packed:
        packed.extractall(machine.site)

    # With -S there is no site-packages, so there is no tfpkg.
    for place in (machine.site, wheel):
        result = machine.python("-S", "-m", "greeter", "Ada", PYTHONPATH=place, GREETER_DEBUG=1)
        assert result.stdout == "Hello, Ada! (libgreet 1.0, bundled)\n"
        assert result.stderr.count("greeter: mapping") == 2
        assert ("greeter: copied" in result.stderr) == (place == wheel)


def test_the_loader_needs_only_the_standard_library():
    for path in (support.ROOT / "loader" / "tfpkg_loader").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules = [alias.name for alias in node.names]
            else:
                absolute = isinstance(node, ast.ImportFrom) and not node.level
                modules = [node.module] if absolute else []
            assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names, path
