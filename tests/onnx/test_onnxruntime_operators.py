"""The operators that ONNX Runtime's optimisers and quantisers write."""

import numpy as np
import pytest

from bundle import FP32, Bundle, Free, assert_agree, floats
from conftest import run_onnxruntime

MS = "com.microsoft."


def test_fused_layers(eaves):
    bundle = Bundle(17)
    image, rows = bundle.input(2, 3, 6, 5), bundle.input(4, 6)
    filters = bundle.weights(4, 3, 3, 3), bundle.weights(4)
    bundle.add(MS + "FusedConv", image, *filters, activation="Clip", activation_params=[-1.0, 2.0], pads=[1] * 4)
    bundle.add(MS + "FusedConv", image, *filters, bundle.input(2, 4, 4, 3), activation="Relu")
    bundle.add(MS + "FusedConv", image, *filters, activation="HardSigmoid", activation_params=[0.3, 0.4])
    bundle.add(
        MS + "FusedGemm",
        rows,
        bundle.weights(5, 6),
        bundle.weights(5),
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.3,
    )
    bundle.check(eaves)


def test_fused_layers_of_diffusion_models(eaves):
    """ONNX Runtime has these only for GPUs, so it runs what they stand for."""
    fused, plain = Bundle(21), Bundle(21)
    x, scale, bias, filters = fused.weights(2, 3, 5, 8), fused.weights(8), fused.weights(8), fused.weights(4, 2, 2, 8)
    image, rows = fused.feed(x), fused.feed(x[0])
    actual = [
        fused.add(MS + "GroupNorm", image, scale, bias, groups=2, activation=1),
        fused.add(MS + "NhwcConv", image, filters),
        fused.add(MS + "BiasSplitGelu", rows, bias),
        fused.add(MS + "BiasAdd", rows, bias, rows),
    ]
    planes = plain.feed(x.transpose(0, 3, 1, 2).copy())
    normalized = plain.step("GroupNormalization", planes, scale, bias, num_groups=2)
    values, gates = np.split(x[0] + bias, 2, axis=-1)
    wanted = [
        plain.add("Transpose", plain.step("Mul", normalized, plain.step("Sigmoid", normalized)), perm=[0, 2, 3, 1]),
        plain.add("Transpose", plain.step("Conv", planes, filters.transpose(0, 3, 1, 2)), perm=[0, 2, 3, 1]),
        plain.add("Mul", values, plain.step("Gelu", gates)),
        plain.add("Add", x[0] + bias, x[0]),
    ]
    results, expected = eaves.run(fused.model(), fused.inputs, *FP32), run_onnxruntime(plain.model(), plain.inputs)
    for ours, theirs in zip(actual, wanted, strict=True):
        np.testing.assert_allclose(results[ours], expected[theirs], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_layers(eaves, dtype):
    bundle, limits = Bundle(17), np.iinfo(dtype)

    def grid(scale):
        return np.float32(scale), dtype(limits.min + 121)

    def tensor(*shape):
        return bundle.input(*shape, low=limits.min, high=limits.max, dtype=dtype), *grid(0.0213)

    a, b, y = tensor(2, 3, 4, 6), tensor(2, 3, 4, 6), grid(0.0371)
    bundle.add(MS + "QLinearAdd", *a, *tensor(6), *y)
    bundle.add(MS + "QLinearMul", *a, *b, *y)
    bundle.add(MS + "QLinearSigmoid", *a, *grid(0.0079))
    bundle.add(MS + "QLinearLeakyRelu", *a, *y, alpha=0.2)
    bundle.add(MS + "QLinearSoftmax", *a, np.float32(1 / 256), dtype(limits.min), axis=1, opset=13)
    bundle.add(MS + "QLinearGlobalAveragePool", *a, *y, channels_last=1)
    bundle.add(MS + "QLinearAveragePool", *a, *y, kernel_shape=[3, 3], pads=[1] * 4)
    bundle.add(MS + "QLinearConcat", *y, *a, *b, axis=1)
    bundle.add(MS + "QLinearWhere", bundle.feed(bundle.weights(6) > 0), *a, *b, *y)
    bundle.add(MS + "QuantizeLinear", bundle.step(MS + "DequantizeLinear", *a), *y)
    # Some processors saturate sums of two products of full bytes.
    weights = (
        bundle.weights(5, 6, low=-60, high=60, dtype=np.int8),
        bundle.weights(5, low=0.01, high=0.02),
        np.zeros(5, np.int8),
    )
    bundle.add(MS + "QGemm", *tensor(4, 6), *weights, np.int32([1, 200, -3000, 4, 5]), *y, transB=1)

    expected = run_onnxruntime(bundle.model(), bundle.inputs)
    for name, actual in eaves.run(bundle.model(), bundle.inputs, *FP32).items():
        steps = np.abs(actual.astype(int) - expected[name])
        assert actual.dtype == dtype and steps.max() <= 1 and steps.mean() < 0.02, name


def test_products_with_quantized_weights(eaves):
    bundle = Bundle(17)
    x, codes = bundle.input(2, 3, 40), bundle.input(2, 3, 40, low=0, high=255, dtype=np.uint8)
    weights, scales, bias = (
        bundle.weights(40, 12, low=-60, high=60, dtype=np.int8),
        bundle.weights(12, low=0.001, high=0.002),
        bundle.weights(12),
    )
    bundle.add(MS + "DynamicQuantizeMatMul", x, weights, scales, np.zeros(12, np.int8), bias)
    bundle.add(MS + "MatMulIntegerToFloat", codes, weights, floats(0.02), scales, np.uint8([100]), "", bias)
    bundle.add(
        MS + "QAttention",
        codes,
        weights,
        bias,
        floats(0.02),
        scales[:1],
        np.int32([3, 2]),
        np.uint8([100]),
        num_heads=2,
    )
    for bits in (2, 4, 8):
        packed, steps = bundle.weights(12, 3, 2 * bits, low=0, high=256, dtype=np.uint8), bundle.weights(36) / 20
        zeros = bundle.weights(12 * -(-3 * bits // 8), low=0, high=256, dtype=np.uint8)
        for rest in [(), (zeros, "", bias)]:
            bundle.add(MS + "MatMulNBits", x, packed, steps, *rest, K=40, N=12, bits=bits, block_size=16)
    bundle.check(eaves)


def test_quantized_tables(eaves):
    bundle = Bundle(17)
    ids = bundle.input(2, 3, low=0, high=5, dtype=np.int32)

    def codes(*shape):
        return bundle.weights(*shape, low=0, high=256, dtype=np.uint8)

    for zeros in [(), (codes(5, 2),)]:
        bundle.add(MS + "GatherBlockQuantized", codes(5, 24), ids, bundle.weights(5, 3), *zeros, block_size=16)
    tables = codes(5, 8), codes(4, 8), codes(5, 8), codes(8), codes(8)
    grids = [np.float32(0.01 * i) for i in range(1, 6)] + [np.uint8(100 + i) for i in range(5)]
    bundle.add(MS + "QEmbedLayerNormalization", ids, ids, *tables, "", *grids, outputs=2)
    bundle.check(eaves)


def test_quantized_lstm(eaves):
    """ONNX Runtime also rounds the inputs and the state."""
    bundle = Bundle(17)
    w, r = (bundle.weights(2, size, 12, low=-60, high=60, dtype=np.int8) for size in (4, 3))
    grids = bundle.weights(2, 12, low=0.005, high=0.01), np.zeros((2, 12), np.int8), floats(0.01, 0.02), np.int8([0, 0])
    x = bundle.input(5, 2, 4, low=-1, high=1)
    bundle.add(
        MS + "DynamicQuantizeLSTM", x, w, r, *[""] * 5, *grids, hidden_size=3, direction="bidirectional", outputs=3
    )
    assert_agree(eaves.run(bundle.model(), bundle.inputs, *FP32), run_onnxruntime(bundle.model(), bundle.inputs), 1e-2)


def test_relative_position_bias(eaves):
    bundle = Bundle(17)
    table = bundle.weights(2, 8)
    both, back = (
        bundle.add(
            MS + "RelativePositionBias",
            bundle.feed(table.reshape(8, 2)),
            12,
            12,
            max_distance=10,
            is_bidirectional=flag,
        )
        for flag in (1, 0)
    )
    biases = eaves.run(bundle.model(), bundle.inputs, *FP32)
    np.testing.assert_array_equal(biases[both][0, :, 6], table[:, [3, 3, 2, 2, 2, 1, 0, 5, 6, 6, 6, 7]])
    np.testing.assert_array_equal(biases[back][0, :, 10], table[:, [7, 7, 7, 6, 5, 4, 4, 3, 2, 1, 0, 0]])


def test_rotary_embedding(eaves):
    bundle = Bundle(17)
    caches, positions = (bundle.weights(9, 4), bundle.weights(9, 4)), bundle.input(2, 3, low=0, high=9, dtype=np.int64)
    bundle.add(MS + "RotaryEmbedding", bundle.input(2, 3, 16), positions, *caches)
    bundle.add(MS + "RotaryEmbedding", bundle.input(2, 2, 3, 8), bundle.feed(np.array([4])), *caches, interleaved=1)
    bundle.add(MS + "RotaryEmbedding", bundle.input(2, 3, 24), positions, *caches, num_heads=2, rotary_embedding_dim=8)
    bundle.check(eaves)


@pytest.mark.parametrize(("length", "past", "totals"), [(5, 0, [5, 5]), (1, 6, [7, 4]), (3, 4, [7])])
def test_group_query_attention(eaves, length, past, totals):
    bundle, batch = Bundle(17), len(totals)
    rest = [bundle.input(batch, 2, Free("past", past), 16) for _ in range(2)]
    rest += [bundle.feed(np.int32(totals) - 1), bundle.feed(np.array(length + past, np.int32))]
    heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    separate = [bundle.input(batch, length, width) for width in (64, 32, 32)]
    bundle.add(MS + "GroupQueryAttention", *separate, *rest, local_window_size=3, softcap=2.0, **heads)
    caches = bundle.weights(9, 8), bundle.weights(9, 8)
    bundle.add(
        MS + "GroupQueryAttention", bundle.input(batch, length, 128), "", "", *rest, *caches, do_rotary=1, **heads
    )
    bundle.check(eaves)
