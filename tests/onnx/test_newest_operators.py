"""Operators that ONNX Runtime does not have yet, against NumPy."""

import numpy as np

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
