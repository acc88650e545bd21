"""Operators that ONNX Runtime does not have yet, against NumPy or ONNX's own evaluator."""

import numpy as np
import pytest
from onnx import TensorProto, defs
from onnx.reference import ReferenceEvaluator

from bundle import FP32, Bundle, assert_agree, floats


def test_opsets_28_and_29(eaves):
    bundle, expected = Bundle(29), {}
    a, b = bundle.weights(4, 5), bundle.weights(4, 5)
    gate = a / 2 * (1 + np.tanh(np.float32(np.sqrt(2 / np.pi)) * (a + 0.044715 * a**3)))
    expected[bundle.add("GeGLU", bundle.feed(a), bundle.feed(b), approximate="tanh")] = gate * b
    expected[bundle.add("SwiGLU", bundle.feed(a), bundle.feed(b), alpha=2.0)] = a / (1 + np.exp(-2 * a)) * b

    x = floats([-np.inf, -500, 1, 2, 300], [3, 1, np.inf, 0, -1])
    expected[bundle.add("LogCumSumExp", bundle.feed(x), axis=-1)] = np.logaddexp.accumulate(x, axis=1)
    expected[bundle.add("HammingWindow", 9, periodic=0)] = np.float32(np.hamming(9))

    weights, bias, picks = bundle.weights(3, 5, 6), bundle.weights(3, 6), bundle.random.integers(0, 3, (4, 2))
    products = np.einsum("mk,mskn->msn", a, weights[picks])
    rows, groups = bundle.feed(a), bundle.feed(picks)
    expected[bundle.add("GroupedMatMul", rows, weights, groups, bias)] = products + bias[picks]
    expected[bundle.add("GroupedMatMul", rows, weights.swapaxes(1, 2), groups, transB=1)] = products
    assert_agree(eaves.run(bundle.model(), bundle.inputs, *FP32), expected)


def check_against_evaluator(eaves, bundle):
    model = bundle.model()
    if unknown := {node.op_type for node in model.graph.node if not defs.has(node.op_type)}:
        pytest.skip(f"this release of onnx lacks {', '.join(sorted(unknown))}")
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(model).run(None, bundle.inputs)
    expected = {output.name: result for output, result in zip(model.graph.output, results, strict=True)}
    assert_agree(eaves.run(model, bundle.inputs, *FP32), expected)


def test_sequences_may_share_their_rotary_angles(eaves):
    bundle = Bundle(23)
    heads = bundle.input(2, 3, 5, 8)
    bundle.add("RotaryEmbedding", heads, bundle.input(1, 5, 4), bundle.input(1, 5, 4))
    positions = bundle.input(1, 5, low=0, high=9, dtype=np.int64)
    bundle.add("RotaryEmbedding", heads, bundle.weights(9, 4), bundle.weights(9, 4), positions)
    check_against_evaluator(eaves, bundle)


def test_pack_and_unpack(eaves):
    bundle = Bundle(29)
    for radix, grouping in [
        (8, {"bits": 3}),
        (256, {"bits": 8}),
        (3, {"radix": 3, "group_size": 5}),
        (5, {"radix": 5, "group_size": 27}),
    ]:
        for axis, words in enumerate([TensorProto.UINT8, TensorProto.UINT32]):
            codes = bundle.input(31, 31, low=0, high=radix, dtype=np.uint8)
            bundle.add(
                "Unpack", bundle.add("Pack", codes, axis=axis, output_type=words, **grouping), 31, axis=axis, **grouping
            )
    check_against_evaluator(eaves, bundle)


def test_dequantize_packed(eaves):
    block_bytes = {
        32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17},
        64: {"nvfp4": 36, "q2_0": 18},
        128: {"q1_0": 18},
        256: {
            "q2_k": 84,
            "q3_k": 110,
            "q4_k": 144,
            "q5_k": 176,
            "q6_k": 210,
            "q8_k": 292,
            "iq4_xs": 136,
            "tq1_0": 54,
            "tq2_0": 66,
        },
    }
    bundle = Bundle(29)
    for elements, formats in block_bytes.items():
        for name, size in formats.items():
            blocks = bundle.input(6 * size, low=0, high=256, dtype=np.uint8)
            bundle.add("DequantizePacked", blocks, format=f"gguf:{name}", shape=[3, 2 * elements])
    check_against_evaluator(eaves, bundle)
