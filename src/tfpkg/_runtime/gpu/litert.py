"""LiteRT's compiled models, on the one GPU of the process."""

from __future__ import annotations

import ctypes
import math
import os
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

import cffi
import numpy as np

import tfpkg_loader
from tfpkg._native.arrays import Array, address
from tfpkg._native.lifecycle import Handle
from tfpkg._native.specs import PREFIX
from tfpkg._runtime.gpu.log import Log
from tfpkg.errors import (
    FailedPreconditionError,
    InternalError,
    LibraryLoadError,
    ResourceExhaustedError,
)

VERSION = "2.4.1"  # Functions change under the same name, so check each one when this moves.

_DECLARATIONS = """
typedef void *Ptr;
typedef struct { int tag; struct { int type; union { int64_t number; char *text; }; } any; } Option;
typedef struct { int element; uint32_t rank; int32_t sizes[8]; uint32_t strides[8]; } TensorType;
int LiteRtCreateEnvironment(int, Option *, Ptr *);
int LiteRtCreateModelFromBuffer(Ptr environment, uintptr_t start, size_t, Ptr *);
int LiteRtCreateOptions(Ptr *);
int LiteRtSetOptionsHardwareAccelerators(Ptr options, int);
int LiteRtCreateOpaqueOptions(const char *name, void *toml, void (*)(void *), Ptr *);
int LiteRtAddOpaqueOptions(Ptr options, Ptr opaque);
int LiteRtCreateCompiledModel(Ptr environment, Ptr model, Ptr options, Ptr *);
int LiteRtCompiledModelGetDelegationMetrics(Ptr compiled, Ptr *);
int LiteRtGetNumDelegationMetricsAccelerators(Ptr metrics, size_t *);
int LiteRtGetDelegationMetricsAccelerator(Ptr metrics, size_t, Ptr *);
int LiteRtGetAcceleratorDelegationMetricsHardwareType(Ptr share, int *);
int LiteRtGetAcceleratorDelegationMetricsDelegatedNodeCount(Ptr share, int *);
int LiteRtGetCompiledModelInputBufferRequirements(Ptr compiled, size_t signature, size_t, Ptr *);
int LiteRtGetCompiledModelOutputBufferRequirements(Ptr compiled, size_t signature, size_t, Ptr *);
int LiteRtCreateManagedTensorBufferFromRequirements(Ptr environment, TensorType *, Ptr, Ptr *);
int LiteRtLockTensorBuffer(Ptr buffer, void **, int mode);
int LiteRtUnlockTensorBuffer(Ptr buffer);
int LiteRtRunCompiledModel(Ptr compiled, size_t signature, size_t, Ptr *, size_t, Ptr *);
void LiteRtDestroyTensorBuffer(Ptr);
void LiteRtDestroyCompiledModel(Ptr);
void LiteRtDestroyOptions(Ptr);
void LiteRtDestroyModel(Ptr);
"""
_LIBRARY_FOLDER, _LOG_LEVEL, _ERRORS_ONLY, _NUMBER, _TEXT = 22, 25, 3, 2, 8
_CPU, _GPU, _READ, _WRITE = 1, 2, 0, 1
_ELEMENTS = {"float32": 1, "bool": 6}
_PRECISIONS = {"float32": 2, "float16": 1}
_ERROR_LINES = r"(?m)(?:^E\d{4} .*?\] |(?=(?:Validation|Internal|Unknown|WebGPU) error: ))(.*)"

_FILES = {"linux": "libLiteRt.so", "darwin": "libLiteRt.dylib", "windows": "libLiteRt.dll"}
_ADVICE = f"a GPU needs ai-edge-litert {VERSION}; run `pip install 'tfpkg[gpu]'`."
_SPEC = tfpkg_loader.Spec(
    name="litert",
    prefix=f"{PREFIX}_GPU",  # TFPKG_SEARCH=bundled is about the libraries that we bundle.
    stems=("LiteRt",),
    probe="LiteRtCreateCompiledModel",
    required=re.findall(r"LiteRt\w+", _DECLARATIONS),
    oldest=VERSION,
    packages=(tfpkg_loader.Package("ai_edge_litert", ("ai_edge_litert",), _FILES),),
    search=("system",),
)
_DRIVER = (
    "Vulkan's loader (the package libvulkan1 or vulkan-loader) and your GPU's Vulkan driver, "
    "which is part of NVIDIA's driver, and of mesa-vulkan-drivers for AMD and Intel"
    if sys.platform == "linux"
    else "the latest driver for your GPU"
)
_FORKED = (
    "the GPU was started before this process was forked, so it cannot be used here; start workers "
    "with the 'spawn' method, or load the first GPU model after the fork"
)

_ffi: Any = cffi.FFI()
_ffi.cdef(_DECLARATIONS)
_keep = _ffi.callback("void(void *)", lambda _: None)  # LiteRT insists on a destructor for options.
_lock = RLock()  # WebGPU's device is for one thread at a time.
_owner: list[int] = []  # The process that started the GPU, once one has.


class Adapter(NamedTuple):
    """A GPU, or a driver that stands in for one. Only Linux tells which."""

    name: str = "the system's default"
    software: bool | None = None


class Device:
    """LiteRT, and its environment, which keeps the GPU open from the first compilation on."""

    def __init__(self) -> None:
        try:
            library = tfpkg_loader.load(_SPEC)
        except tfpkg_loader.LoadError as error:
            found = "".join(f" {tried}." for tried in error.attempts if tried.found)
            raise LibraryLoadError(f"{_ADVICE}{found}") from None
        if library.version != VERSION:
            raise LibraryLoadError(f"{_ADVICE} {library.path} is of version {library.version}.")
        if sys.platform == "linux":
            os.register_at_fork(after_in_child=_skip_exit_handlers)
        self.lib = _ffi.dlopen(library.path)
        self.log, self.adapter = Log(), Adapter()
        self.log.capture(library.path)
        folder = Path(library.path).parent
        self._folder = _ffi.new("char[]", os.fsencode(folder))
        options = [
            (_LIBRARY_FOLDER, {"type": _TEXT, "text": self._folder}),
            (_LOG_LEVEL, {"type": _NUMBER, "number": _ERRORS_ONLY}),
        ]
        self.environment = self.get(self.lib.LiteRtCreateEnvironment, len(options), options)
        self.log.capture(str(folder / "libLiteRtWebGpuAccelerator.so"))

    def get(self, function: Any, *arguments: Any, kind: str = "Ptr") -> Any:
        """What a function gives through its last argument."""
        result = _ffi.new(f"{kind} *")
        if status := function(*arguments, result):
            self.check(status)
        return result[0]

    def check(self, status: int) -> None:
        """Raise for a failed call, or for a command that WebGPU skipped, which has no status."""
        text = self.log.take()
        if not (status or text):
            return
        if found := re.search(r"Selected adapter: (.*?), arch=.*adapterType=(.*)", text):
            self.adapter = Adapter(found[1], "Software" in found[2])
        errors = re.findall(_ERROR_LINES, text)
        if "Failed to initialize WebGPU" in text:
            cause = re.findall(r"Failed to initialize WebGPU environment: (.*)", text)
            raise LibraryLoadError(f"no GPU can be used; install {_DRIVER}. {' '.join(cause)}")
        if errors and "RESOURCE_EXHAUSTED" in errors[0]:
            raise ResourceExhaustedError(f"use smaller batches, as predict() does; {errors[0]}")
        if status or errors:
            raise InternalError(f"the GPU failed: {errors[0] if errors else text or status}")


_device = cache(Device)


def device() -> Device:
    """The GPU of this process. A forked child lacks the driver's threads, and would hang."""
    if _owner and _owner[0] != os.getpid():
        raise FailedPreconditionError(_FORKED)
    _owner[:] = [os.getpid()]
    with _lock:
        return _device()


class Program:
    """A model of fixed shapes, compiled. Threads may share it, and their copies overlap.

    `ports` has, for each signature, an example of each input and of each output.
    """

    def __init__(
        self, data: memoryview, ports: Sequence[Sequence[Sequence[Array]]], precision: str
    ) -> None:
        self._device = gpu = device()
        lib, self._cleanups = gpu.lib, ExitStack()
        self._ports = [[[(a.shape, a.dtype) for a in side] for side in each] for each in ports]
        self._idle: list[list[list[Any]]] = [[] for _ in ports]
        self.handle = Handle(self._cleanups, _free, "the GPU's program", fork_error=_FORKED)
        toml = _ffi.new("char[]", f"precision = {_PRECISIONS[precision]}".encode())
        self._cleanups.callback(lambda: (data, toml))  # LiteRT points into both.
        with _lock:
            start = address(np.frombuffer(data, np.uint8))
            model = gpu.get(lib.LiteRtCreateModelFromBuffer, gpu.environment, start, len(data))
            self._cleanups.callback(lib.LiteRtDestroyModel, model)
            options = gpu.get(lib.LiteRtCreateOptions)
            self._cleanups.callback(lib.LiteRtDestroyOptions, options)
            gpu.check(lib.LiteRtSetOptionsHardwareAccelerators(options, _GPU | _CPU))
            opaque = gpu.get(lib.LiteRtCreateOpaqueOptions, b"gpu_options", toml, _keep)
            gpu.check(lib.LiteRtAddOpaqueOptions(options, opaque))
            self._compiled = gpu.get(lib.LiteRtCreateCompiledModel, gpu.environment, model, options)
            self._cleanups.callback(lib.LiteRtDestroyCompiledModel, self._compiled)
            gpu.check(0)

    def ops_on_gpu(self) -> int:
        """How many ops the GPU took. LiteRT runs the others on the CPU."""
        get, lib, ops = self._device.get, self._device.lib, 0
        metrics = get(lib.LiteRtCompiledModelGetDelegationMetrics, self._compiled)
        for n in range(get(lib.LiteRtGetNumDelegationMetricsAccelerators, metrics, kind="size_t")):
            one = get(lib.LiteRtGetDelegationMetricsAccelerator, metrics, n)
            if get(lib.LiteRtGetAcceleratorDelegationMetricsHardwareType, one, kind="int") & _GPU:
                count = lib.LiteRtGetAcceleratorDelegationMetricsDelegatedNodeCount
                ops += get(count, one, kind="int")
        return ops

    def run(self, signature: int, arrays: Sequence[Array]) -> list[Array]:
        """Run a signature on arrays like its examples."""
        gpu, lib = self._device, self._device.lib
        with self.handle:
            try:
                inputs, outputs = buffers = self._idle[signature].pop()
            except IndexError:
                inputs, outputs = buffers = self._new_buffers(signature)
            given, wanted = self._ports[signature]
            for buffer, port, array in zip(inputs, given, arrays, strict=True):
                self._view(buffer, _WRITE, *port)[...] = array  # This is still the host's memory.
            with _lock:  # These calls only queue the work.
                status = any(map(lib.LiteRtUnlockTensorBuffer, inputs))
                ends = len(inputs), inputs, len(outputs), outputs
                gpu.check(status or lib.LiteRtRunCompiledModel(self._compiled, signature, *ends))
            with _lock:
                pairs = zip(outputs, wanted, strict=True)
                results = [self._view(buffer, _READ, *port).copy() for buffer, port in pairs]
                gpu.check(any(map(lib.LiteRtUnlockTensorBuffer, outputs)))
            self._idle[signature].append(buffers)
            return results

    def _view(self, buffer: Any, mode: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        start = _ffi.new("void **")
        if status := self._device.lib.LiteRtLockTensorBuffer(buffer, start, mode):
            self._device.check(status)
        return np.ndarray(shape, dtype, _ffi.buffer(start[0], math.prod(shape) * dtype.itemsize))

    def _new_buffers(self, signature: int) -> list[list[Any]]:
        gpu, lib = self._device, self._device.lib
        create = lib.LiteRtCreateManagedTensorBufferFromRequirements

        def new(requirements: Any, index: int, shape: tuple[int, ...], dtype: Any) -> Any:
            kind = _ffi.new("TensorType *", (_ELEMENTS[dtype.name], len(shape), shape))
            with _lock:
                needs = gpu.get(requirements, self._compiled, signature, index)
                buffer = gpu.get(create, gpu.environment, kind, needs)
            self._cleanups.callback(lib.LiteRtDestroyTensorBuffer, buffer)
            return buffer

        sides = (
            lib.LiteRtGetCompiledModelInputBufferRequirements,
            lib.LiteRtGetCompiledModelOutputBufferRequirements,
        )
        return [
            [new(side, index, *port) for index, port in enumerate(ports)]
            for side, ports in zip(sides, self._ports[signature], strict=True)
        ]


def _skip_exit_handlers() -> None:
    """End a forked child once Python has finished. A driver would wait for its lost threads."""
    libc = ctypes.CDLL(None)
    libc.on_exit(libc["_exit"], None)  # The last to be registered runs first.
    libc["__cxa_atexit"](libc.fflush, None, None)


def _free(cleanups: ExitStack) -> None:
    with _lock:
        cleanups.close()
