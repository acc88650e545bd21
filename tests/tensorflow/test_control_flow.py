"""TF1's frames and TF2's functions, both where lowering can decide them and where only a run can."""

import numpy as np
import pytest

from graph_defs import Graph, Raw, field

pytestmark = pytest.mark.fp32

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def cond(graph, predicate, value, if_true, if_false):
    """tf.cond as TF1 writes it. A branch gets the value, and the pivot that its constants must follow."""
    pivot, passed = graph.Switch(predicate, predicate), graph.Switch(value, graph.Identity(predicate))
    return graph.Merge(if_false(passed, graph.Identity(pivot)), if_true(passed + ":1", graph.Identity(pivot + ":1")))


def while_loop(graph, firsts, limit, body):
    """Counts to `limit` as TF1 does. `body` gets a function that brings tensors in, the counter and the variables."""
    frame = f"frame{len(graph.nodes)}"

    def enter(tensor):
        return graph.Enter(tensor, frame_name=frame)

    merges = [graph.Merge(enter(first), f"{frame}/next{i}") for i, first in enumerate([0, *firsts])]
    goes_on = graph.LoopCond(graph.Less(merges[0], enter(limit)))
    gates = [graph.Switch(merge, goes_on) for merge in merges]
    inside = [graph.Identity(gate + ":1") for gate in gates]
    for i, result in enumerate([graph.Add(inside[0], 1), *body(enter, *inside)]):
        graph.NextIteration(result, name=f"{frame}/next{i}")
    return [graph.Exit(gate) for gate in gates[1:]]


@pytest.mark.parametrize(("outer", "inner"), [(True, True), (True, False), (False, True)])
def test_nested_conditionals_on_data(eaves, outer, inner):
    graph = Graph()
    x, p, q = graph.placeholder("x", [5, 3]), graph.placeholder("p", [], bool), graph.placeholder("q", [], bool)

    def nested(value, _):
        return cond(graph, graph.Switch(q, p) + ":1", value, lambda v, _: graph.Neg(v), lambda v, _: graph.Square(v))

    graph.Identity(cond(graph, p, x, nested, lambda _, pivot: graph.constant(X + 1, pivot)), name="y")
    actual = eaves.run(graph.save(eaves.folder), {"x": X, "p": np.array(outer), "q": np.array(inner)})
    np.testing.assert_array_equal(actual["y"], (-X if inner else X * X) if outer else X + 1)


def test_a_branch_that_is_never_taken_may_hold_anything(eaves):
    graph = Graph()
    training = graph.PlaceholderWithDefault(False)
    y = cond(graph, training, graph.placeholder("x", [5, 3]), lambda v, _: graph.Unheard(v), lambda v, _: graph.Neg(v))
    np.testing.assert_array_equal(eaves.run(graph.save(eaves.folder), {"x": X})[y], -X)


def frames(graph, x, steps):
    rows, sums = (graph.TensorArrayV3(5, dtype=np.float32) for _ in range(2))
    filled = graph.TensorArrayScatterV3(rows, graph.Range(0, 5, 1), x, rows + ":1")

    def body(enter, i, total, flow):
        total = graph.Add(total, graph.TensorArrayReadV3(enter(rows), i, enter(filled)))
        return [total, graph.TensorArrayWriteV3(enter(sums), i, total, flow)]

    _, flow = while_loop(graph, [np.zeros(3, np.float32), sums + ":1"], steps, body)
    return graph.TensorArrayGatherV3(sums, graph.Range(0, graph.TensorArraySizeV3(sums, flow), 1), flow)


def functions(graph, x, steps):
    def body(g, i, limit, total, rows, sums):
        total = g.AddV2(total, g.TensorListGetItem(rows, i, -1) + ":item:0") + ":z:0"
        return [g.AddV2(i, 1), g.Identity(limit), total, rows, g.TensorListSetItem(sums, i, total)]

    names = ["i", "limit", "total", "rows", "sums"]
    lists = graph.TensorListFromTensor(x, -1), graph.TensorListReserve(-1, 5, element_dtype=np.float32)
    condition = graph.define("condition", names, lambda g, i, limit, *_: [g.Less(i, limit)])
    loop = graph.StatelessWhile(
        0, steps, np.zeros(3, np.float32), *lists, cond=condition, body=graph.define("body", names, body)
    )
    return graph.TensorListStack(loop + ":4", -1)


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("spelling", [frames, functions])
def test_running_sums(eaves, spelling, is_known):
    graph = Graph()
    steps = graph.placeholder("steps", [], np.int32)
    y = spelling(graph, graph.placeholder("x", [5, 3]), graph.constant(4) if is_known else steps)
    actual = eaves.run(graph.save(eaves.folder), {"x": X, "steps": np.array(4, np.int32)})
    np.testing.assert_allclose(actual[y], np.cumsum(X, 0) * (np.arange(5) < 4)[:, None], rtol=1e-6)


def test_a_long_loop_with_a_loop_inside(eaves):
    graph = Graph()
    x = graph.placeholder("x", [], np.int32)

    def body(enter, _, total):
        return while_loop(graph, [total], enter(x), lambda _, j, inner: [graph.Add(inner, j)])

    (y,) = while_loop(graph, [0], graph.Mul(x, 100), body)
    assert eaves.run(graph.save(eaves.folder), {"x": np.array(4, np.int32)}, "--output", y)[y] == 400 * 6


@pytest.mark.parametrize("index", [0, 1, 7])
def test_if_and_case(eaves, index):
    graph = Graph()
    x, i = graph.placeholder("x", [5, 3]), graph.placeholder("i", [], np.int32)
    ops = ["Neg", "Square", "Abs"]
    branches = [graph.define(f"do{op}", ["a"], lambda g, a, op=op: [g.add(op, a)]) for op in ops]
    graph.StatelessIf(i, x, then_branch=branches[0], else_branch=branches[1], name="if")
    graph.Case(i, x, branches=Raw(field(1, field(9, *(field(1, f"do{op}") for op in ops)))), name="case")
    actual = eaves.run(graph.save(eaves.folder), {"x": X, "i": np.array(index, np.int32)})
    np.testing.assert_array_equal(actual["if"], -X if index else X * X)
    np.testing.assert_array_equal(actual["case"], [-X, X * X, abs(X)][min(index, 2)])


def positives(graph, vector):
    return graph.Gather(vector, graph.Reshape(graph.Where(graph.Greater(vector, 0.0)), [-1]))


@pytest.mark.parametrize("steps", [0, 4])
def test_a_loop_collects_pieces_of_any_length(eaves, steps):
    graph = Graph()
    x, found = graph.placeholder("x", [5, 3]), graph.TensorArrayV3(0, dtype=np.float32, dynamic_size=True)

    def body(enter, i, flow):
        return [graph.TensorArrayWriteV3(enter(found), i, positives(graph, graph.Gather(enter(x), i)), flow)]

    (flow,) = while_loop(graph, [found + ":1"], graph.placeholder("steps", [], np.int32), body)
    y = graph.TensorArrayConcatV3(found, flow)
    actual = eaves.run(graph.save(eaves.folder), {"x": X, "steps": np.array(steps, np.int32)})
    np.testing.assert_array_equal(actual[y], X[:steps][X[:steps] > 0])


def test_a_loop_appends_to_a_tensor(eaves):
    graph = Graph()
    x, steps = graph.placeholder("x", [5, 3]), graph.placeholder("steps", [], np.int32)
    (y,) = while_loop(graph, [X[0]], steps, lambda enter, i, y: [graph.ConcatV2(y, graph.Gather(enter(x), i), 0)])
    actual = eaves.run(graph.save(eaves.folder), {"x": X, "steps": np.array(2, np.int32)}, "--output", y)
    np.testing.assert_array_equal(actual[y], X[[0, 0, 1]].ravel())


@pytest.mark.parametrize("taken", [True, False])
def test_branches_may_differ_in_size(eaves, taken):
    graph = Graph()
    x, p = graph.placeholder("x", [15]), graph.placeholder("p", [], bool)
    y = cond(graph, p, x, lambda v, _: positives(graph, v), lambda v, _: graph.Slice(v, [1], [2]))
    actual = eaves.run(graph.save(eaves.folder), {"x": X.ravel(), "p": np.array(taken)})
    np.testing.assert_array_equal(actual[y], X[X > 0] if taken else X[0, 1:])


def map_over_rows(graph):
    """tf.map_fn of a function that sorts and filters."""
    x = graph.placeholder("x", [-1, 3])
    count = graph.StridedSlice(graph.Shape(x), [0], [1], [1], shrink_axis_mask=1)
    rows = graph.TensorArrayV3(count, dtype=np.float32)

    def body(enter, i, flow):
        row = graph.Gather(enter(x), i)
        result = graph.Mul(graph.TopKV2(row, 2), graph.Sum(positives(graph, row), 0))
        return [graph.TensorArrayWriteV3(enter(rows), i, result, flow)]

    (flow,) = while_loop(graph, [rows + ":1"], count, body)
    graph.TensorArrayGatherV3(rows, graph.Range(0, count, 1), flow, name="y")
    return graph


@pytest.mark.parametrize("shape", ["20x3", "1x3,4x3,32x3"])
def test_a_loop_over_the_batch_is_vectorised(eaves, shape):
    x = np.random.default_rng(1).normal(size=(20, 3)).astype(np.float32)
    path = map_over_rows(Graph()).save(eaves.folder)
    steps = eaves.steps(path, "--shape", f"x={shape}")
    assert len(steps) < 20
    assert "loop" not in str([step for step in steps if "top_k" not in step]).lower()  # The CPU's sort is a plain loop.
    expected = -np.sort(-x)[:, :2] * np.maximum(x, 0).sum(1, keepdims=True)
    np.testing.assert_allclose(eaves.run("model.engine", {"x": x})["y"], expected, rtol=1e-6)
