"""Calls the Lite converter and quantiser in libtensorflow, which have no C API.

Only the child process calls this module, so the C++ objects are left for its exit to free.
"""

from __future__ import annotations

import ctypes
import re
import sys
from collections.abc import Callable, Iterable
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from tfpkg._native import libraries, protos
from tfpkg._version import CONVERTER_VERSION
from tfpkg.errors import ConversionError, UnimplementedError

_CONVERT = (
    "_ZN10tensorflow35ConvertSavedModelToTFLiteFlatBufferERKN6tflite10ModelFlagsERNS0_"
    "14ConverterFlagsEPN{string}EPKNS_12quantization17PyFunctionLibraryE"
)
_MESSAGES = (
    "_ZN6tflite10ModelFlagsC1EPN6google8protobuf5ArenaE",
    "_ZN6tflite14ConverterFlagsC1EPN6google8protobuf5ArenaE",
    "_ZN6google8protobuf11MessageLite14ParseFromArrayEPKvi",
)
_LIBSTDCXX_STRING = "St7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE"
_LIBCXX_STRING = "St3__112basic_stringIcNS6_11char_traitsIcEENS6_9allocatorIcEEE"
_LIBSTDCXX_QUANTIZE = (
    "_ZN4mlir4lite13QuantizeModelESt17basic_string_viewIcSt11char_traitsIcEERKN6tflite10TensorTypeE"
    "S8_S8_RKSt13unordered_setINSt7__cxx1112basic_stringIcS3_SaIcEEESt4hashISD_ESt8equal_toISD_ESaI"
    "SD_EEbbRSD_bbbRKN4absl12lts_2026052613flat_hash_setISD_NSO_18container_internal10StringHashENS"
    "Q_8StringEqESI_EESV_bbRKSt8optionalIKN10tensorflow9converter12DebugOptionsEE"
)
_LIBCXX_QUANTIZE = (
    "_ZN4mlir4lite13QuantizeModelENSt3__117basic_string_viewIcNS1_11char_traitsIcEEEERKN6tflite10Te"
    "nsorTypeES9_S9_RKNS1_13unordered_setINS1_12basic_stringIcS4_NS1_9allocatorIcEEEENS1_4hashISE_E"
    "ENS1_8equal_toISE_EENSC_ISE_EEEEbbRSE_bbbRKN4absl12lts_2026052613flat_hash_setISE_NSP_18contai"
    "ner_internal10StringHashENSR_8StringEqESJ_EESW_bbRKNS1_8optionalIKN10tensorflow9converter12Deb"
    "ugOptionsEEE"
)

SYMBOLS = {
    "linux": (_CONVERT.format(string=_LIBSTDCXX_STRING), *_MESSAGES, _LIBSTDCXX_QUANTIZE),
    "darwin": (_CONVERT.format(string=_LIBCXX_STRING), *_MESSAGES, _LIBCXX_QUANTIZE),
    # This library exports only the wrappers that take and give Python objects.
    "win32": (
        "?Convert@tflite@@YAPEAU_object@@PEAU2@00_N0PEBVPyFunctionLibrary@quantization@"
        "tensorflow@@@Z",
        "?MlirQuantizeModel@tflite@@YAPEAU_object@@PEAU2@_N1HHH1100110@Z",
    ),
}
"""What each system's library must export. pins.toml has staging check the same names."""

_MESSAGE_BYTES = 4096  # Several times what either message's object needs.


class _String(ctypes.Structure):
    """A `std::string` that is too long to be stored inline, in libstdc++ and in Arm's libc++."""

    _fields_ = (("data", c_void_p), ("size", c_size_t), ("inline", ctypes.c_char * 16))


class _Status(ctypes.Structure):
    """An `absl::Status`, which is also all that a `TF_Status` holds.

    C++ returns a status through memory. The padding makes ctypes do the same on every processor.
    """

    _fields_ = (("state", c_size_t), ("padding", c_size_t * 3))


def require_available() -> None:
    """Raise unless the loaded libtensorflow has the converter that this module knows."""
    library = libraries.load("tensorflow")
    symbols = SYMBOLS.get(sys.platform)
    if library.version != CONVERTER_VERSION:
        reason = f"is version {library.version}"
    elif not symbols or not all(map(library.address, symbols)):
        reason = "does not export the converter"
    else:
        return
    raise UnimplementedError(
        f"converting takes Google's build of libtensorflow {CONVERTER_VERSION}, which "
        f"tfpkg[tensorflow] has on every platform but Intel macOS, and {library.path} {reason}; "
        "set TFPKG_SEARCH=bundled to prefer tfpkg's library, or convert on another machine"
    )


def convert(folder: Path, tag: str, signatures: Iterable[str], quantize: str | None) -> bytes:
    """The Lite model for some of a SavedModel's signatures."""
    model_flags = protos.message("tflite.ModelFlags")(
        saved_model_dir=str(folder),
        saved_model_version=1,  # Version 2 reads the Python objects, and not the signatures.
        saved_model_tags=[tag],
        saved_model_exported_names=signatures,
    )
    converter_flags = protos.message("tflite.ConverterFlags")(
        input_format="TENSORFLOW_GRAPHDEF",
        output_format="TFLITE",
        inference_type="FLOAT",
        inference_input_type="FLOAT",
        drop_control_dependency=True,
        enable_select_tf_ops=True,
        allow_all_select_tf_ops=True,
        preserve_assert_op=True,  # A model that refuses an input must still refuse it.
        post_training_quantize=quantize is not None,
        quantize_to_float16=quantize == "float16",
        enable_mlir_dynamic_range_quantizer=True,
        lower_tensor_list_ops=False,  # `lists` does that.
        guarantee_all_funcs_one_use=True,  # It fails where two loops share a body.
    )
    serialized = model_flags.SerializeToString(), converter_flags.SerializeToString()
    if sys.platform == "win32":
        return _through_python(
            SYMBOLS["win32"][0], *serialized, b"", c_bool(), c_void_p(), c_void_p()
        )
    convert_name, *constructors, parse_name, _ = SYMBOLS[sys.platform]
    messages = []
    for constructor, data in zip(constructors, serialized, strict=True):
        messages.append(message := ctypes.create_string_buffer(_MESSAGE_BYTES))
        function(constructor, None, c_void_p, c_void_p)(message, None)
        if not function(parse_name, c_bool, c_void_p, c_char_p, c_int)(message, data, len(data)):
            raise ConversionError("libtensorflow does not understand the converter's flags")
    run = function(convert_name, _Status, *[c_void_p] * 4)
    return _through_cxx(lambda result: run(*messages, result, None))


def quantize(calibrated: bytes) -> bytes:
    """A Lite model with int8 in place of each tensor that has a range, but for its ends."""
    name, no = SYMBOLS[sys.platform][-1], c_bool(False)
    if sys.platform == "win32":
        int8, float32 = c_int(9), c_int(1)  # As `IODataType` numbers them.
        return _through_python(
            name, calibrated, no, no, int8, float32, float32, no, no, [], [], no, no, c_void_p()
        )
    int8_type, float32_type = (ctypes.pointer(c_int(code)) for code in (9, 0))  # `TensorType`
    # Zeros are an empty set of Abseil's, and an empty `std::optional`.
    nothing = ctypes.create_string_buffer(_MESSAGE_BYTES)
    view = [c_char_p(calibrated), c_size_t(len(calibrated))]
    if sys.platform == "linux":  # libstdc++'s `string_view` starts with its size.
        view.reverse()
    before = (*view, float32_type, float32_type, int8_type, nothing, no, no)
    after = (no, no, c_bool(True), nothing, nothing, no, no, nothing)  # True: scales are float32.
    run = function(name, _Status, *map(type, before), c_void_p, *map(type, after))
    return _through_cxx(lambda result: run(*before, result, *after))


def _through_cxx(call: Callable[[object], _Status]) -> bytes:
    """What a function writes to the `std::string` that it is given."""
    result = _String()
    if sys.platform == "linux":  # An empty string points at its own buffer; libc++'s is all zeros.
        result.data = ctypes.addressof(result) + _String.inline.offset
    status = ctypes.byref(call(ctypes.byref(result)))
    if function("TF_GetCode", c_int, c_void_p)(status):
        raise _refusal(function("TF_Message", c_char_p, c_void_p)(status).decode(errors="replace"))
    return ctypes.string_at(result.data, result.size)


def _through_python(name: str, *arguments: Any) -> bytes:
    types = (ctypes.py_object if isinstance(a, bytes | list) else type(a) for a in arguments)
    run = ctypes.PYFUNCTYPE(ctypes.py_object, *types)(libraries.load("tensorflow").address(name))
    try:
        return bytes(run(*arguments))
    except Exception as error:  # The function raises this very class.
        raise _refusal(str(error)) from None


def function(name: str, result: Any, *arguments: Any) -> Any:
    """Any export of libtensorflow, with these C types."""
    return ctypes.CFUNCTYPE(result, *arguments)(libraries.load("tensorflow").address(name))


def _refusal(message: str) -> ConversionError:
    """The converter's errors, without the dump of its program that follows each."""
    errors = dict.fromkeys(re.findall(r"error: (.*)", message)) or [" ".join(message.split())]
    return ConversionError(f"TensorFlow's converter reports: {'; '.join(errors)[:1000]}")
