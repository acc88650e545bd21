"""Small networks with the structures that quantisation must handle, and data for them."""

import numpy as np
import onnx

from conftest import DEVICE

# Small layers gain nothing from 8 bits on a real device, so tests demand them.
ALL_INT8 = ("--layer-precision", "*=int8")
# The reference narrows nothing to 16 bits.
REAL_DEVICE = "cpu" if DEVICE == "reference" else DEVICE


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def parse(graph, opset=17, **weights):
    """Each node is named after its result."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def filters(*shape, seed=0):
    return normal(*shape, seed=seed) * np.float32(np.sqrt(2 / np.prod(shape[1:])))


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def worst_error(actual, expected):
    """As `compare` measures it, of the worst row."""
    rows = len(expected)
    return (np.abs(actual - expected).reshape(rows, -1).max(1) / np.abs(expected).reshape(rows, -1).max(1)).max()


def convnet(seed=0):
    """A batch norm, a maximum pool, two kinds of residual, groups, a concatenation and a classifier."""
    return parse(
        """(float[N, 3, 16, 16] x) => (float[N, 10] y) {
            stem = Conv<pads=[1, 1, 1, 1]>(x, w0)
            normed = BatchNormalization(stem, gain, shift, shift, gain)
            a = Relu(normed)
            pooled = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(a)
            conv1 = Conv<pads=[1, 1, 1, 1]>(pooled, w1, shift)
            b = Relu(conv1)
            conv2 = Conv(b, w2)
            shortcut = Conv(pooled, w3)
            sum1 = Add(conv2, shortcut)
            c = Relu(sum1)
            conv3 = Conv<pads=[1, 1, 1, 1], group=2>(c, w4)
            sum2 = Add(conv3, c)
            d = Relu(sum2)
            left = Conv(d, w5)
            right = Conv<pads=[1, 1, 1, 1]>(d, w6)
            joined = Concat<axis=1>(left, right)
            conv4 = Conv<strides=[2, 2]>(joined, w7)
            e = Relu(conv4)
            means = GlobalAveragePool(e)
            flat = Flatten(means)
            y = Gemm<transB=1>(flat, w8, bias)
        }""",
        w0=filters(32, 3, 3, 3, seed=seed),
        gain=np.exp(normal(32) / 4),
        shift=normal(32, seed=1) / 4,
        w1=filters(32, 32, 3, 3),
        w2=filters(64, 32, 1, 1),
        w3=filters(64, 32, 1, 1, seed=1),
        w4=filters(64, 32, 3, 3),
        w5=filters(32, 64, 1, 1),
        w6=filters(32, 64, 3, 3),
        w7=filters(32, 64, 2, 2),
        w8=filters(10, 32),
        bias=normal(10),
    )


CONVNET_LAYERS = ["stem", "conv1", "conv2", "shortcut", "conv3", "left", "right", "conv4", "y"]
PICTURES = normal(12, 3, 16, 16)

WEIGHTS = normal(64, 32) / 8
DENSE = parse("(float[N, 64] x) => (float[N, 32] y) { y = MatMul(x, w) }", w=WEIGHTS)


def touchy():
    """One channel of `outlier` dwarfs the others, and `touchy` ignores it: 8 bits leave nothing of what it needs."""
    first, second = filters(64, 64, 3, 3, seed=1), filters(64, 64, 3, 3, seed=2)
    first[0] *= 300
    second[:, 0] = 0
    return parse(
        """(float[N, 64, 12, 12] x) => (float[N, 64, 4, 4] y) {
            first = Conv(x, w0)
            outlier = Conv(first, w1)
            touchy = Conv(outlier, w2)
            y = Conv(touchy, w3)
        }""",
        w0=filters(64, 64, 3, 3),
        w1=first,
        w2=second,
        w3=filters(64, 64, 3, 3, seed=3),
    )


def overflowing(gain=16):
    """As in T5, a residual stream grows far beyond FP16, and a normalisation brings it back."""
    return parse(
        """(float[N, 64] x) => (float[N, 64] y) {
            first = MatMul(x, w0)
            hidden = Relu(first)
            large = MatMul(hidden, w1)
            stream = Add(large, first)
            squares = Mul(stream, stream)
            variance = ReduceMean<axes=[1]>(squares)
            deviation = Sqrt(variance)
            normed = Div(stream, deviation)
            third = MatMul(normed, w2)
            last = Relu(third)
            y = MatMul(last, w2)
        }""",
        w0=normal(64, 64) / 8 * gain,
        w1=normal(64, 64, seed=1) / 8 * gain,
        w2=normal(64, 64, seed=2) / 8,
    )


def linear_attention():
    """As in EfficientViT, a column of ones beside the values gives the sums to divide by."""
    return parse(
        """(float[2, 256, 64] x) => (float[2, 256, 64] y)
           <int64[6] pads = {0, 0, 0, 0, 0, 1}, float one = {1}, float tiny = {1e-15}, int64[2] parts = {64, 1}> {
            q = MatMul(x, w0)
            k = MatMul(x, w1)
            v = MatMul(x, w2)
            queries = Relu(q)
            keys = Relu(k)
            values = Pad(v, pads, one)
            turned = Transpose<perm=[0, 2, 1]>(keys)
            context = MatMul(turned, values)
            attended = MatMul(queries, context)
            sums, weights = Split<axis=2>(attended, parts)
            divisor = Add(weights, tiny)
            means = Div(sums, divisor)
            third = MatMul(means, w0)
            last = Relu(third)
            y = MatMul(last, w1)
        }""",
        **{f"w{i}": normal(64, 64, seed=i) / 8 for i in range(3)},
    )
