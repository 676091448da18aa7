"""Every module and name that the stand-ins offer, and where each one is defined.

A module's entry maps the homes of its names to those names. A home that starts with a dot is in
`_tf`, and one with no dot in `tfpkg._tensors`. `a=b` offers the home's `b` under the name `a`.
"""

import re
from functools import cache
from importlib import import_module

Homes = dict[str, str]

_INTERPRETER = {
    "tfpkg.lite": "Delegate Interpreter OpResolverType SignatureRunner load_delegate",
    "tfpkg.compat._lite": "InterpreterWithCustomOps",
}
_DTYPES = """DType as_dtype bfloat16 bool complex64 complex128 double float16 float32 float64 half
    int8 int16 int32 int64 qint8 qint16 qint32 quint8 quint16 resource string uint8 uint16 uint32
    uint64 variant"""
_MATHS = """abs add argmax argmin atan2 cos cumsum divide equal exp floor greater greater_equal less
    less_equal logical_and logical_not logical_or maximum minimum multiply negative not_equal pow
    reduce_all reduce_any reduce_max reduce_mean reduce_min reduce_prod reduce_sum round sigmoid
    sign sin sqrt square subtract tanh truediv=divide"""
_DIRECT_MATHS = "acos acosh add_n asin asinh atan atanh cosh sinh tan"
_ACTIVATIONS = "l2_normalize log_softmax sigmoid softmax softplus tanh top_k"
_IMAGE_CODECS = "decode_bmp decode_gif decode_jpeg decode_png encode_jpeg encode_png"
_TAGS = "GPU SERVING TRAINING"
_SIGNATURE_KEYS = """CLASSIFY_INPUTS CLASSIFY_OUTPUT_CLASSES CLASSIFY_OUTPUT_SCORES PREDICT_INPUTS
    DEFAULT_SERVING_SIGNATURE_DEF_KEY PREDICT_OUTPUTS REGRESS_INPUTS REGRESS_OUTPUTS"""
_DEVICES = """get_visible_devices=list_physical_devices list_logical_devices list_physical_devices
    set_visible_devices"""
_OLD_GFILE = {
    ".gfile": "FastGFile=GFile GFile Open=GFile",
    ".v1": "Exists Glob IsDirectory ListDirectory MakeDirs",
}
_ERRORS = {
    "tfpkg.errors": """AbortedError AlreadyExistsError CancelledError DataLossError InternalError
        DeadlineExceededError FailedPreconditionError InvalidArgumentError NotFoundError
        OpError=StatusError OutOfRangeError PermissionDeniedError ResourceExhaustedError
        UnauthenticatedError UnavailableError UnimplementedError UnknownError"""
}
_LOGGING = {
    ".logs": """DEBUG ERROR FATAL INFO WARN=WARNING debug error fatal get_verbosity info log
        set_verbosity warn=warning warning"""
}

_TENSORFLOW: dict[str, Homes] = {
    "": {
        ".v1": "load_op_library",
        "algebra": "einsum eye linspace meshgrid repeat sequence_mask tensordot",
        "arrays": """broadcast_to cast concat constant convert_to_tensor ensure_shape expand_dims
            fill get_static_value identity one_hot ones ones_like pad range rank reshape reverse
            saturate_cast shape size split squeeze stack tile transpose unstack zeros zeros_like""",
        "config": "device",
        "control_flow": "cond while_loop",
        ".constants": "RaggedTensor SparseTensor TypeSpec __version__=VERSION newaxis",
        "direct": f"""{_DIRECT_MATHS} as_string bitcast roll scatter_nd stop_gradient unique
            tensor_scatter_nd_add=tensor_scatter_add unique_with_counts
            tensor_scatter_nd_update=tensor_scatter_update""",
        "dtypes": _DTYPES,
        "graphs": "Graph Operation executing_eagerly name_scope",
        ".importing": "import_graph_def",
        ".logs": "get_logger",
        "maths": f"{_MATHS} argsort clip_by_value matmul norm sort",
        "networks": "reduce_logsumexp",
        ".programs": "function init_scope make_ndarray make_tensor_proto map_fn",
        "shapes": "TensorShape TensorSpec",
        "slicing": "boolean_mask gather gather_nd slice where",
        "tensors": "Tensor Variable is_tensor",
    },
    "audio": {"direct": "decode_wav encode_wav"},
    "autograph": {"config": "set_verbosity=ignore"},
    "autograph.experimental": {".programs": "do_not_convert"},
    "compat": {".gfile": "as_bytes as_str=as_text as_text"},
    "config": {
        "config": f"""{_DEVICES} get_soft_device_placement run_functions_eagerly=ignore
            set_soft_device_placement"""
    },
    "config.experimental": {
        "config": f"""{_DEVICES} enable_op_determinism=ignore
            enable_tensor_float_32_execution=ignore set_memory_growth"""
    },
    "config.optimizer": {"config": "set_experimental_options=ignore set_jit=ignore"},
    "config.threading": {
        "config": """get_inter_op_parallelism_threads get_intra_op_parallelism_threads
            set_inter_op_parallelism_threads set_intra_op_parallelism_threads"""
    },
    "debugging": {"config": "get_log_device_placement set_log_device_placement"},
    "dtypes": {"arrays": "cast saturate_cast", "dtypes": _DTYPES},
    "errors": _ERRORS,
    "graph_util": {".importing": "import_graph_def"},
    "image": {
        ".codecs": "decode_image",
        "direct": f"{_IMAGE_CODECS} hsv_to_rgb=HSVToRGB rgb_to_hsv=RGBToHSV",
        "images": """adjust_brightness adjust_contrast adjust_gamma adjust_hue extract_patches
            ResizeMethod central_crop combined_non_max_suppression convert_image_dtype
            crop_and_resize crop_to_bounding_box flip_left_right flip_up_down grayscale_to_rgb
            non_max_suppression non_max_suppression_with_scores pad_to_bounding_box
            per_image_standardization resize resize_with_crop_or_pad resize_with_pad
            rgb_to_grayscale rot90 transpose""",
    },
    "io": {
        ".codecs": "decode_image decode_raw",
        "direct": f"{_IMAGE_CODECS} decode_base64 encode_base64 read_file write_file",
    },
    "io.gfile": {".gfile": "GFile exists glob isdir listdir makedirs"},
    "linalg": {
        "algebra": "einsum eye tensordot",
        "direct": "band_part=matrix_band_part det=matrix_determinant inv=matrix_inverse",
        "maths": "l2_normalize matmul norm",
    },
    "lite": {"tfpkg.lite": "Interpreter"},
    "lite.experimental": {"tfpkg.lite": "OpResolverType load_delegate"},
    "math": {
        "direct": f"""{_DIRECT_MATHS} divide_no_nan=div_no_nan erf erfc expm1 is_inf lgamma
            multiply_no_nan=mul_no_nan reciprocal rint segment_max segment_mean segment_sum softsign
            squared_difference unsorted_segment_sum""",
        "maths": f"""{_MATHS} {_ACTIVATIONS} ceil count_nonzero cumprod floordiv floormod is_finite
            is_nan log log1p logical_xor=not_equal mod=floormod reduce_std reduce_variance rsqrt""",
        "networks": "reduce_logsumexp",
    },
    "nest": {"nest": "flatten is_nested map_structure pack_sequence_as"},
    "nn": {
        "direct": """bias_add depth_to_space elu leaky_relu local_response_normalization=LRN relu6
            selu softsign space_to_depth""",
        "maths": f"{_ACTIVATIONS} relu",
        "networks": """avg_pool conv2d embedding_lookup gelu max_pool max_pool2d=max_pool moments
            silu swish=silu""",
    },
    "random": {".programs": "normal set_seed uniform"},
    "saved_model": {
        ".constants": f"{_TAGS} {_SIGNATURE_KEYS}",
        ".saved_models": "contains_saved_model load",
    },
    "signal": {"signal": "frame hann_window stft"},
    "strings": {
        ".codecs": "join reduce_join split to_number",
        "direct": """as_string length=string_length lower=string_lower regex_full_match
            regex_replace strip=string_strip substr to_hash_bucket_fast=string_to_hash_bucket_fast
            upper=string_upper""",
    },
    "test": {
        "config": """gpu_device_name is_built_with_cuda=uses_no_gpu is_built_with_rocm=uses_no_gpu
            is_built_with_gpu_support=uses_no_gpu is_gpu_available=uses_no_gpu"""
    },
    "train": {
        ".messages": "BytesList Example Feature Features FloatList Int64List",
        ".meta_graphs": "latest_checkpoint",
    },
    "version": {".constants": "VERSION"},
}

# What `tf.compat.v1` adds to the same modules, or replaces in them.
_V1: dict[str, Homes] = {
    "": {
        "arrays": "placeholder placeholder_with_default",
        "direct": "read_file",
        ".constants": "VERSION",
        ".functions": "wrap_function",
        "graphs": """disable_eager_execution disable_v2_behavior enable_eager_execution
            enable_v2_behavior get_collection get_default_graph get_default_session
            reset_default_graph""",
        "maths": "ceil log",
        ".messages": """AttrValue ConfigProto GPUOptions GraphDef GraphOptions MetaGraphDef NodeDef
            OptimizerOptions RunOptions""",
        ".meta_graphs": """global_variables_initializer local_variables_initializer
            tables_initializer""",
        ".programs": "random_normal=normal random_uniform=uniform set_random_seed=set_seed",
        ".sessions": "InteractiveSession Session",
        ".v1": "argmax div expand_dims reduce_max reduce_mean reduce_min reduce_sum squeeze where",
    },
    "gfile": _OLD_GFILE,
    "image": {
        "images": "resize_image_with_crop_or_pad=resize_with_crop_or_pad",
        ".v1": """ResizeMethod crop_and_resize resize resize_area resize_bicubic resize_bilinear
            resize_image_with_pad resize_images=resize resize_nearest_neighbor""",
    },
    "logging": _LOGGING,
    "nn": {".v1": "l2_normalize softmax"},
    "saved_model": {".saved_models": "load_v2=load", ".meta_graphs": "load"},
    "saved_model.loader": {".meta_graphs": "load"},
    "saved_model.signature_constants": {".constants": _SIGNATURE_KEYS},
    "saved_model.tag_constants": {".constants": _TAGS},
    "train": {".meta_graphs": "import_meta_graph"},
}

# The other packages, and the files inside Google's that programs import by their paths.
_FILES: dict[str, Homes] = {
    "ai_edge_litert": {".constants": "__version__=LITERT_VERSION"},
    "ai_edge_litert.interpreter": _INTERPRETER,
    "tflite_runtime": {".constants": "__version__=VERSION"},
    "tflite_runtime.interpreter": _INTERPRETER,
    "tensorflow.core.framework.attr_value_pb2": {".messages": "AttrValue"},
    "tensorflow.core.framework.graph_pb2": {".messages": "GraphDef"},
    "tensorflow.core.framework.node_def_pb2": {".messages": "NodeDef"},
    "tensorflow.core.protobuf.config_pb2": {".messages": "ConfigProto GPUOptions RunOptions"},
    "tensorflow.core.protobuf.meta_graph_pb2": {".messages": "MetaGraphDef SignatureDef"},
    "tensorflow.core.protobuf.rewriter_config_pb2": {".messages": "RewriterConfig"},
    "tensorflow.core.protobuf.saved_model_pb2": {".messages": "SavedModel"},
    "tensorflow.lite.python.interpreter": _INTERPRETER,
    "tensorflow.lite.python.lite": {"tfpkg.lite": "Interpreter OpResolverType load_delegate"},
    "tensorflow.python.client.device_lib": {"config": "list_local_devices"},
    "tensorflow.python.client.session": {".sessions": "InteractiveSession Session"},
    "tensorflow.python.framework.dtypes": {"dtypes": _DTYPES},
    "tensorflow.python.framework.errors": _ERRORS,
    "tensorflow.python.framework.errors_impl": _ERRORS,
    "tensorflow.python.framework.importer": {".importing": "import_graph_def"},
    "tensorflow.python.framework.ops": {
        "arrays": "convert_to_tensor",
        "graphs": "Graph disable_eager_execution get_default_graph reset_default_graph",
        "tensors": "EagerTensor",
    },
    "tensorflow.python.framework.tensor_util": {".programs": "MakeNdarray=make_ndarray"},
    "tensorflow.python.platform.gfile": _OLD_GFILE,
    "tensorflow.python.platform.tf_logging": _LOGGING,
    "tensorflow.python.saved_model.loader": {".meta_graphs": "load"},
    "tensorflow.python.saved_model.signature_constants": {".constants": _SIGNATURE_KEYS},
    "tensorflow.python.saved_model.tag_constants": {".constants": _TAGS},
    "tensorflow.python.util.compat": _TENSORFLOW["compat"],
    "tensorflow.python.util.deprecation": {".constants": "_PRINT_DEPRECATION_WARNINGS"},
}

_API_PATH = re.compile(r"tensorflow(?:\.compat\.(?P<version>v[12]))*(?:\.(?P<path>.+))?")


@cache
def contents(module: str) -> dict[str, str] | None:
    """A module's names, each with what `resolve` takes, or None if there is no such module."""
    entries = [_FILES.get(module)]
    if match := _API_PATH.fullmatch(module):
        path = match["path"] or ""
        entries += [_TENSORFLOW.get(path), _V1.get(path) if match["version"] == "v1" else None]
    if not any(entries):
        return {} if any(name.startswith(f"{module}.") for name in _FILES) else None
    return {
        name.partition("=")[0]: f"{home}:{name.rpartition('=')[2]}"
        for entry in filter(None, entries)
        for home, names in entry.items()
        for name in names.split()
    }


@cache
def resolve(target: str) -> object:
    """The object that `contents` gave the place of."""
    home, name = target.split(":")
    home = home if "." in home else f"tfpkg._tensors.{home}"
    value = getattr(import_module(home, "tfpkg.compat._tf"), name)
    if hasattr(value, "__wrapped__") or home.endswith("direct"):  # A function of tensors.
        return import_module("tfpkg.compat._symbols").for_keras(value)
    return value
