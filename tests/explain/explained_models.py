"""Small models whose explanations can be worked out by hand."""

import json

import numpy as np
import onnx

from conftest import DEVICE

FAST_DEVICE = "cpu" if DEVICE == "reference" else DEVICE  # The reference fuses nothing.


def parse(graph, **shapes):
    """Each node is named after its first output, with '/' for '__'. Weights are random."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}')
    for name, shape in shapes.items():
        weights = np.random.default_rng(0).uniform(0.01, 0.1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    for node in model.graph.node:
        node.name = node.output[0].replace("__", "/")
    return model


def explain(eaves, model, *options):
    place = [] if {"--device", "--target"} & set(options) else ["--device", FAST_DEVICE, "--effort", "0"]
    return json.loads(eaves.call("explain", eaves.file_of(model), *place, "--json", *options).stdout)


def classifier(height=32, width=32):
    return parse(
        f"""(float[N, 16, {height}, {width}] x) => (float[N, 10] head__scores) {{
            stem__conv = Conv <pads = [1, 1, 1, 1]> (x, w1)
            stem__norm = BatchNormalization(stem__conv, v, v, v, v)
            stem__relu = Relu(stem__norm)
            same = Identity(stem__relu)
            unused = Tanh(same)
            doubled = Add(w2, w2)
            body__conv = Conv <strides = [2, 2]> (same, doubled)
            head__pool = GlobalAveragePool(body__conv)
            head__flat = Flatten(head__pool)
            head__scores = MatMul(head__flat, w3)
        }}""",
        w1=(32, 16, 3, 3),
        v=(32,),
        w2=(64, 32, 1, 1),
        w3=(64, 10),
    )


CLASSIFIER = classifier()
CLASSIFIER_FLOPS = 2 * (32 * 32 * 32 * 16 * 9 + 16 * 16 * 64 * 32 + 64 * 10)
ANY_SIZE = classifier("height", "width")

DETECTOR = parse(
    """(uint8[1, 8, 16, 16] pixels) => (int64[kept, 3] kept) {
        image = Cast <to = 1> (pixels)
        smooth = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (image)
        offsets = Conv(smooth, w1)
        logits = Conv(smooth, w2)
        four = Constant <value = int64[3] {1, 4, 256}> ()
        rows = Reshape(offsets, four)
        turned = Transpose <perm = [0, 2, 1]> (rows)
        boxes = Sin(turned)
        chances = Reshape(logits, four)
        most = Constant <value = int64[1] {100}> ()
        kept = NonMaxSuppression(boxes, chances, most)
    }""",
    w1=(4, 8, 1, 1),
    w2=(4, 8, 1, 1),
)

WITH_HOST_STEP = parse(
    """(float[64] x) => (float[count] y) {
        negated = Neg(x)
        distinct = Unique(negated)
        y = Relu(distinct)
    }"""
)

LOOP = parse(
    """(float[8, 64] x, int64 trips) => (float[8, 64] y) {
        go = Constant <value = bool {1}> ()
        y = Loop(trips, go, x) <body = b (int64 i, bool c, float[8, 64] h) => (bool more, float[8, 64] next) {
            more = Identity(c)
            next = MatMul(h, w)
        }>
    }""",
    w=(64, 64),
)

HOSTILE_NAME = '</script><img src=x onerror="window.injected=1">&amp;{{report}}\x1b[31m\r\n\u202e\'$(x)'


def with_hostile_names():
    model = classifier()
    for node in model.graph.node:
        node.name = f"{HOSTILE_NAME}{node.name}"
    model.graph.input[0].name = model.graph.node[0].input[0] = HOSTILE_NAME
    return model
