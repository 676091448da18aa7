"""The rules of the layout that the import linter cannot see."""

import ast

import support

PACKAGE = support.ROOT / "src" / "tfpkg"
SOURCES = sorted(PACKAGE.rglob("*.py"))


def test_a_folder_is_short_enough_to_read():
    for folder in {source.parent for source in SOURCES}:
        files = [path for path in folder.iterdir() if path.suffix in (".py", ".typed")]
        assert len(files) <= (10 if folder == PACKAGE else 20), folder


def test_a_folder_of_tests_is_short_enough_to_read():
    for folder in {source.parent for source in (support.ROOT / "tests").rglob("*.py")}:
        assert len(list(folder.glob("*.py"))) <= 20, folder
    assert len(list(support.FIXTURES.glob("[!_.]*"))) <= 20


def taken_names(source):
    """Each name that a file takes from another module of ours, after that module's folder."""
    tree, modules = ast.parse(source.read_bytes()), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("tfpkg."):
            home = PACKAGE.parent.joinpath(*node.module.split("."))
        elif isinstance(node, ast.ImportFrom) and node.module == "tfpkg":
            home = PACKAGE
        else:
            continue
        for alias in node.names:
            if (home / f"{alias.name}.py").exists() or (home / alias.name).is_dir():
                modules[alias.asname or alias.name] = home
            else:
                yield home if home.is_dir() else home.parent, alias.name
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules:
            yield modules[node.value.id], node.attr


def test_no_private_name_is_taken_from_another_package():
    taken = [
        (source.relative_to(PACKAGE).as_posix(), name)
        for source in SOURCES
        for folder, name in taken_names(source)
        if name.startswith("_") and not name.endswith("__") and folder != source.parent
    ]
    assert taken == []
