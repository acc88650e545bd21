"""ONNX is written back as it was. An engine holds primitives, so converting one tests how each of those is spelt."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from conftest import run_onnxruntime
from tool_models import normal, parse, residual


def convert(eaves, model, *options):
    eaves.call("convert", eaves.file_of(model), "-o", "standard.onnx", *options)
    onnx.checker.check_model(eaves.folder / "standard.onnx", full_check=True)
    return onnx.load(eaves.folder / "standard.onnx")


def test_nothing_of_an_onnx_model_is_lost(eaves):
    model = parse(
        """(float[N, 2] x, seq(float[2]) list, optional(float[2]) maybe, string[1] word, bool c)
            => (float[N, 2] y, float s) {
            y = acme.Leaky <slope = 0.5> (x)
            words = Constant <value_strings = ["a", "b"]> ()
            nothing = Optional <type = float[2]> ()
            s = If (c) <else_branch = e () => (float q) { q = Constant <value_float = 2.0> () },
                        then_branch = t () => (float p) { p = Constant <value_float = 1.0> () }>
        }""",
        opset=21,
        functions="""<domain: "acme", opset_import: ["": 21]>
            Leaky <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }""",
        labels=np.array(["cat", "dog"], object),
        nibbles=np.array([1, -2, 3], ml_dtypes.int4),
    )
    model.producer_name, model.producer_version, model.model_version, model.domain = "loom", "2", 7, "org.acme"
    model.graph.doc_string = model.graph.input[0].doc_string = model.functions[0].doc_string = "Notes"
    model.graph.node[0].metadata_props.add(key="line", value="12")
    values, indices = numpy_helper.from_array(normal(1), "sparse"), numpy_helper.from_array(np.int64([2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    for node in (*model.functions[0].node, *(branch.g.node[0] for branch in model.graph.node[3].attribute)):
        node.ClearField("domain")
    assert convert(eaves, model) == model


def test_external_data(eaves):
    model = residual()
    assert convert(eaves, model, "--external-data").graph.node == model.graph.node
    assert (eaves.folder / "standard.onnx").stat().st_size < (eaves.folder / "standard.onnx.data").stat().st_size
    image = {"image": normal(1, 3, 8, 8)}
    expected = run_onnxruntime(model, image)["scores"]
    np.testing.assert_array_equal(run_onnxruntime(eaves.folder / "standard.onnx", image)["scores"], expected)

    (eaves.folder / "standard.onnx").rename(eaves.folder / "moved.onnx")
    refused = eaves.call("convert", "moved.onnx", "-o", "standard.onnx", "--external-data", status=2)
    assert "holds the model's weights" in refused.stderr
    np.testing.assert_array_equal(run_onnxruntime(convert(eaves, "moved.onnx"), image)["scores"], expected)


def test_weights_beyond_protobufs_limit_go_outside_by_themselves(eaves):
    size = 2**31
    with open(eaves.folder / "weights", "wb") as file:
        file.truncate(size)
    model = parse("(int64[1] i) => (uint8[1, 65536] y) { y = Gather(w, i) }")
    weights = model.graph.initializer.add(name="w", data_type=TensorProto.UINT8, dims=[32768, 65536], data_location=1)
    weights.external_data.add(key="location", value="weights")
    (eaves.folder / "big.onnx.data").symlink_to("/dev/null")  # It spares the disk, but the summary cannot read it.
    done = eaves.call("convert", eaves.file_of(model), "-o", "big.onnx", status=None)
    assert "the weights are in 'big.onnx.data'" in done.stderr
    (written,) = onnx.load(eaves.folder / "big.onnx", load_external_data=False).graph.initializer
    assert {entry.key: entry.value for entry in written.external_data}["length"] == str(size)


def test_a_plugin_becomes_standard_operators(eaves):
    model = parse("""(float[2, 20, 4] boxes, float[2, 20, 3] scores)
        => (int32[2, 1] n, float[2, 5, 4] b, float[2, 5] s, int32[2, 5] c) {
        n, b, s, c = EfficientNMS_TRT <score_threshold = 0.5, iou_threshold = 0.3, max_output_boxes = 5> (boxes, scores)
    }""")
    corners = np.abs(normal(2, 20, 2))
    inputs = {"boxes": np.concatenate([corners, corners + 1], -1), "scores": normal(2, 20, 3)}
    np.testing.assert_equal(run_onnxruntime(convert(eaves, model), inputs), eaves.run(model, inputs))


def test_an_unknown_operator_has_no_standard_form(eaves):
    model = eaves.file_of(parse("(float[2] x) => (float[2] y) { y = acme.Magic(x) }"))
    assert "unknown operator" in eaves.call("convert", model, "-o", "standard.onnx", status=1).stderr
    assert not (eaves.folder / "standard.onnx").exists()


def constants(**values):
    return {name: np.asarray(value, np.float32 if isinstance(value, float) else None) for name, value in values.items()}


# Each reads x, of shape [N, 4, H, 6], and writes y.
CASES = {
    "convolutions": (
        """a = Conv <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, w, bias)
           b = Conv <auto_pad = "SAME_LOWER", strides = [2, 1], group = 2> (a, half)
           y = ConvTranspose <strides = [2, 2], output_padding = [1, 1]> (b, w, bias)""",
        {"w": normal(4, 4, 3, 3), "half": normal(4, 2, 2, 2), "bias": normal(4)},
    ),
    "pools": (
        """a = MaxPool <kernel_shape = [2, 2], strides = [2, 1], ceil_mode = 1> (x)
           b = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> (a)
           y = AveragePool <kernel_shape = [2, 2], auto_pad = "SAME_LOWER", strides = [2, 2]> (b)""",
        {},
    ),
    "resizing": (
        """a = Resize <mode = "linear"> (x, , twice)  b = Resize <mode = "nearest"> (a, , odd)
           y = Resize <mode = "cubic"> (b, , twice)""",
        {"twice": np.float32([1, 1, 2, 2]), "odd": np.float32([1, 1, 0.5, 1.5])},
    ),
    "movement": (
        """a = Slice(x, starts, ends, axes, steps)  b = Pad <mode = "reflect"> (a, pads)
           c = DepthToSpace <blocksize = 2> (b)  y = Trilu(c)""",
        constants(starts=[-1, 1], ends=[-99, 5], axes=[2, 3], steps=[-2, 1], pads=[0, 0, 1, 2, 0, 0, 0, 1]),
    ),
    "functions": (
        """a = Softplus(x)  b = Elu(x)  c = Sinh(b)  d = Mod <fmod = 1> (c, a)  e = LogSoftmax(d)
           y = LayerNormalization(e, scale)""",
        {"scale": normal(6)},
    ),
    "integers": (
        """a = Mul(x, many)  b = Cast <to = 3> (a)  c = Mod(b, seven)  d = Mul(c, b)  e = Greater(d, b)
           f = Where(e, c, d)  y = Cast <to = 1> (f)""",
        constants(many=20.0, seven=np.int8(-7)),
    ),
    "saturation": (
        "a = QuantizeLinear(x, step, zero)  y = DequantizeLinear(a, step, zero)",
        constants(step=1 / 256, zero=np.int8(3)),
    ),
    "ordering": (
        """a, i = TopK(x, three)  b = ScatterElements <axis = 3, reduction = "add"> (x, i, a)
           c = CumSum <reverse = 1> (b, two)  j = ArgMax <axis = 1> (c)  y = GatherElements <axis = 1> (c, j)""",
        constants(three=[3], two=2),
    ),
    "counts": (
        """a = Greater(x, one)  where = NonZero(a)  rows = Transpose(where)  b = GatherND(x, rows)  c = Round(b)
           y = Unique <sorted = 0> (c)""",
        constants(one=1.0),
    ),
    "recurrence": (
        "a = Reshape(x, shape)  y = GRU <hidden_size = 3, linear_before_reset = 1> (a, w, r)",
        {"shape": np.int64([-1, 4, 6]), "w": normal(1, 9, 6), "r": normal(1, 9, 3)},
    ),
    "stacks": (
        """last, y = Scan (start, x) <num_scan_inputs = 1, body = b (float[1] s, float[4, H, 6] row) => (t, out) {
               t = Neg(s)  out = Mul(row, t)
           }>""",
        constants(start=np.float32([2])),
    ),
    "control flow": (
        """n = Size(x)  y = Loop (n, yes, x) <body = b (int64 i, bool c, float[N, 4, H, 6] v)
               => (bool d, float[N, 4, H, 6] u) {
               s = ReduceSum <keepdims = 0> (v)  d = Less(s, many)  p = Less(s, one)
               u = If (p) <then_branch = t () => (float[N, 4, H, 6] t1) { t1 = Abs(v) },
                           else_branch = e () => (float[N, 4, H, 6] e1) { e1 = Add(v, one) }>
           }>""",
        constants(one=1.0, many=900.0, yes=True),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_primitives_with_free_sizes(eaves, case):
    nodes, weights = CASES[case]
    model = parse(f"(float[N, 4, H, 6] x) => (y) {{ {nodes} }}", opset=18, **weights)
    engine = eaves.build(model, "--dim", "N=1,1,3", "--dim", "H=5,6,9", "--device", "reference")
    converted = convert(eaves, engine)
    for x in (normal(1, 4, 5, 6), normal(3, 4, 8, 6)):
        expected = run_onnxruntime(model, {"x": x})["y"]
        np.testing.assert_allclose(run_onnxruntime(converted, {"x": x})["y"], expected, 1e-4, 1e-4, strict=True)
