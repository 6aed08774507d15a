"""The committed files that scripts write are fresh; `tools/dev generate` rewrites them."""

from examples import write_models
from tools.generate import operator_needs, operators_doc, schema_table


def test_schema_table():
    assert schema_table.TABLE.read_text() == schema_table.render()


def test_example_models(root):
    for name in write_models.MODELS:
        assert (root / "examples" / f"{name}.onnx").read_bytes() == write_models.serialized(name)


def test_operator_needs(onnx_run):
    assert operator_needs.TABLE.read_text() == operator_needs.render(onnx_run)


def test_operators_page():
    page = operators_doc.PAGE.read_text()
    assert page == operators_doc.render(page)
