"""Reductions, matrix products and normalisations."""

import itertools

import numpy as np
import pytest

from bundle import Bundle, Free, floats

REDUCTIONS = ["Sum", "Mean", "Min", "Max", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"]


@pytest.mark.parametrize("opset", [11, 18])
def test_reductions(eaves, opset):
    bundle = Bundle(opset)
    x = bundle.input(2, 3, 4, 5, low=0.5, high=1.5)
    for name in REDUCTIONS:
        bundle.add(f"Reduce{name}", x)
        for axes, keepdims in [([1], 1), ([-1, 0], 0)]:
            if opset < 18:
                bundle.add(f"Reduce{name}", x, axes=axes, keepdims=keepdims)
            else:
                bundle.add(f"Reduce{name}", x, axes, keepdims=keepdims)
    integers = bundle.input(3, 4, low=-9, high=9, dtype=np.int32)
    for name in ["Sum", "Mean", "Min", "Max", "L1", "L2", "SumSquare"]:
        bundle.add(f"Reduce{name}", integers, keepdims=0)
    if opset >= 18:
        bundle.add("ReduceSum", x, noop_with_empty_axes=1)
        bundle.add("ReduceLogSumExp", bundle.feed(floats([500, 499], [-500, -np.inf])), [1])
    bundle.check(eaves)


def test_positions_of_extremes(eaves):
    bundle = Bundle(13)
    ties = bundle.input(4, 9, 3, dtype=np.int32)
    for op, axis, last in itertools.product(["ArgMax", "ArgMin"], [0, -2], [0, 1]):
        bundle.add(op, ties, axis=axis, select_last_index=last, keepdims=last)
    bundle.add("ArgMax", bundle.input(7, 2))
    bundle.check(eaves)


def test_matrix_products(eaves):
    bundle = Bundle(17)
    for a, b in [((3, 4), (4, 5)), ((4,), (4,)), ((4,), (2, 4, 5)), ((2, 3, 4), (4,)), ((2, 1, 3, 4), (5, 4, 2))]:
        bundle.add("MatMul", bundle.input(*a), bundle.input(*b))
    for trans_a, trans_b in itertools.product([0, 1], repeat=2):
        a = bundle.input(*[3, 4][:: 1 - 2 * trans_a])
        b = bundle.weights(*[4, 5][:: 1 - 2 * trans_b])
        bundle.add("Gemm", a, b, bundle.weights(5), transA=trans_a, transB=trans_b)
    a, b = bundle.input(5, 4), bundle.weights(4, 5)
    bundle.add("Gemm", a, b, alpha=0.5)
    for shape in [(), (1,), (1, 5), (5, 1), (5, 5)]:
        bundle.add("Gemm", a, b, bundle.input(*shape))
        bundle.add("Gemm", a, b, bundle.weights(*shape), alpha=2.0, beta=-0.3)
    bundle.check(eaves)


def test_normalizations(eaves):
    bundle = Bundle(21)
    for shape in [(3, 6), (2, 6, 7), (2, 6, 4, 5)]:
        x = bundle.input(*shape, low=5, high=8)
        scale, bias = bundle.weights(6), bundle.weights(6)
        bundle.add("BatchNormalization", x, scale, bias, bundle.weights(6), bundle.weights(6, low=0.1), epsilon=0.01)
        bundle.add("LayerNormalization", x, bundle.weights(shape[-1]))
        bundle.add("LayerNormalization", x, bundle.weights(*shape[1:]), bundle.weights(*shape[1:]), axis=1, outputs=3)
        bundle.add("LpNormalization", x, p=1, axis=1)
        bundle.add("LpNormalization", x)
        if len(shape) > 2:
            bundle.add("InstanceNormalization", x, scale, bias)
            bundle.add("GroupNormalization", x, scale, bias, num_groups=3)
    x = bundle.input(2, 6, 4, 5)
    bundle.add("LRN", x, size=3)
    bundle.add("LRN", x, size=5, alpha=0.3, beta=0.6, bias=2.0)
    bundle.add("MeanVarianceNormalization", x)
    large = bundle.input(3, 64, low=-3e4, high=3e4, dtype=np.float16)
    bundle.add("LayerNormalization", large, bundle.weights(64, dtype=np.float16))
    bundle.check(eaves)


def test_statistics_over_free_sizes(eaves):
    bundle = Bundle(21)
    x = bundle.input(Free("n", 3), 4, Free("w", 7))
    bundle.add("InstanceNormalization", x, bundle.weights(4), bundle.weights(4))
    bundle.add("GroupNormalization", x, bundle.weights(4), bundle.weights(4), num_groups=2)
    bundle.add("ReduceMean", x, [0, 2])
    bundle.add("Softmax", x)
    bundle.add("MatMul", x, bundle.step("Transpose", x, perm=[0, 2, 1]))
    bundle.check_symbolically(eaves)
