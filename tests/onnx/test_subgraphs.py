"""If, Loop and the model's own functions."""

import numpy as np
import pytest
from onnx import numpy_helper

from bundle import FP32, assert_agree, floats, parse
from conftest import run_onnxruntime

X = np.random.default_rng(0).normal(size=(2, 3)).astype(np.float32)


def check(eaves, model, *requests):
    engine = eaves.build(model, *FP32)
    for inputs in requests:
        assert_agree(eaves.run(engine, inputs), run_onnxruntime(model, inputs))


def test_branches_capture_outer_tensors(eaves):
    model = parse("""g (float[2,3] x, bool p, bool[1] q) => (float[6] y, float[2,3] z) <float[3] w = {1, 2, 3}> {
        t = Tanh(x)
        count = Size(x)
        zero = Constant<value_ints = [0]>()
        flat = Unsqueeze(count, zero)
        y, z = If(p) <
            then_branch = a () => (float[6] y1, float[2,3] z1) { y1 = Reshape(t, flat) z1 = Mul(x, w) },
            else_branch = b () => (float[6] y2, float[2,3] z2) {
                z2 = If(q) <then_branch = c () => (float[2,3] z3) { z3 = Add(t, w) },
                            else_branch = d () => (float[2,3] z4) { z4 = Identity(x) }>
                y2 = Reshape(z2, flat)
            }>
    }""")
    flags = [(True, True), (False, True), (False, False)]
    check(eaves, model, *({"x": X, "p": np.array(p), "q": np.array([q])} for p, q in flags))


def test_known_condition_leaves_the_other_branch_alone(eaves):
    model = parse("""g (float[2,3] x) => (float[3,2] y) <int64 six = {6}> {
        count = Size(x)
        p = Equal(count, six)
        y = If(p) <then_branch = a () => (float[3,2] y1) { y1 = Transpose(x) },
                   else_branch = b () => (float[3,2] y2) { y2 = local.Unknown(x) }>
    }""")
    assert_agree(eaves.run(model, {"x": X}, *FP32), {"y": X.T})


def test_loops_end_by_count_or_by_condition(eaves):
    model = parse("""g (float[2,3] x, int64 trips, float limit) => (float[2,3] y, float total)
                     <bool yes = {1}, float zero = {0}> {
        y, total = Loop(trips, yes, x, zero) <body = step (int64 i, bool going, float[2,3] v, float sum)
                                                          => (bool again, float[2,3] next, float more) {
            weight = Cast<to = 1>(i)
            scaled = Mul(x, weight)
            next = Add(v, scaled)
            more = Add(sum, weight)
            again = Less(more, limit)
        }>
    }""")
    requests = [(0, 99), (4, 99), (50, 7)]
    check(eaves, model, *({"x": X, "trips": np.array(n), "limit": floats(limit)[0, ...]} for n, limit in requests))


def test_functions_nest_and_pass_on_attributes(eaves):
    functions = """
        <domain: "local", opset_import: ["": 17]>
        Leak <slope> (x, low) => (y) { t = LeakyRelu<alpha: float = @slope>(x) y = Clip(t, low) }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        Twice <rate: float = 0.5> (x) => (y) { t = local.Leak<slope: float = @rate>(x) y = Add(t, t) }
    """
    graph = """g (float[2,3] x) => (float[2,3] t, float[2,3] u, float[2,3] y) <float floor = {-0.001}> {
        t = local.Twice<rate = 0.25>(x)
        u = local.Twice(t)
        y = local.Leak(u, floor)
    }"""
    t = 2 * np.where(X < 0, X / 4, X)
    u = 2 * np.where(t < 0, t / 2, t)
    expected = {"t": t, "u": u, "y": np.maximum(np.where(u < 0, u / 100, u), -0.001)}
    assert_agree(eaves.run(parse(graph, functions=functions), {"x": X}, *FP32), expected)


def test_loops_stack_what_each_iteration_gives(eaves):
    model = parse("""g (float[2,3] x, int64 trips, float limit) => (float[2,3] y, float[n,2,3] rows, float[m,2,3] all)
                     <bool yes = {1}> {
        y, rows = Loop(trips, yes, x) <body = b (int64 i, bool c, float[2,3] v)
                                                => (bool again, float[2,3] w, float[2,3] row) {
            w = Add(v, x)
            row = Tanh(v)
            step = Cast<to = 1>(i)
            again = Less(step, limit)
        }>
        all = Loop(trips, yes) <body = d (int64 j, bool e) => (bool f, float[2,3] scaled) {
            f = Identity(e)
            factor = Cast<to = 1>(j)
            scaled = Mul(x, factor)
        }>
    }""")
    requests = [(3, 99), (12, 6)]
    check(eaves, model, *({"x": X, "trips": np.array(n), "limit": floats(limit)[0, ...]} for n, limit in requests))


def test_a_short_loop_may_grow_tensors_and_sequences(eaves):
    model = parse("""g (float[2,3] x) => (float[] y, float[] z) <int64 three = {3}, bool yes = {1}> {
        none = SequenceEmpty()
        y, items = Loop(three, yes, x, none) <body = b (int64 i, bool c, float[n,3] v, seq(float[k,3]) s)
                                                       => (bool d, float[m,3] w, seq(float[l,3]) t) {
            d = Identity(c)
            u = Tanh(v)
            w = Concat<axis = 0>(u, x)
            t = SequenceInsert(s, w)
        }>
        z = ConcatFromSequence<axis = 0>(items)
    }""")
    check(eaves, model, {"x": X})


def test_scan(eaves):
    model = parse("""g (float[2,3] x, float[3,10,2] a, float[10] b) => (float[2,3] y, float[2,10,3] z) {
        y, z = Scan(x, a, b) <num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
                              scan_output_axes = [1], scan_output_directions = [1],
                              body = f (float[2,3] s, float[3,2] p, float q) => (float[2,3] t, float[2,3] u) {
            r = Transpose(p)
            m = Mul(s, q)
            t = Add(m, r)
            u = Sub(t, x)
        }>
    }""")
    random = np.random.default_rng(1)
    check(eaves, model, {"x": X, "a": random.random((3, 10, 2), np.float32), "b": random.random(10, np.float32)})


def test_branches_that_differ_in_shape(eaves):
    model = parse("""g (float[2,3] x, bool p) => (float[a,b] z) {
        y = If(p) <then_branch = a () => (float[3,2] y1) { y1 = Transpose(x) },
                   else_branch = b () => (float[4,3] y2) { y2 = Concat<axis = 0>(x, x) }>
        z = Softmax(y)
    }""")
    check(eaves, model, *({"x": X, "p": np.array(p)} for p in [True, False]))


def test_counts_leave_nested_branches(eaves):
    model = parse("""g (float[2,3] x, bool p) => (int64[2,n] y, float[m] z)
                     <float zero = {0}, int64 four = {4}, int64[1] flat = {-1}> {
        y, z = If(p) <
            then_branch = a () => (int64[2,n] y1, float[m] z1) {
                positive = Greater(x, zero)
                y1 = NonZero(positive)
                mask = Reshape(positive, flat)
                kept = Compress(x, mask)
                count = Size(kept)
                q = Greater(count, four)
                z1 = If(q) <then_branch = c () => (float[k] z3) { z3 = Unique(kept) },
                            else_branch = d () => (float[k] z4) { z4 = Tanh(kept) }>
            },
            else_branch = b () => (int64[2,n] y2, float[m] z2) {
                negative = Less(x, zero)
                y2 = NonZero(negative)
                z2 = Reshape(x, flat)
            }>
    }""")
    requests = [(x, p) for x in (X, abs(X), -abs(X)) for p in (True, False)]
    check(eaves, model, *({"x": x, "p": np.array(p)} for x, p in requests))


def test_a_loop_of_any_length_may_append(eaves):
    model = parse("""g (float[2,3] x, int64 trips) => (float[2,n] y, float[2,3] z, float[m,2,3] rows) <bool yes = {1}> {
        y, z, rows = Loop(trips, yes, x, x) <body = b (int64 i, bool c, float[2,k] before, float[2,3] v)
                                                      => (bool d, float[2,l] after, float[2,3] w, float[2,3] row) {
            d = Identity(c)
            w = Add(v, x)
            row = Tanh(w)
            after = Concat<axis = -1>(before, v, row)
        }>
    }""")
    check(eaves, model, *({"x": X, "trips": np.array(trips)} for trips in [1, 11]))


@pytest.mark.parametrize("trips", ["n", "six"])
def test_a_body_can_end_a_loop_that_is_given_no_condition(eaves, trips):
    """ONNX Script writes `break` in a `for` this way."""
    model = parse(f"""g (int64 n, float x) => (float y) <int64 six = {{6}}, float most = {{5}}> {{
        y = Loop({trips}, "", x) <body = b (int64 i, bool c, float v) => (bool goes_on, float w) {{
            w = Add(v, v)
            goes_on = Less(w, most)
        }}>
    }}""")
    assert eaves.run(model, {"n": np.array(6), "x": np.array(1, np.float32)}, *FP32)["y"] == 8


@pytest.mark.parametrize("sides", ["5,16,32", "4,15,32"])
@pytest.mark.parametrize("in_branch", [False, True])
def test_a_range_may_hold_sizes_that_a_skip_connection_refuses(eaves, sides, in_branch):
    nodes = """a = Conv<pads = [1, 1, 1, 1]>(x, w)
        down = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(a, w)
        up = Resize(down, , twice)
        b = Conv<pads = [1, 1, 1, 1]>(up, w)
        both = Concat<axis = 1>(a, b)
        mixed = Conv(both, v)"""
    branches = f"""y = If(p) <then_branch = yes () => (float[1,8,H,W] mixed) {{ {nodes} }},
                              else_branch = no () => (float[1,8,H,W] same) {{ same = Relu(x) }}>"""
    body = branches if in_branch else f"{nodes} y = Where(p, mixed, x)"
    model = parse(f"g (float[1,8,H,W] x, bool p) => (float[1,8,H,W] y) <float[4] twice = {{1, 1, 2, 2}}> {{ {body} }}")
    rng = np.random.default_rng(0)
    for name, shape in {"w": (8, 8, 3, 3), "v": (8, 16, 1, 1)}.items():
        model.graph.initializer.append(numpy_helper.from_array(rng.normal(0, 0.1, shape).astype(np.float32), name))
    engine = eaves.build(model, "--dim", f"H={sides}", "--dim", f"W={sides}", *FP32)
    inputs = {"x": rng.normal(size=(1, 8, 6, 20)).astype(np.float32), "p": np.array(True)}
    assert_agree(eaves.run(engine, inputs), run_onnxruntime(model, inputs))
    assert "Concat" in eaves.refusal(engine, inputs | {"x": inputs["x"][..., :19]})
