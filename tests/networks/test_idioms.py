"""Ways in which exported models are put together that the benchmark networks lack."""

import numpy as np
import onnx
import pytest

from conftest import run_onnxruntime


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')


ON_THE_RIDGE = {"a": np.ones(200, np.float32), "b": np.ones(200, np.float32)}
RIDGE_FLAGS = ("--dim", "h=1,150,400", "--dim", "w=1,100,400", "--effort", "0")


def ridge(width):
    """Its result has few elements at the corners of the ranges, and 100 where h is within `width` of w / 2 + 100."""
    return parse(f"""g (float[h] a, float[w] b) => (float[n] y)
                     <float half = {{0.5}}, float one = {{1}}, float top = {{100}}, float width = {{{width}}}> {{
        h = Shape(a)
        w = Shape(b)
        real_h = Cast<to = 1>(h)
        real_w = Cast<to = 1>(w)
        half_w = Mul(real_w, half)
        gap = Sub(real_h, half_w)
        miss = Sub(gap, top)
        distance = Abs(miss)
        widths = Div(distance, width)
        divisor = Max(widths, one)
        real_n = Div(top, divisor)
        n = Cast<to = 7>(real_n)
        sum = ReduceSum(a)
        y = Expand(sum, n)
    }}""")


def test_a_size_computed_in_floats_may_peak_inside_the_ranges(eaves):
    outputs = eaves.run(eaves.build(ridge(20), *RIDGE_FLAGS), ON_THE_RIDGE)
    np.testing.assert_array_equal(outputs["y"], run_onnxruntime(ridge(20), ON_THE_RIDGE)["y"], strict=True)


def test_a_peak_too_narrow_to_foresee_is_refused_and_overflows_nothing(eaves):
    assert "a size exceeds the" in eaves.refusal(eaves.build(ridge(0.01), *RIDGE_FLAGS), ON_THE_RIDGE)


@pytest.mark.nvrtc
def test_a_sum_of_two_products_of_which_one_reads_a_view(eaves):
    model = parse("""g (float[8,8] x, float[64] flat, float[8,8] w) => (float[8,8] y) <int64[2] square = {8, 8}> {
        view = Reshape(flat, square)
        a = MatMul(x, w)
        b = MatMul(view, w)
        y = Add(a, b)
    }""")
    assert "2 launches" in eaves.command("build", model, "-o", "e", "--target", "sm_90", "--precision", "fp32").stdout


@pytest.mark.nvrtc
def test_an_image_resized_by_a_free_scale_reaches_the_tensor_cores(eaves):
    model = parse("""g (float[1,64,h,w] x) => (float[1,64,a,b] y) <float side = {64}, int64[2] outer = {1, 64}> {
        sides = Shape<start = 2>(x)
        real = Cast<to = 1>(sides)
        shorter = ReduceMin(real)
        scale = Div(side, shorter)
        scaled = Mul(real, scale)
        inner = Cast<to = 7>(scaled)
        sizes = Concat<axis = 0>(outer, inner)
        resized = Resize(x, , , sizes)
        y = Conv(resized, weights)
    }""")
    weights = np.random.default_rng(0).standard_normal((64, 64, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    flags = ("--dim", "h=30,60,400", "--dim", "w=30,80,400", "--precision", "fp16", "--effort", "0", "--verbose")
    assert "wgmma" in eaves.command("build", model, "-o", "e", "--target", "sm_90", *flags).stderr


@pytest.mark.gpu
def test_a_convolution_of_nothing_but_padding_gives_its_bias_and_drops_no_kernel(eaves):
    model = parse("g (float[1,64,n] x) => (float[1,64,m] y) { y = Conv<pads = [1, 1]>(x, weights, bias) }")
    random = np.random.default_rng(0)
    weights, bias = random.standard_normal((64, 64, 2), np.float32), random.standard_normal(64, np.float32)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (weights, bias), ("weights", "bias")))
    flags = ("--device", "cuda", "--precision", "fp16", "--effort", "0", "--dim", "n=0,500,1000")
    assert "dropped" not in eaves.command("build", model, "-o", "padded.engine", *flags).stderr
    y = eaves.run(eaves.folder / "padded.engine", {"x": np.zeros((1, 64, 0), np.float32)}, "--device", "cuda")["y"]
    np.testing.assert_allclose(y.ravel(), bias, atol=2e-3)
