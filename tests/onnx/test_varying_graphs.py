"""Models whose ranks, sequences or loop shapes depend on the request. One saved engine serves all requests."""

import numpy as np
import pytest

from bundle import FP32, assert_agree, floats, parse
from conftest import run_onnxruntime

RANDOM = np.random.default_rng(0)
DEFERRED = "built for each kind of request"


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def spelled(values):
    """With an array for each item of a sequence."""
    arrays = {}
    for name, value in values.items():
        arrays |= {f"{name}[{i}]": item for i, item in enumerate(value)} if isinstance(value, list) else {name: value}
    return arrays


def check(eaves, model, requests, *options):
    """Returns what the build said."""
    said = eaves.command("build", model, "-o", "engine", *FP32, *options).stderr
    for inputs in requests:
        assert_agree(eaves.run("engine", spelled(inputs)), spelled(run_onnxruntime(model, inputs)))
    return said


def test_a_rank_that_follows_from_sizes_is_built_ahead(eaves):
    model = parse("g (float[n,3,1] x) => (float[] y) { s = Squeeze(x) y = Softmax<axis = 0>(s) }")
    assert "the rank of the result" in check(
        eaves, model, [{"x": normal(n, 3, 1)} for n in (1, 2, 6)], "--dim", "n=1,4,6"
    )
    assert "1..6" in eaves.refusal("engine", {"x": normal(7, 3, 1)})


def test_branches_differ_in_rank_and_in_sizes_that_they_read(eaves):
    model = parse("""g (float[2,3] x, int64[2] shape) => (float[] y, float[a,b] z) <float zero = {0}> {
        total = ReduceSum<keepdims = 0>(x)
        p = Greater(total, zero)
        y = If(p) <then_branch = a () => (float[3] y1) { y1 = ReduceMax<axes = [0], keepdims = 0>(x) },
                   else_branch = b () => (float[3,2] y2) { y2 = Transpose(x) }>
        z = If(p) <then_branch = c () => (float[a,b] z1) { z1 = Reshape(x, shape) },
                   else_branch = d () => (float[2,3] z2) { z2 = Neg(x) }>
    }""")
    x = abs(normal(2, 3))
    check(eaves, model, [{"x": x * sign, "shape": np.array(s)} for sign, s in [(1, [6, 1]), (-1, [0, 7]), (1, [3, 2])]])


def test_a_branch_that_does_not_fit_fails_only_when_taken(eaves):
    model = parse("""g (float[2,3] x, bool p) => (float[2,3] y) <float[2] w = {1, 2}> {
        y = If(p) <then_branch = a () => (float[2,3] y1) { y1 = Neg(x) },
                   else_branch = b () => (float[2,3] y2) { y2 = Add(x, w) }>
    }""")
    x = normal(2, 3)
    assert_agree(eaves.run(model, {"x": x, "p": np.array(True)}, *FP32), {"y": -x})
    assert "cannot be broadcast" in eaves.refusal(model, {"x": x, "p": np.array(False)})


def test_a_shape_operand_of_free_length(eaves):
    model = parse("g (float[2,3] x, int64[n] shape) => (float[] y) { y = Reshape(x, shape) }")
    requests = [{"x": normal(2, 3), "shape": np.array(shape)} for shape in ([6], [1, -1, 2])]
    check(eaves, model, requests, "--dim", "n=1,2,3")


def test_a_loop_reads_what_it_grows_until_it_decides_to_stop(eaves):
    model = parse("""g (float[1,2] x, float limit) => (float[n,2] y, float[m] totals) <bool yes = {1}> {
        y, totals = Loop("", yes, x) <body = b (int64 i, bool c, float[k,2] v) => (bool d, float[l,2] w, float total) {
            row = ReduceL1<axes = [0]>(v)
            w = Concat<axis = 0>(v, row)
            total = ReduceSum<keepdims = 0>(w)
            d = Less(total, limit)
        }>
    }""")
    check(eaves, model, [{"x": floats([1, 2]), "limit": floats(limit)[0, ...]} for limit in (1, 20)])


def test_loops_double_and_filter_what_they_carry(eaves):
    model = parse("""g (float[n] x, int64 trips) => (float[m] y, float[k] z) <bool yes = {1}> {
        y = Loop(trips, yes, x) <body = a (int64 i, bool c, float[?] v) => (bool c, float[?] w) {
            w = Concat<axis = 0>(v, v)
        }>
        z = Loop(trips, yes, x) <body = b (int64 j, bool d, float[?] s) => (bool d, float[?] t) {
            mean = ReduceMean(s)
            above = Greater(s, mean)
            t = Compress(s, above)
        }>
    }""")
    check(
        eaves, model, [{"x": normal(n), "trips": np.array(trips)} for n, trips in [(9, 2), (4, 0)]], "--dim", "n=1,4,9"
    )


def test_sequences_of_like_items_need_no_graph_of_their_own(eaves):
    model = parse("""g (float[n,3] x) => (float[3,m] y, float[l] z, int64 count)
                     <bool yes = {1}, float[3] w = {1, 2, 3}> {
        rows = SplitToSequence<keepdims = 0>(x)
        trips = SequenceLength(rows)
        first = SequenceConstruct(w)
        all = Loop(trips, yes, first) <body = b (int64 i, bool c, seq(float[3]) s) => (bool c, seq(float[3]) t) {
            row = SequenceAt(rows, i)
            item = Tanh(row)
            t = SequenceInsert(s, item)
        }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(all)
        z = ConcatFromSequence<axis = 0>(all)
        count = SequenceLength(all)
    }""")
    assert DEFERRED not in check(eaves, model, [{"x": normal(n, 3)} for n in (1, 11)], "--dim", "n=1,4,20")


def test_sequences_and_optionals_as_inputs_and_outputs(eaves):
    model = parse("""g (seq(float[n]) items, optional(float[2]) extra, int64 at) => (seq(float[n]) y) {
        has = OptionalHasElement(extra)
        y = If(has) <then_branch = a () => (seq(float[n]) y1) { e = OptionalGetElement(extra)
                                                                y1 = SequenceInsert(items, e, at) },
                     else_branch = b () => (seq(float[n]) y2) { y2 = SequenceErase(items, at) }>
    }""")
    items = [normal(1), normal(3), normal(2)]
    check(
        eaves,
        model,
        [{"items": items, "at": np.array(-2)}, {"items": items[:1], "extra": normal(2), "at": np.array(0)}],
    )
    assert "no input named 'items[2]'" in eaves.refusal("engine", {"items[2]": normal(1), "at": np.array(0)})
    assert "outside its sequence" in eaves.refusal("engine", {"items[0]": normal(1), "at": np.array(4)})


def test_unknown_operators_behind_a_question_are_listed_when_building(eaves):
    model = parse("g (float[n] x) => (float[] y) { s = Squeeze(x) y = local.Odd(s) }")
    assert "(local.Odd)" in eaves.command("build", model, "-o", "engine", "--dim", "n=1,2,3", status=1).stderr


def test_scan_of_opset_8_with_lengths(eaves):
    model = parse(
        """g (int64[2] lengths, float[2,3] s, float[2,4,3] x) => (float[2,3] y, float[2,4,3] z) {
        y, z = Scan(lengths, s, x) <num_scan_inputs = 1, body = b (float[3] a, float[3] r) => (float[3] c, float[3] d) {
            c = Add(a, r)
            d = Neg(c)
        }>
    }""",
        opset=8,
    )
    check(eaves, model, [{"lengths": np.array([4, 2]), "s": normal(2, 3), "x": normal(2, 4, 3)}])


@pytest.mark.parametrize("sizes", [(1, 4), (4, 1), (3, 3), (1, 0)])
def test_free_sizes_may_broadcast_either_way(eaves, sizes):
    model = parse("""g (float[a,2] x, float[b,2] y) => (float[c] z, float[b,2] w) <int64[1] flat = {-1},
                     int64[1] zero = {0}, int64[1] one = {1}> {
        s = Add(x, y)
        t = Mul(y, s)
        z = Reshape(t, flat)
        top = Slice(y, zero, one)
        w = Sub(top, y)
    }""")
    request = {"x": normal(sizes[0], 2), "y": normal(sizes[1], 2)}
    assert DEFERRED not in check(eaves, model, [request], "--dim", "a=0,3,5", "--dim", "b=0,3,5")


def test_free_sizes_may_broadcast_in_an_einsum(eaves):
    model = parse('g (float[a,2] x, float[b,2] y) => (float[c] z) { z = Einsum<equation = "ij,ij->i">(x, y) }')
    requests = [{"x": normal(a, 2), "y": normal(b, 2)} for a, b in [(1, 4), (4, 1), (3, 3)]]
    check(eaves, model, requests, "--dim", "a=1,3,5", "--dim", "b=1,3,5")


def test_axes_of_one_name_may_differ(eaves):
    model = parse("g (float[n] x, float[n] past) => (float[m] y) { y = Concat<axis = 0>(past, x) }")
    requests = [{"x": normal(3), "past": normal(n)} for n in (0, 3)]
    assert_agree(eaves.run(model, requests[0], *FP32), {"y": requests[0]["x"]})
    check(eaves, model, requests, "--shape", "x=1,2,4", "--shape", "past=0,2,4")
