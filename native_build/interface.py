"""Headers and protobuf descriptors, taken from a pinned wheel."""

from __future__ import annotations

import ast
import importlib
import zipfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from native_build.download import choose_tag, pinned_wheel
from native_build.pins import Interface, Pin
from native_build.platforms import Platform
from native_build.project import Project
from native_build.tools import BuildError, log, replacing


def stage_interface(project: Project, target: Platform, python: str) -> None:
    """Write the headers to `build/include`, and the descriptors to where the pins say."""
    interface = project.pins.interface
    if not interface:
        return
    pin, tag = _source(project, interface, target, python)
    recipe = repr((interface, pin.package_version))
    stamp = project.include_dir / ".recipe"
    descriptors = project.root / interface.descriptors if interface.descriptors else None
    if stamp.is_file() and stamp.read_text() == recipe and (descriptors or stamp).is_file():
        return
    log(f"Staging the headers of {pin.requirement}")
    with (
        zipfile.ZipFile(pinned_wheel(pin, tag)) as archive,
        replacing(project.include_dir, project.build_dir) as folder,
    ):
        _copy_headers(archive, interface, folder)
        if descriptors:
            (folder / descriptors.name).write_bytes(descriptor_set(archive, interface.protos))
            (folder / descriptors.name).replace(descriptors)
        (folder / stamp.name).write_text(recipe)


def descriptor_set(archive: zipfile.ZipFile, protos: Sequence[str]) -> bytes:
    """A FileDescriptorSet of `protos` and all that they import, dependencies first."""
    from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

    files: dict[str, FileDescriptorProto] = {}

    def add(proto: str) -> None:
        if proto not in files:
            file = FileDescriptorProto.FromString(_serialized(archive, proto))
            for dependency in file.dependency:
                add(dependency)
            files[proto] = file

    for proto in protos:
        add(proto)
    return FileDescriptorSet(file=files.values()).SerializeToString(deterministic=True)


def _source(project: Project, wanted: Interface, target: Platform, python: str) -> tuple[Pin, str]:
    """The named platform's wheel, or the target's if it is the same release: one download less."""
    pins = project.library(wanted.library).pins
    reference = pins[wanted.platform]
    pin = pins.get(str(target), reference)
    if pin.package_version == reference.package_version:
        try:
            return pin, choose_tag(pin, python)
        except BuildError:
            pass  # Headers serve any Python.
    return reference, next(iter(reference.wheels))


def _copy_headers(archive: zipfile.ZipFile, interface: Interface, folder: Path) -> None:
    root = interface.include_root + "/"
    names = [name.removeprefix(root) for name in archive.namelist() if name.startswith(root)]
    for pattern in interface.headers:
        matches = [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            raise BuildError(f"the wheel with the headers has no {root}{pattern}")
        for name in matches:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(archive.read(root + name))


def _serialized(archive: zipfile.ZipFile, proto: str) -> bytes:
    """The descriptor inside a generated module, which is parsed and not run."""
    module = proto.removesuffix(".proto") + "_pb2"
    if proto.startswith("google/protobuf/"):
        return bytes(importlib.import_module(module.replace("/", ".")).DESCRIPTOR.serialized_pb)
    members = [name for name in archive.namelist() if f"/{name}".endswith(f"/{module}.py")]
    for member in sorted(members, key=len):
        for node in ast.walk(ast.parse(archive.read(member))):
            match node:
                case ast.Call(
                    func=ast.Attribute(attr="AddSerializedFile"),
                    args=[ast.Constant(value=bytes(data))],
                ):
                    return data
    raise BuildError(f"the wheel with the headers has no descriptor of {proto}")
