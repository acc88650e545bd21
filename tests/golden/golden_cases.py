"""The sources of the golden engines. Add cases, and leave those that have been written as they are."""

from collections.abc import Callable
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from PIL import Image

import eaves
from conftest import run_onnxruntime


def by_onnx_reference(model, inputs):
    """For what ONNX Runtime has no kernel for."""
    evaluator = ReferenceEvaluator(model)
    return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))


@dataclass
class Case:
    model: object
    requests: list[dict]
    options: dict = field(default_factory=dict)
    oracle: Callable = run_onnxruntime
    tolerance: float = 1e-4
    """Of each float output's largest magnitude."""


def parse(graph, opset=21, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "acme": 1]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    return model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def joined(result, calls, axis=0):
    """Nodes that concatenate the results of `calls`, so that one output shows them all."""
    names = [f"{result}{i}" for i in range(len(calls))]
    nodes = " ".join(f"{name} = {call}" for name, call in zip(names, calls, strict=True))
    return f"{nodes} {result} = Concat<axis = {axis}>({', '.join(names)})"


def arithmetic():
    unary = [
        "Neg",
        "Abs",
        "Floor",
        "Ceil",
        "Round",
        "Exp",
        "Elu",
        "Softplus",
        "Sin",
        "Cos",
        "Atan",
        "Tanh",
        "Sigmoid",
        "Erf",
    ]
    binary = ["Add", "Sub", "Mul", "Div", "Min", "Max", "Mod<fmod = 1>"]
    reals = [*(f"{op}(x)" for op in unary), *(f"{op}(x, p)" for op in binary), "Sqrt(p)", "Log(p)", "Pow(p, x)"]
    integers = [*(f"{op}(i, j)" for op in ("Div", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor")), "BitwiseNot(i)"]
    model = parse(
        f"""(float[6] x, float[6] p, int32[6] i, int32[6] j) => (float[R] reals, int32[I] integers, bool[B] flags) {{
            {joined("flags", ["Equal(i, j)", "Less(x, p)", "LessOrEqual(i, j)", "Not(flags1)", "Xor(flags1, flags2)"])}
            {joined("reals", [*reals, "Where(flags2, x, p)"])}
            {joined("integers", [*integers, "Cast<to = 6>(x)"])} }}"""
    )
    inputs = {
        "x": np.float32([-2.5, -0.7, 0.5, 1.5, 0.25, 1.9]),
        "p": np.float32([0.75, 2, 0.5, 1.25, 3, 0.6]),
        "i": np.int32([7, -7, 7, -7, 3, 0]),
        "j": np.int32([2, 2, -2, -2, 3, 5]),
    }
    return Case(model, [inputs], tolerance=1e-5)


def movement():
    pads = [f'Pad<mode = "{mode}">(x, amounts)' for mode in ("reflect", "edge", "wrap")] + ["Pad(x, amounts, fill)"]
    scatters = [
        f'ScatterElements<axis = 1, reduction = "{how}">(x, twice, news)' for how in ("add", "mul", "min", "max")
    ]
    model = parse(
        f"""(float[N, 4] x, int64[N, 2] twice, float[N, 2] news, int64[2, 2] places)
            => (float[P, 7] padded, float[S, 4] scattered, float[M] moved, int64[2] sizes, int64[N] counted) {{
            {joined("padded", pads)}
            {joined("scattered", [*scatters, "ScatterND(x, places, pair)"])}
            sizes = Shape(x)
            rows = Gather(sizes, zero)
            counted = Range(zero, rows, one)
            wide = Expand(x, thrice)
            turned = Transpose<perm = [2, 0, 1]>(wide)
            backwards = Slice(turned, last, first, outer, back)
            columns = Gather<axis = 1>(x, places)
            {joined("moved", ["Reshape(backwards, last)", "Reshape(columns, last)", "GatherND(x, places)"])} }}""",
        amounts=[0, 2, 0, 1],
        fill=np.float32(9),
        pair=np.float32([7, 8]),
        zero=0,
        one=1,
        thrice=[3, 1, 1],
        last=[-1],
        first=[-9],
        outer=[0],
        back=[-2],
    )
    requests = [
        {
            "x": normal(n, 4),
            "twice": np.int64([[1, 1], [-1, 0], [2, 3]][:n]),
            "news": normal(n, 2),
            "places": np.int64([[0, -1], [1, 2]]),
        }
        for n in (2, 3)
    ]
    return Case(model, requests, {"dims": {"N": (2, 2, 5)}})


def reductions():
    reduced = [f"Reduce{how}(x, axes)" for how in ("Sum", "Mean", "Prod", "Min", "Max")]
    places = ["ArgMin<axis = 1>(ties)", "ArgMax<axis = 1, select_last_index = 1>(ties)", "Abs(top)", "Abs(bottom)"]
    along = ["Softmax(x)", "LogSoftmax(x)", "CumSum(x, axis)", "CumProd(x, axis)"]
    model = parse(
        f"""(float[2, 5] x, float[2, 5] ties) => (float[2, R] reals, int64[2, P] places, int32[2, 5] bits) {{
            most, top = TopK(ties, two)
            least, bottom = TopK<largest = 0>(ties, two)
            {joined("reals", reduced + along, axis=1)}
            {joined("places", places, axis=1)}
            bits = BitCast<to = 6>(x) }}""",
        opset=26,
        axes=[1],
        axis=1,
        two=[2],
    )
    return Case(
        model, [{"x": normal(2, 5), "ties": np.float32([[1, 3, 3, 0, 0], [2, 2, 1, 5, 1]])}], oracle=by_onnx_reference
    )


def layers():
    resized = [
        f"Resize<{how}>(mixed, , scales)"
        for how in ('mode = "nearest"', 'mode = "linear"', 'mode = "cubic", exclude_outside = 1, cubic_coeff_a = -0.5')
    ]
    model = parse(
        f"""(float[N, 2, 5, 6] x) => (float[N, C, 4, 4] maps, int64[N, 2, 2, 2] places, float[N, 3] logits,
                                       float[1, 2, 2, 2] crop, float[N, 1, 2, 2] states) {{
            sums = Conv<pads = [1, 0, 1, 2], strides = [1, 2], dilations = [1, 2], group = 2>(x, filters, biases)
            codes = QuantizeLinear(x, step, zero)
            rounded = DequantizeLinear(codes, step, zero)
            most, places = MaxPool<kernel_shape = [2, 3], strides = [2, 3]>(x)
            mixed = AveragePool<kernel_shape = [3, 2], strides = [3, 1], pads = [1, 0, 0, 1],
                                count_include_pad = 1>(sums)
            {joined("maps", [*resized, "ConvTranspose<strides = [2, 2], pads = [1, 0, 0, 1]>(most, stamps)"], axis=1)}
            near = LRN<size = 3, alpha = 0.5>(rounded)
            flat = Flatten(near)
            logits = Gemm<transB = 1>(flat, matrix, offsets)
            crop = MaxRoiPool<pooled_shape = [2, 2]>(x, region)
            steps = Reshape(most, sequence)
            states = LSTM<hidden_size = 2>(steps, w, r) }}""",
        filters=normal(2, 1, 3, 3),
        biases=normal(2),
        step=np.float32(0.03125),
        zero=np.uint8(120),
        scales=np.float32([1, 1, 2, 2]),
        stamps=normal(2, 1, 3, 3, seed=1),
        matrix=normal(3, 60) / 8,
        offsets=normal(3),
        region=np.float32([[0, 1, 0, 4, 3]]),
        sequence=[-1, 2, 4],
        w=normal(1, 8, 4),
        r=normal(1, 8, 2),
    )
    return Case(model, [{"x": normal(n, 2, 5, 6)} for n in (1, 2)], {"dims": {"N": (1, 1, 2)}})


def profiles():
    model = parse("(float[N, length] x) => (float[N, length] y) { y = Relu(x) }")
    onnx.helper.set_model_props(model, {"task": "rectifying"})
    options = {
        "profiles": [eaves.Profile(shapes={"x": (1, 3)}), eaves.Profile(dims={"N": (2, 3, 4), "length": (0, 5, 9)})],
        "metadata": {"näme": "välue"},
        "workspace": 4096,
        "own_kernels": True,
        "effort": 1,
    }
    return Case(model, [{"x": normal(*shape)} for shape in [(1, 3), (4, 9)]], options)


def control():
    model = parse(
        """(float[3] x, int64 trips, int64[2] shape) => (float[3] y, float[T, 3] history, float[A, B] shaped) {
            last, history = Loop(trips, , x)
                <body = b (int64 i, bool c, float[3] a) => (bool d, float[3] s, float[3] t) {
                    d = Identity(c) t = Tanh(a) s = Add(t, x) }>
            many = Greater(trips, one)
            y = If(many) <then_branch = p () => (float[3] u) { u = Softmax(last) },
                          else_branch = q () => (float[3] v) { v = Neg(last) }>
            chance = RandomUniformLike(x)
            nothing = Floor(chance)
            same = Add(x, nothing)
            shaped = Reshape(same, shape) }""",
        one=1,
    )
    requests = [
        {"x": normal(3), "trips": np.array(n), "shape": np.int64(shape)} for n, shape in [(1, (1, 3)), (4, (3, -1))]
    ]
    return Case(model, requests)


def selection():
    model = parse(
        """(int64[6] x, float[1, 4, 4] boxes, float[1, 2, 4] scores)
            => (int64[1, A] where, int64[B] ascending, int64[B] sizes,
                int64[C] appearing, int64[6] groups, int64[D, 3] kept) {
            flags = Cast<to = 9>(x)
            where = NonZero(flags)
            ascending, firsts, inverse, sizes = Unique(x)
            appearing, others, groups = Unique<sorted = 0>(x)
            kept = NonMaxSuppression(boxes, scores, most, overlap, least) }""",
        most=[2],
        overlap=np.float32([0.5]),
        least=np.float32([0.25]),
    )
    inputs = {
        "x": np.int64([4, 0, 2, 4, 0, -1]),
        "boxes": np.float32([[[0, 0, 1, 1], [0, 0.1, 1, 1.1], [2, 2, 3, 3], [5, 5, 4, 4]]]),
        "scores": np.float32([[[0.9, 0.8, 0.7, 0.6], [0.3, 0.4, 0.1, 0.2]]]),
    }
    return Case(model, [inputs])


def element_types():
    """A table of each type, from which the request picks."""
    unsigned = ["uint8", "uint16", "uint32", "uint64", "bool", "uint4", "uint2"]
    signed = ["int8", "int16", "int32", "int64", "int4", "int2"]
    floats = ["float16", "float32", "float64", "bfloat16", "float4_e2m1fn"]
    floats += [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")]
    values = (
        dict.fromkeys(unsigned, (1, 0, 3)) | dict.fromkeys(signed, (1, -2, -1)) | dict.fromkeys(floats, (1.5, -3, 0.5))
    )
    values["float8_e8m0fnu"] = (0.25, 4, 1)
    tables = {f"{name}_table": np.array(row).astype(getattr(ml_dtypes, name, name)) for name, row in values.items()}
    picks = " ".join(f"{table}_picked = Gather({table}, i)" for table in tables)
    casts = [f"Cast<to = 1>({table}_picked)" for table in tables]
    model = parse(f"(int64[3] i) => (float[Y] y) {{ {picks} {joined('y', casts)} }}", opset=25, **tables)

    def by_numpy(_, inputs):
        return {"y": np.concatenate([table[inputs["i"]].astype(np.float32) for table in tables.values()])}

    return Case(model, [{"i": np.int64([2, 0, 1])}], oracle=by_numpy, tolerance=0)


def frames():
    mean, std = (0.25, 0.5, 0.75), (0.5,)
    model = parse(
        """(float[1, 3, 4, 4] image, float[1, 2, 2, 3] last) => (float[1, 3, 4, 4] unused) {
            prepared = Neg(image) turned = Relu(last) unused = Abs(prepared) }"""
    )

    def by_pillow(_, inputs):
        square = Image.fromarray(inputs["image"][0, ..., ::-1].copy())
        side, left = square.height, (square.width - square.height) / 2
        pixels = np.float32(square.resize((4, 4), Image.BILINEAR, (left, 0, left + side, side)))
        prepared = -(pixels / 255 - np.float32(mean)) / np.float32(std)
        turned = np.maximum(inputs["last"].transpose(0, 2, 3, 1), 0).astype(np.float16)
        return {"prepared": prepared.transpose(2, 0, 1)[None], "turned": turned}

    random = np.random.default_rng(0)
    requests = [
        {"image": random.integers(0, 256, (1, *size, 3), np.uint8), "last": normal(1, 3, 2, 2)}
        for size in [(6, 10), (9, 9)]
    ]
    options = {
        "input_formats": {"image": "uint8:nhwc:bgr"},
        "resize": "crop",
        "mean": mean,
        "std": std,
        "dims": {"image.height": (2, 6, 16), "image.width": (2, 10, 16)},
        "outputs": ["prepared", "turned"],
        "io_types": {"turned": "float16"},
        "channels_first": ["last"],
    }
    return Case(model, requests, options, by_pillow, tolerance=0.01)


def per_request():
    """The engine holds the ONNX file, and its weights as external data."""
    model = parse(
        """(float[N, 2] x, int64[K] lengths) => (float[M, 2] y) {
            pieces = SplitToSequence(x, lengths) piece = SequenceAt(pieces, last) y = MatMul(piece, w) }""",
        w=normal(2, 2),
        last=-1,
    )
    requests = [{"x": normal(sum(lengths), 2), "lengths": np.int64(lengths)} for lengths in ([1, 2], [2, 1, 1])]
    return Case(model, requests, {"dims": {"N": (1, 3, 8), "K": (2, 2, 3)}})


SHIFT = """extern "C" __global__ void shift(const float* x, float* y, int count, float by) {
  if (threadIdx.x < count) y[threadIdx.x] = x[threadIdx.x] + by;
}"""


def amount_of(whole, real, word, table, wholes, reals, words):
    return float(whole + real + len(word) + table.sum() + sum(wholes) + sum(reals) + len("".join(words)))


def register_operators():
    """What a program needs to run the engine of custom_operators()."""
    eaves.register_operator(
        "acme.Shift",
        version=3,
        infer=lambda x, **_: eaves.OperandType(x.dtype, x.shape),
        host=lambda x, **attributes: x + np.float32(amount_of(**attributes)),
        cuda=lambda x, **attributes: eaves.CudaKernel(
            SHIFT, "shift", grid=1, block=32, scalars=[x.shape[0], amount_of(**attributes)], shared_bytes=16
        ),
    )


def custom_operators():
    register_operators()
    eaves.register_operator("acme.Swish", decompose=lambda ops, x: ops.Mul(x, ops.Sigmoid(x)))
    model = parse(
        """(float[N] x) => (float[N] y) {
            shifted = acme.Shift<whole = -9, real = 0.5, word = "ab", table = float[2] {1, 2}, wholes = [3, -4],
                                 reals = [0.25, 1.0], words = ["c", "", "de"]>(x)
            y = acme.Swish(shifted) }"""
    )

    def by_numpy(_, inputs):
        shifted = inputs["x"] - np.float32(0.25)
        return {"y": shifted / (1 + np.exp(-shifted))}

    return Case(model, [{"x": normal(5)}], {"dims": {"N": (1, 4, 32)}}, by_numpy)


def classifier():
    return parse(
        """(float[N, 16] x) => (float[N, 4] y) {
            sums = MatMul(x, first) hidden = Relu(sums) more = MatMul(hidden, second) y = MatMul(more, third) }""",
        first=normal(16, 8),
        second=normal(8, 8),
        third=normal(8, 4),
    )


SAMPLES = normal(32, 16)


def int8():
    options = {
        "precision": "int8",
        "calibrate": {"x": SAMPLES},
        "calibration": "minmax",
        "layer_precisions": {"y": "fp32"},
        "dims": {"N": (1, 1, 4)},
    }
    return Case(classifier(), [{"x": SAMPLES[:4]}], options, tolerance=0.03)


def error_budget():
    options = {"precision": "int8", "calibrate": {"x": SAMPLES}, "max_error": 0.035, "dims": {"N": 1}}
    return Case(classifier(), [{"x": SAMPLES[:1]}], options, tolerance=0.05)


def sm_90():
    """Its only plan is for a GPU."""
    model = parse("(float[2, 16] x) => (float[2, 4] y) { sums = MatMul(x, w) y = Relu(sums) }", w=normal(16, 4))
    return Case(model, [{"x": SAMPLES[:2]}], {"device": "auto", "target": "sm_90", "precision": "fp16"}, tolerance=0.01)


def lean():
    model = parse(
        """(float[1, N] x) => (float[K] y) {
            row = Squeeze(x, first) chance = RandomUniformLike(row)
            positive = Greater(row, chance) negative = Less(row, chance)
            some = Compress(row, positive) others = Compress(row, negative) y = Sub(some, others) }""",
        first=[0],
    )
    return Case(model, [{"x": np.float32([[1, -2, 4, -8]])}], {"dims": {"N": (1, 4, 8)}, "lean": True})


CASES = [
    arithmetic,
    movement,
    reductions,
    layers,
    profiles,
    control,
    selection,
    element_types,
    frames,
    per_request,
    custom_operators,
    int8,
    error_budget,
    sm_90,
    lean,
]
