"""Writes runtime/graph/schema_table.inc, the table of ONNX's operator schemas.

A line holds one version of one operator, in five fields separated by "|":

    Gemm 13|A A A?|A|12cc2|alpha:f=1 beta:f=1 transA:i=0 transB:i=0

1. The name, with its domain unless that is the default one, and the since-version. A "D" follows
   if the version is deprecated.
2. The inputs, each as the letter of its type variable. "?" marks an optional one, "*" a variadic
   one and "+" a variadic one of mixed types. A variadic one's least count follows unless it is 1.
3. The outputs, likewise.
4. The type sets of A, B and so on, each as "tensors.sequences.flags". The first two are
   hexadecimal masks with a bit per element type. The flags are "m" for maps and "o" for optionals.
5. The attributes as "name:kind", with Attribute::Kind's letters, and then "!" if one is required
   or "=" and its default. "*:x" means that any other attribute is ignored.
"""

import re
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto
from onnx.defs import OpSchema

TABLE = Path(__file__).resolve().parents[2] / "runtime/graph/schema_table.inc"

KINDS = {
    OpSchema.AttrType.INT: "i",
    OpSchema.AttrType.FLOAT: "f",
    OpSchema.AttrType.STRING: "s",
    OpSchema.AttrType.INTS: "I",
    OpSchema.AttrType.FLOATS: "F",
    OpSchema.AttrType.STRINGS: "S",
    OpSchema.AttrType.TENSOR: "t",
    OpSchema.AttrType.SPARSE_TENSOR: "t",
    OpSchema.AttrType.GRAPH: "g",
    OpSchema.AttrType.TYPE_PROTO: "p",
}


# ONNX lets these have any attribute, though its Python schemas do not say so.
UNCHECKED = {"LayerNormalization"}


def type_set(types: set[str]) -> str:
    masks = {"tensors": 0, "sequences": 0}
    for name in types:
        element = re.search(r"tensor\((\w+)\)", name)
        if element and "map(" not in name:
            bit = TensorProto.DataType.Value(element[1].upper())
            masks["sequences" if "seq(" in name else "tensors"] |= 1 << bit
    flags = "".join(word[0] for word in ("map(", "optional(") if any(word in t for t in types))
    return ".".join([*(f"{mask:x}" if mask else "" for mask in masks.values()), flags]).rstrip(".")


def parameter(formal: OpSchema.FormalParameter, variables: dict[str, set[str]]) -> str:
    variables.setdefault(formal.type_str, formal.types)
    letter = chr(ord("A") + list(variables).index(formal.type_str))
    if formal.option == OpSchema.FormalParameterOption.Variadic:
        least = "" if formal.min_arity == 1 else str(formal.min_arity)
        return letter + ("*" if formal.is_homogeneous else "+") + least
    return letter + ("?" if formal.option == OpSchema.FormalParameterOption.Optional else "")


def literal(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(literal, value))
    if isinstance(value, float):
        return str(np.float32(value)).removesuffix(".0")
    return value.decode() if isinstance(value, bytes) else str(value)


def attribute(declared: OpSchema.Attribute) -> str:
    text = f"{declared.name}:{KINDS[declared.type]}"
    if declared.default_value.type:
        return f"{text}={literal(onnx.helper.get_attribute_value(declared.default_value))}"
    return text + ("!" if declared.required else "")


def line(schema: OpSchema) -> str:
    name = f"{schema.domain}:{schema.name}" if schema.domain else schema.name
    variables: dict[str, set[str]] = {}
    fields = [
        [name, f"{schema.since_version}{'D' if schema.deprecated else ''}"],
        [parameter(formal, variables) for formal in schema.inputs],
        [parameter(formal, variables) for formal in schema.outputs],
        [type_set(types) for types in variables.values()],
        [attribute(declared) for _, declared in sorted(schema.attributes.items())],
    ]
    if name in UNCHECKED:
        fields[-1].append("*:x")
    return "|".join(" ".join(words) for words in fields)


def render() -> str:
    schemas = list(onnx.defs.get_all_schemas_with_history())
    schemas.sort(key=lambda schema: (schema.domain, schema.name, schema.since_version))
    header = f"// Written by tools/generate/schema_table.py from onnx {onnx.__version__}.\n"
    return header + "".join(f'"{line(schema)}\\n"\n' for schema in schemas)


if __name__ == "__main__":
    TABLE.write_text(render())
