"""Quantised and 16-bit models. Those that no hub offers are made with ONNX Runtime's own tools."""

from functools import partial
from pathlib import Path

import onnx

from .cases import Feeds, Recipe
from .models import minilm, refilled


def four_bit_minilm(length: int, path: Path) -> list[Feeds]:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    feed_sets = minilm([length], path)
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True)
    quantizer.process()
    path.unlink()
    onnx.save(quantizer.model.model, path)
    return feed_sets


def float16_minilm(length: int, path: Path) -> list[Feeds]:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    feed_sets = minilm([length], path)
    model = convert_float_to_float16(onnx.load(path), keep_io_types=True)
    path.unlink()
    onnx.save(model, path)
    return feed_sets


def static_resnet(form: str, path: Path) -> list[Feeds]:
    from onnxruntime import quantization

    feed_sets = refilled("resnet50", path)

    class Samples(quantization.CalibrationDataReader):
        remaining = iter(feed_sets)

        def get_next(self) -> Feeds | None:
            return next(self.remaining, None)

    model = onnx.load(path)
    constants = {tensor.name for tensor in model.graph.initializer}
    for declared in [x for x in model.graph.input if x.name in constants]:
        model.graph.input.remove(declared)
    model.ir_version = 8
    # The quantiser knows the Add of a residual connection, but not Sum.
    for node in model.graph.node:
        if node.op_type == "Sum" and len(node.input) == 2:
            node.op_type = "Add"
    onnx.save(onnx.version_converter.convert_version(model, 13), path)
    quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
    quantization.quantize_static(
        path,
        path,
        Samples(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
    )
    return feed_sets


# Rounding to codes turns the last bit of a float into a whole step, which later layers spread.
QUANTIZED = [
    Recipe("minilm_int8_16", partial(minilm, [16], file="model_quantized"), 5e-2),
    Recipe("minilm_int8_128", partial(minilm, [128], file="model_quantized"), 5e-2),
    Recipe("minilm_float16_128", partial(float16_minilm, 128), 1e-2),
    Recipe("minilm_4bit_128", partial(four_bit_minilm, 128)),
    Recipe("resnet50_qdq", partial(static_resnet, "QDQ"), 5e-2),
    Recipe("resnet50_qoperator", partial(static_resnet, "QOperator"), 5e-2),
]
