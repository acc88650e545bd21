"""Post-processing as the Object Detection API writes it, against NumPy."""

import numpy as np
import onnx
import pytest

from graph_defs import Graph, uff_file, uff_node

pytestmark = pytest.mark.fp32

BOXES, PER_CLASS, TOTAL = 60, 6, 16


def length(graph, tensor):
    return graph.StridedSlice(graph.Shape(tensor), [0], [1], [1], shrink_axis_mask=1)


def keep(graph, flags, *tensors):
    rows = graph.Cast(graph.Reshape(graph.Where(flags), [-1]), DstT=np.int32)
    return [graph.Gather(tensor, rows) for tensor in tensors]


def clip(graph, boxes, *others):
    boxes = graph.Maximum(graph.Minimum(boxes, 1.0), 0.0)
    sides = graph.Split(1, boxes, num_split=4)
    area = graph.Mul(graph.Sub(sides + ":2", sides), graph.Sub(sides + ":3", sides + ":1"))
    return keep(graph, graph.Greater(graph.Squeeze(area, squeeze_dims=[1]), 0.0), boxes, *others)


def detector(classes, clips_first):
    graph = Graph()
    all_boxes, all_scores = graph.placeholder("boxes", [BOXES, 4]), graph.placeholder("scores", [BOXES, classes])
    found = []
    for label in range(classes):
        scores = graph.Reshape(graph.Slice(all_scores, [0, label], [-1, 1]), [-1])
        if clips_first:
            boxes, scores = clip(graph, *keep(graph, graph.Greater(scores, 0.5), all_boxes, scores))
            kept = graph.NonMaxSuppressionV2(boxes, scores, graph.Minimum(PER_CLASS, length(graph, boxes)), 0.3)
        else:
            boxes, kept = all_boxes, graph.NonMaxSuppressionV3(all_boxes, scores, PER_CLASS, 0.3, 0.5)
        scores = graph.Gather(scores, kept)
        found.append((graph.Gather(boxes, kept), scores, graph.Add(graph.ZerosLike(scores), float(label))))
    fields = [graph.ConcatV2(*parts, 0) for parts in zip(*found, strict=True)]
    if not clips_first:
        fields = clip(graph, *fields)
    order = graph.TopKV2(fields[1], length(graph, fields[0])) + ":1"
    count = graph.Minimum(TOTAL, length(graph, order), name="count")
    for name, tensor, rest in zip(["box", "score", "label"], fields, [[4], [], []], strict=True):
        best = graph.Gather(graph.Gather(tensor, order), graph.Range(0, count, 1))
        graph.ConcatV2(best, graph.Fill(graph.Pack(graph.Sub(TOTAL, count), *rest), 0.0), 0, name=name)
    graph.Identity(count, name="found")
    return graph


def area(box):
    return np.prod(np.maximum(box[2:] - box[:2], 0))


def overlap(a, b):
    shared = area(np.concatenate([np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])]))
    return shared / (area(a) + area(b) - shared)


def detect(boxes, scores, clips_first, per_class=PER_CLASS):
    clipped = np.clip(boxes, 0, 1)
    compared = clipped if clips_first else boxes
    found = []
    for label, column in enumerate(scores.T):
        kept = []
        for i in np.argsort(-column, kind="stable"):
            is_candidate = column[i] > 0.5 and area(compared[i]) > 0 and len(kept) < per_class
            if is_candidate and all(overlap(compared[i], compared[j]) <= 0.3 for j in kept):
                kept.append(i)
        found += [(*clipped[i], column[i], label) for i in kept if area(clipped[i]) > 0]
    return np.array(sorted(found, key=lambda row: -row[4])[:TOTAL], np.float32).reshape(-1, 6)


@pytest.mark.parametrize("clips_first", [True, False])
@pytest.mark.parametrize("best_score", [0.4, 0.52, 1])
def test_detections(eaves, clips_first, best_score):
    random = np.random.default_rng(2)
    corners = random.uniform(-0.6, 1.1, (BOXES, 2))
    boxes = np.hstack([corners, corners + random.uniform(0.2, 0.7, (BOXES, 2))]).astype(np.float32)
    scores = random.uniform(0, best_score, (BOXES, 5)).round(2).astype(np.float32)  # With ties.
    scores[:, 3] = 0
    expected = detect(boxes, scores, clips_first)
    actual = eaves.run(detector(5, clips_first).save(eaves.folder), {"boxes": boxes, "scores": scores})
    assert actual["found"] == len(expected)
    rows = np.column_stack([actual["box"], actual["score"], actual["label"]])
    np.testing.assert_array_equal(rows, np.pad(expected, [(0, TOTAL - len(expected)), (0, 0)]))


@pytest.mark.parametrize("clips_first", [True, False])
def test_more_classes_take_no_more_launches(eaves, clips_first):
    few, many = (eaves.bench(detector(n, clips_first).save(eaves.folder))["launches"] for n in (4, 30))
    assert few == many


def candidates():
    """Boxes within the picture, and scores for 3 classes."""
    random = np.random.default_rng(4)
    corners = random.uniform(0, 0.5, (BOXES, 2))
    boxes = np.hstack([corners, corners + random.uniform(0.2, 0.5, (BOXES, 2))]).astype(np.float32)
    return boxes, random.uniform(0, 0.6, (BOXES, 3)).astype(np.float32)


def assert_rows(count, boxes, scores, classes, expected):
    assert count.item() == len(expected) > 0
    rows = np.column_stack([boxes.reshape(-1, 4), scores.ravel(), classes.ravel()])
    np.testing.assert_allclose(rows[: len(expected)], expected, atol=1e-6)
    assert not rows[len(expected) :, :5].any()


def test_combined_suppression(eaves):
    boxes, scores = candidates()
    graph = Graph()
    inputs = graph.placeholder("boxes", [1, BOXES, 1, 4]), graph.placeholder("scores", [1, BOXES, 3])
    graph.CombinedNonMaxSuppression(*inputs, 3, TOTAL, 0.3, 0.5, name="y")
    y = eaves.run(graph.save(eaves.folder), {"boxes": boxes[None, :, None], "scores": scores[None]})
    assert_rows(y["y:3"], y["y"], y["y:1"], y["y:2"], detect(boxes, scores, True, 3))


def run_plugin(eaves, op, inputs, classes_type, **attributes):
    helper, floats = onnx.helper, onnx.TensorProto.FLOAT
    types = {"count": onnx.TensorProto.INT32, "found": floats, "best": floats, "labels": classes_type}
    graph = helper.make_graph(
        [helper.make_node(op, list(inputs), list(types), **attributes)],
        "detector",
        [helper.make_tensor_value_info(name, floats, array.shape) for name, array in inputs.items()],
        [helper.make_tensor_value_info(name, dtype, None) for name, dtype in types.items()],
    )
    outputs = eaves.run(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), inputs)
    return [outputs[name] for name in types]


def test_efficient_nms_with_anchors(eaves):
    boxes, scores = candidates()
    anchors = np.full((1, BOXES, 4), [0.4, 0.6, 0.5, 0.25], np.float32)
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    offsets = np.hstack([(centres - anchors[0, :, :2]) / anchors[0, :, 2:], np.log(sizes / anchors[0, :, 2:])])
    inputs = {"boxes": offsets[None], "scores": scores[None], "anchors": anchors}
    rules = {"box_coding": 1, "background_class": 1, "iou_threshold": 0.3, "max_output_boxes": TOTAL}
    actual = run_plugin(eaves, "EfficientNMS_TRT", inputs, onnx.TensorProto.INT32, **rules)
    assert_rows(*actual, detect(boxes, scores * [1, 0, 1], True, TOTAL))


def test_efficient_nms_across_classes(eaves):
    boxes, scores = candidates()
    rules = {"class_agnostic": 1, "background_class": [-1], "iou_threshold": 0.3, "max_output_boxes": TOTAL}
    inputs = {"boxes": boxes[None], "scores": scores[None]}
    expected = detect(boxes, scores.max(1, keepdims=True), True, TOTAL)
    expected[:, 5] = [np.argwhere(scores == score)[0, 1] for score in expected[:, 4]]
    assert_rows(*run_plugin(eaves, "EfficientNMS_TRT", inputs, onnx.TensorProto.INT32, **rules), expected)


def test_efficient_nms_includes_both_its_thresholds(eaves):
    inputs = {
        "boxes": np.float32([[[0, 0, 2, 1], [0, 0, 1, 1], [5, 5, 6, 6]]]),
        "scores": np.float32([[[1], [0.7], [0.5]]]),
    }
    count, _, scores, _ = run_plugin(eaves, "EfficientNMS_TRT", inputs, onnx.TensorProto.INT32, iou_threshold=0.5)
    assert scores[0, : count.item()].tolist() == [1, 0.5]


@pytest.mark.parametrize("code", range(4))
def test_the_uff_plugins_undo_each_coding_of_a_box(eaves, code):
    """The prior is the first of the right-hand cell of the second map: its scale is 0.5, and its ratio 4."""
    prior, box, variances = np.array([0.25, 0.375, 1.25, 0.625]), np.array([0.3, 0.2, 0.9, 0.7]), [0.1, 0.1, 0.2, 0.2]
    size = prior[2:] - prior[:2]
    centred = np.hstack([(box[:2] + box[2:] - prior[:2] - prior[2:]) / 2 / size, np.log((box[2:] - box[:2]) / size)])
    inputs = {"offsets": np.zeros((1, 5, 4), np.float32), "scores": np.zeros((1, 5, 2), np.float32)}
    codings = [box - prior, centred, (box - prior) / np.tile(size, 2), centred[[1, 0, 3, 2]]]
    inputs["offsets"][0, 3], inputs["scores"][0, 3, 1] = codings[code] / variances, 0.8
    grid = {"numLayers": 2, "maxSize": 0.5, "featureMapShapes": [1, 1, 1, 2], "aspectRatios": [4.0]}
    rules = {"codeType": code, "numClasses": 2, "topK": 5, "keepTopK": 2, "nmsThreshold": 0.5}
    nodes = [uff_node(name, "Input", shape=list(array.shape)) for name, array in inputs.items()] + [
        uff_node("priors", "_GridAnchorRect_TRT", variance=variances, **grid),
        uff_node("found", "_NMS_TRT", "offsets", "scores", "priors", **rules),
        uff_node("out", "MarkOutput", "found"),
    ]
    (eaves.folder / "ssd.uff").write_bytes(uff_file(nodes))
    rows = eaves.run("ssd.uff", inputs)["found"][0, 0]
    np.testing.assert_allclose(rows, [[0, 1, 0.8, *box], [0, -1, 0, 0, 0, 0, 0]], atol=1e-6)


def test_batched_nms_takes_only_the_best_candidates(eaves):
    boxes, scores = candidates()
    inputs = {"boxes": boxes[None, :, None], "scores": scores[None]}
    rules = {"topK": 4, "keepTopK": TOTAL, "scoreThreshold": 0.5, "iouThreshold": 0.3}
    actual = run_plugin(eaves, "BatchedNMS_TRT", inputs, onnx.TensorProto.FLOAT, **rules)
    assert_rows(*actual, detect(boxes, scores * (scores >= np.sort(scores, 0)[-4]), True, TOTAL))


@pytest.mark.nvrtc
def test_a_detector_stays_on_the_gpu(eaves):
    path = detector(30, clips_first=True).save(eaves.folder)
    devices = [device for device, *_ in eaves.steps(path, "--target", "sm_90", "--effort", "0")]
    assert set(devices) == {"cuda"}
    assert len(devices) <= 15
