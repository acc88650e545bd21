"""Engines that earlier releases wrote must still run.

`PYTHONPATH=tests python THIS_FILE` writes the engine of the present release. Once released, it never changes: a change
that breaks it needs an upgrade rule (see docs/engine-format.md).
"""

from pathlib import Path

import numpy as np
import pytest

import eaves
from conftest import DEVICE, run_onnxruntime
from small_models import parse

ENGINES = Path(__file__).parent / "engines"


def pattern(*shape):
    return np.sin(np.arange(np.prod(shape), dtype=np.float64) ** 2).astype(np.float32).reshape(shape)


MODEL = parse(
    """(float[N, 2, 6, 6] x, int64 trips) => (float[N, 3] y, int64[N] best, float[N, 2, 6, 6] map) {
        sums = Conv<pads = [1, 0, 1, 2]>(x, filters)
        active = Sigmoid(sums)
        pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
        wide = Resize<mode = "linear">(pooled, , scales)
        spread = ConvTranspose<strides = [2, 2]>(pooled, stamps)
        both = Concat<axis = 1>(wide, spread)
        padded = Pad<mode = "reflect">(both, amounts)
        cut = Slice(padded, starts, ends)
        map = Gather<axis = 1>(cut, channels)
        turned = Transpose<perm = [0, 2, 3, 1]>(map)
        means = ReduceMean<axes = [1]>(turned)
        flat = Flatten(means)
        logits = MatMul(flat, matrix)
        last = Loop(trips, , logits) <body = b (int64 i, bool c, float[N, 3] a) => (bool d, float[N, 3] s) {
            d = Identity(c) t = Tanh(a) s = Add(t, logits) }>
        many = Greater(trips, one)
        y = If(many) <then_branch = p () => (float[N, 3] u) { u = Softmax(last) },
                      else_branch = q () => (float[N, 3] v) { v = Neg(last) }>
        best = ArgMax<axis = 1, keepdims = 0>(y)
    }""",
    filters=pattern(2, 2, 3, 3),
    stamps=pattern(2, 1, 2, 2),
    matrix=pattern(12, 3),
    scales=np.float32([1, 1, 2, 2]),
    amounts=np.int64([0, 0, 1, 0, 0, 0, 0, 0]),
    starts=np.int64([0, 0, 0]),
    ends=np.int64([2**62, 3, 6]),
    channels=np.int64([2, 0]),
    one=np.array(1),
)


@pytest.mark.parametrize("replan", ["auto", "always"])
@pytest.mark.parametrize("release", ["0.1.0"])
def test_the_engine_of_each_release_runs(release, replan):
    engine = eaves.load(ENGINES / f"{release}.engine", device=DEVICE, replan=replan)
    for batch, trips in ((1, 0), (3, 4)):
        inputs = {"x": pattern(batch, 2, 6, 6), "trips": np.array(trips)}
        outputs = engine.run(inputs)
        for name, expected in run_onnxruntime(MODEL, inputs).items():
            np.testing.assert_allclose(outputs[name], expected, rtol=1e-4, atol=1e-5, strict=True)


if __name__ == "__main__":
    engine = eaves.build(MODEL, device="reference", precision="fp32", effort=0, dims={"N": (1, 2, 4)})
    engine.save(ENGINES / f"{eaves.__version__}.engine")
