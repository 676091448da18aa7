"""The import hook. Every Python process under `tfpkg exec` imports this file, so it stays light."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType, SimpleNamespace

from tfpkg._tensors.missing import MissingAttributeError, MissingModuleError, absent, explain
from tfpkg.errors import MissingExtraError

PACKAGES = ("tensorflow", "tflite_runtime", "ai_edge_litert")


class StandIn(ModuleType):
    """A module of Google's, each of whose names is resolved at its first use."""

    def __getattr__(self, name: str) -> object:
        from tfpkg.compat import _names

        offered, path = _names.contents(self.__name__) or {}, f"{self.__name__}.{name}"
        if name == "__all__":
            return [name for name in offered if not name.startswith("_")]
        if name in offered:
            setattr(self, name, value := _names.resolve(offered[name]))
            return value
        if _names.contents(path) is not None:
            return import_module(path)
        if _in_keras(path):
            try:
                return import_module(path)
            except MissingModuleError as error:
                if _next_attribute(sys._getframe(1)) != "Model":
                    raise MissingAttributeError(str(error)) from None
                return SimpleNamespace(Model=absent("keras.Model", str(error)))
        if name in (_names.contents(older := self.__name__ + ".compat.v1") or ()) or (
            _names.contents(f"{older}.{name}") is not None
        ):
            raise MissingAttributeError(f"{explain(path)}; as in TensorFlow 2, use {older}.{name}")
        raise MissingAttributeError(explain(path))

    def __dir__(self) -> list[str]:
        from tfpkg.compat import _names

        return sorted({*vars(self), *(_names.contents(self.__name__) or ())})


class Finder:
    """Finds and loads every module of Google's packages, whether or not they are installed."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """The spec of a stand-in or of Keras, or None for a module of any other package."""
        if name == "keras" and os.environ.get("KERAS_BACKEND", "") in ("", "tensorflow"):
            # A program that only asks whether Keras is installed gets the true answer.
            only_asks = sys._getframe(2).f_code.co_name == "find_spec"
            return None if only_asks else ModuleSpec(name, cls)  # type: ignore[arg-type]
        if real_name := _in_keras(name):
            import_module(real_name)
            return ModuleSpec(name, cls)  # type: ignore[arg-type]
        if name.partition(".")[0] not in PACKAGES:
            return None
        from tfpkg.compat import _names

        if _names.contents(name) is None:
            # With the error's `name` set, `from a import b` would replace the message.
            raise MissingModuleError(explain(name))
        spec = ModuleSpec(name, cls, origin="tfpkg", is_package=True)  # type: ignore[arg-type]
        if name in ("tensorflow", "ai_edge_litert") and (real := PathFinder.find_spec(name)):
            # The loader looks here for the libraries of an installed package.
            spec.submodule_search_locations = list(real.submodule_search_locations or ())
        return spec

    @staticmethod
    def create_module(spec: ModuleSpec) -> StandIn | None:
        """An empty stand-in, which fills itself. For Keras, any module will do."""
        return StandIn(spec.name) if spec.origin == "tfpkg" else None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """For Keras, put a module of the real package in the place of this one."""
        if real_name := _in_keras(module.__name__):
            if os.environ.get("TF_USE_LEGACY_KERAS") in ("true", "True", "1"):
                raise MissingModuleError(explain("Keras 2, which TF_USE_LEGACY_KERAS asks for,"))
            sys.modules[module.__name__] = sys.modules[real_name]
        elif module.__name__ == "keras":
            from tfpkg._keras.activation import activate

            del sys.modules["keras"]
            try:
                activate()
            except MissingExtraError as error:
                raise MissingModuleError(f"tf.keras and keras are not available: {error}") from None
            finally:
                os.environ["KERAS_BACKEND"] = "tensorflow"  # A child process must come here too.
            import_module("tfpkg.compat._keras").adapt()


def _in_keras(name: str) -> str:
    """`keras.layers` for `tensorflow.keras.layers` and the like, and else nothing."""
    parent, found, rest = f"{name}.".partition(".keras.")
    is_api = parent in ("tensorflow", "tensorflow.compat.v1", "tensorflow.compat.v2")
    return f"keras.{rest}"[:-1] if found and is_api else ""


def _next_attribute(frame: FrameType) -> object:
    """What the caller is about to look up on the attribute that it is getting now.

    Without the extra, a program that tests for Keras must be told that there is none. But some with
    no other use for it name `tf.keras.Model` in types, so that one expression works.
    """
    import dis

    for instruction in dis.get_instructions(frame.f_code):
        if instruction.offset > frame.f_lasti and instruction.opname != "EXTENDED_ARG":
            return instruction.argval if instruction.opname == "LOAD_ATTR" else None
    return None
