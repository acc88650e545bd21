"""Recurrent layers, attention and what goes with it."""

import numpy as np
import pytest

from bundle import Bundle, Free

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@pytest.mark.parametrize("time", [3, Free("time", 11)], ids=["fixed", "free"])
def test_recurrent_layers(eaves, time):
    bundle = Bundle(14)
    x = bundle.input(time, 3, 4)
    lengths = bundle.feed(np.array([3, 1, 2], np.int32))

    def add(op, direction, *more, **attributes):
        n, width = 2 if direction == "bidirectional" else 1, 5 * GATES[op]
        weights = [bundle.weights(n, width, 4), bundle.weights(n, width, 5), bundle.weights(n, 2 * width)]
        outputs = 3 if op == "LSTM" else 2
        bundle.add(op, x, *weights, *more, direction=direction, hidden_size=5, outputs=outputs, **attributes)

    for op in GATES:
        add(op, "reverse")
        add(op, "bidirectional", lengths, bundle.input(2, 3, 5))
    add("RNN", "forward", activations=["LeakyRelu"], activation_alpha=[0.3], activation_beta=[0.0], clip=0.8)
    add("GRU", "forward", linear_before_reset=1)
    add("LSTM", "forward", "", bundle.input(1, 3, 5), bundle.input(1, 3, 5), bundle.weights(1, 15), clip=0.7)
    add("LSTM", "forward", input_forget=1, activations=["Sigmoid", "Softsign", "Relu"])
    bundle.check_symbolically(eaves)


def test_attention(eaves):
    bundle = Bundle(23)
    length, past = Free("length", 3), Free("past", 4)
    q, k, v = bundle.input(2, length, 24), bundle.input(2, length, 12), bundle.input(2, length, 10)
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    bundle.add("Attention", q, k, v, is_causal=1, **heads)
    bundle.add("Attention", q, k, v, bundle.input(2, 1, length, length), softcap=2.0, scale=0.3, **heads)
    cache = bundle.input(2, 2, past, 6), bundle.input(2, 2, past, 5)
    bundle.add("Attention", q, k, v, "", *cache, is_causal=1, outputs=3, **heads)
    positions = bundle.input(2, length, low=0, high=9, dtype=np.int64)
    for interleaved in [0, 1]:
        tables = bundle.weights(9, 2), bundle.weights(9, 2)
        bundle.add(
            "RotaryEmbedding", q, *tables, positions, num_heads=4, rotary_embedding_dim=4, interleaved=interleaved
        )
    bundle.check_symbolically(eaves)


def test_fusions_of_onnx_runtime(eaves):
    bundle = Bundle(17)
    x, vector = bundle.input(2, 5, 12), bundle.weights(12)

    def add(op, *operands, **attributes):
        bundle.add(f"com.microsoft.{op}", *operands, **attributes)

    for op, operands in {"Gelu": [x], "QuickGelu": [x], "BiasGelu": [x, vector], "FastGelu": [x, vector]}.items():
        add(op, *operands)
    add("FusedMatMul", x, bundle.input(2, 5, 3), transA=1, alpha=0.5)
    add("FusedMatMul", x, bundle.input(7, 2, 12), transB=1, transBatchB=1)
    add("SkipLayerNormalization", x, bundle.input(2, 5, 12), vector, bundle.weights(12), bundle.weights(12))
    add("SkipSimplifiedLayerNormalization", x, bundle.input(2, 5, 12), vector, epsilon=1e-5)
    bundle.add("SimplifiedLayerNormalization", x, vector)

    flags = bundle.feed(np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], np.int32))
    ids, segments = (bundle.input(2, 5, low=0, high=size, dtype=np.int32) for size in [9, 2])
    tables = [bundle.weights(rows, 12) for rows in [9, 8, 2]]
    add("EmbedLayerNormalization", ids, segments, *tables, vector, bundle.weights(12), flags, outputs=2)

    packed = bundle.weights(12, 36), bundle.weights(36)
    for mask in [flags, bundle.feed(np.array([3, 5], np.int32)), bundle.feed(np.array([3, 5, 1, 2], np.int32))]:
        add("Attention", x, *packed, mask, num_heads=3)
    add("Attention", x, *packed, "", bundle.input(2, 2, 3, 6, 4), num_heads=3, unidirectional=1, outputs=2)
    add("Attention", x, *packed, "", "", bundle.input(1, 3, 5, 5), num_heads=3, qkv_hidden_sizes=[15, 15, 6])
    add("MultiHeadAttention", x, bundle.input(2, 5, 12), bundle.input(2, 5, 12), packed[1], flags, num_heads=3)
    cache = bundle.input(2, 3, 6, 4), bundle.input(2, 3, 6, 4)
    add("MultiHeadAttention", x, x, x, "", "", "", *cache, num_heads=3, unidirectional=1, outputs=3)
    bundle.check(eaves)


def test_einsum_determinants_and_losses(eaves):
    bundle = Bundle(17)
    for equation, *shapes in [
        ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("...ij,...j->...i", (2, 1, 3, 4), (1, 5, 4)),
        ("iij->ji", (3, 3, 2)),
        ("ab,bc,cd->da", (2, 3), (3, 4), (4, 5)),
        ("j,ai", (3,), (2, 4)),
        ("ij,ik->", (3, 2), (3, 4)),
    ]:
        bundle.add("Einsum", *(bundle.input(*shape) for shape in shapes), equation=equation)
    bundle.add("Det", bundle.input(3, 2, 4, 4))
    bundle.add("Det", bundle.input(11, 11, low=-1, high=1))
    scores, targets = bundle.input(3, 5, 4), bundle.input(3, 4, low=0, high=5, dtype=np.int64)
    for reduction in ["none", "sum", "mean"]:
        weights = bundle.weights(5, low=0.1)
        bundle.add("SoftmaxCrossEntropyLoss", scores, targets, weights, reduction=reduction, ignore_index=2)
        bundle.add("NegativeLogLikelihoodLoss", scores, targets, reduction=reduction)
    bundle.check(eaves)


def test_sequences(eaves):
    bundle = Bundle(17)
    step = bundle.step
    x = bundle.input(Free("n", 3), 7)
    parts = step("SplitToSequence", x, 3, axis=1)
    bundle.add("SequenceLength", parts)
    changed = step("SequenceErase", step("SequenceInsert", parts, step("Neg", x), -1), 0)
    bundle.add("ConcatFromSequence", changed, axis=1)
    columns = step("SplitToSequence", x, axis=1, keepdims=0)
    bundle.add("SequenceAt", columns, bundle.feed(np.array(-2)))
    bundle.add("ConcatFromSequence", columns, axis=0, new_axis=1)
    bundle.add("OptionalGetElement", step("Optional", x))
    bundle.check_symbolically(eaves)
