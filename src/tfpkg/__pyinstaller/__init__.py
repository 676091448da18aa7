"""Tells PyInstaller, through its `pyinstaller40` entry point, where tfpkg's hook is."""

from pathlib import Path


def get_hook_dirs() -> list[str]:
    """Return the folders that hold hooks."""
    return [str(Path(__file__).parent)]
