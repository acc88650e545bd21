"""Operators along an axis that is too long for one block of a kernel, or for looking through it for each element."""

import itertools

import numpy as np
import pytest

from bundle import FP32, Bundle, Free, assert_agree
from conftest import DEVICE, run_onnxruntime

ON_KERNELS = (*FP32, "--device", "cpu" if DEVICE == "reference" else DEVICE)


@pytest.mark.parametrize("length", [40, 3001, 50257, Free("n", 20011)])
def test_the_position_of_an_extremum(eaves, length):
    bundle, expected = Bundle(17), {}
    size = length.size if isinstance(length, Free) else length
    ties = bundle.weights(2, size, low=-9, high=9, dtype=np.int32)
    with_nans = bundle.weights(1, size)
    with_nans[0, [size // 3, size - 2]] = np.nan
    for array in [bundle.weights(1, size), ties, np.float32(ties), with_nans]:
        x = bundle.feed(array, [len(array), length.name if isinstance(length, Free) else size])
        for (op, find), last in itertools.product([("ArgMax", np.argmax), ("ArgMin", np.argmin)], [0, 1]):
            name = bundle.add(op, x, axis=1, keepdims=0, select_last_index=last)
            expected[name] = size - 1 - find(array[:, ::-1], 1) if last else find(array, 1)
    ranges = ("--dim", "n=1,20000,70000") if isinstance(length, Free) else ()
    engine = eaves.build(bundle.model(), *ON_KERNELS, *ranges)
    assert_agree(eaves.run(engine, bundle.inputs, *ON_KERNELS[-2:]), expected)


def test_running_sums_and_scatters(eaves):
    bundle = Bundle(18)
    for dtype in [np.float32, np.int64, np.int32]:
        bundle.add("CumSum", bundle.input(3, 700, dtype=dtype), 1)
        bundle.add("CumSum", bundle.input(2, 90, 11, dtype=dtype), 1, exclusive=1, reverse=1)
        bundle.add("CumSum", bundle.input(1, 70001, low=0, dtype=dtype), 1)
        table = bundle.input(60, 9, dtype=dtype)
        for reduction in ["add", "max"]:
            updates = bundle.input(200, 7, dtype=dtype)
            bundle.add("ScatterElements", table, bundle.indices(200, 7, size=60), updates, reduction=reduction)
        rows = bundle.feed(bundle.random.permutation(60)[:25, None])
        bundle.add("ScatterND", table, rows, bundle.input(25, 9, dtype=dtype))
    model = bundle.model()
    assert_agree(eaves.run(model, bundle.inputs, *ON_KERNELS), run_onnxruntime(model, bundle.inputs))
    if ON_KERNELS[-1] == "cpu":
        loops = [candidate for _, tactic, candidate in eaves.steps(model, *ON_KERNELS) if tactic == "loop"]
        assert sorted(loops) == ["cumulate"] * 9 + ["scatter"] * 9


def test_many_flags(eaves):
    bundle = Bundle(18)
    bundle.add("NonZero", bundle.feed(bundle.weights(300, 251) > 0.5))
    model = bundle.model()
    assert_agree(eaves.run(model, bundle.inputs, *ON_KERNELS), run_onnxruntime(model, bundle.inputs))
