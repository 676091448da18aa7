"""Freezes the commands, which are imported by name, for an app that uses the command line."""

from PyInstaller.utils.hooks import collect_submodules

hiddenimports = collect_submodules("tfpkg.cli")
