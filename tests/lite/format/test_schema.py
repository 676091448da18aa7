"""The numbers that tfpkg reads a Lite file by are those of Google's generated schema."""

import re

import pytest

import support
from tfpkg._runtime.rows import lite_ops
from tfpkg.lite._format import editing, effects, schema, subgraphs
from tfpkg.lite._format.op_names import BUILTINS

# For each table, our constant's name and the field's name upstream.
FIELDS = {
    "Model": """MODEL_OP_CODES OperatorCodes  MODEL_SUBGRAPHS Subgraphs  MODEL_BUFFERS Buffers
        MODEL_METADATA Metadata  MODEL_SIGNATURES SignatureDefs
        MODEL_EXTERNAL_GROUPS ExternalBufferGroups  MODEL_EXTERNAL_BUFFERS ExternalBuffers""",
    "ExternalBufferGroup": "GROUP_NAME Name",
    "Metadata": "METADATA_NAME Name",
    "Buffer": "BUFFER_DATA Data  BUFFER_OFFSET Offset",
    "SubGraph": """GRAPH_TENSORS Tensors  GRAPH_INPUTS Inputs  GRAPH_OUTPUTS Outputs
        GRAPH_OPS Operators  GRAPH_NAME Name""",
    "OperatorCode": """CODE_SMALL DeprecatedBuiltinCode  CODE_NAME CustomCode  CODE_VERSION Version
        CODE_BUILTIN BuiltinCode""",
    "Operator": """OP_CODE OpcodeIndex  OP_INPUTS Inputs  OP_OUTPUTS Outputs
        OP_OPTIONS BuiltinOptions  OP_CUSTOM_OPTIONS CustomOptions
        OP_LARGE_OPTIONS LargeCustomOptionsOffset""",
    "Tensor": """TENSOR_SHAPE Shape  TENSOR_TYPE Type  TENSOR_BUFFER Buffer  TENSOR_NAME Name
        TENSOR_QUANTIZATION Quantization  TENSOR_IS_VARIABLE IsVariable
        TENSOR_SIGNATURE ShapeSignature  TENSOR_HAS_RANK HasRank  TENSOR_ELEMENTS VariantTensors""",
    "QuantizationParameters": """_QUANTIZATION_DETAILS_TYPE DetailsType
        _QUANTIZATION_DETAILS Details""",
    "BlockwiseQuantization": "_BLOCKWISE_SIZE BlockSize",
    "SignatureDef": """SIGNATURE_INPUTS Inputs  SIGNATURE_OUTPUTS Outputs
        SIGNATURE_KEY SignatureKey  SIGNATURE_SUBGRAPH SubgraphIndex""",
    "TensorMap": "PORT_NAME Name  PORT_TENSOR TensorIndex",
}
LAYOUTS = {
    "Model": editing.MODEL,
    "SubGraph": editing.GRAPH,
    "Tensor": editing.TENSOR,
    "Operator": editing.OP,
    "OperatorCode": editing.CODE,
    "SignatureDef": editing.SIGNATURE,
    "TensorMap": editing.PORT,
}


def read_generated_schema():
    import inspect
    import re

    from ai_edge_litert import schema_py_generated as generated

    fields = {}
    adder = r"def (\w+?)Add([A-Z]\w*)\(builder, \w+\):\s+builder.Prepend(\w+)Slot\((\d+),.* (\S+)\)"
    for table, name, kind, field, default in re.findall(adder, inspect.getsource(generated)):
        fields.setdefault(table, {})[name] = int(field), kind, default
    enums = {
        name: {key: value for key, value in vars(getattr(generated, name)).items() if key[0] != "_"}
        for name in ("BuiltinOperator", "TensorType", "QuantizationDetails")
    }
    return fields, enums


@pytest.fixture(scope="module")
def generated(oracle):
    return oracle.call(read_generated_schema)


def test_op_codes(generated):
    codes = generated[1]["BuiltinOperator"]
    assert {name: code for code, name in enumerate(BUILTINS)} == codes
    in_c = (support.ROOT / "src/tfpkg/_native/c/lite/lite_support.c").read_text()
    named = {name: int(code) for name, code in re.findall(r"\bOP_(\w+) = (\d+)", in_c)}
    assert named
    assert named.items() <= codes.items()


def test_types(generated):
    enums = generated[1]
    for name in "FLOAT32", "INT32", "INT64", "BOOL", "INT8", "RESOURCE", "VARIANT":
        assert getattr(subgraphs, name) == enums["TensorType"][name]
    assert enums["QuantizationDetails"]["BlockwiseQuantization"] == schema._BLOCKWISE


@pytest.mark.parametrize("table", FIELDS)
def test_field_numbers(generated, table):
    words = FIELDS[table].split()
    for ours, theirs in zip(words[::2], words[1::2], strict=True):
        assert getattr(schema, ours) == generated[0][table][theirs][0], ours


@pytest.mark.parametrize("table", LAYOUTS)
def test_layouts_of_the_tables_that_are_rewritten(generated, table):
    widths = {"UOffsetTRelative": "*", "Bool": "B", "8": "B", "32": "I", "64": "Q"}
    for name, (field, kind, _) in generated[0][table].items():
        assert LAYOUTS[table][field] == widths[re.sub(r"^(Ui|I)nt", "", kind)], name


def test_options(generated):
    fields = generated[0]
    by_op = {table.upper().removesuffix("OPTIONS"): each for table, each in fields.items()}
    for op, names in lite_ops.OPTIONS.items():
        for field, name in enumerate(names.split()):
            theirs = by_op[op.replace("_", "")][name.title().replace("_", "")]
            assert theirs == (field, "Bool" if op == "BATCH_MATMUL" else "Int32", "0")
    for name, (field, default) in effects.TIME_MAJOR.items():
        table = name.title().replace("_", "").replace("Lstm", "LSTMOptions")
        assert fields[table]["TimeMajor"] == (field, "Bool", str(int(default)))
