"""Lookup tables, random numbers, complex numbers and bags of embeddings, against NumPy."""

import numpy as np
import pytest

from graph_defs import Graph, Raw, field

pytestmark = pytest.mark.fp32

RANDOM = np.random.default_rng(4)


@pytest.mark.parametrize(("count", "in_function"), [(0, False), (1, False), (13, False), (16, True)])
def test_a_table_of_integers(eaves, count, in_function):
    keys, values = RANDOM.permutation(40)[:count] - 20, RANDOM.random(count, np.float32)
    graph = Graph()
    table = graph.HashTableV2()
    if in_function:
        fill = graph.define("fill", ["t", "k", "v"], lambda body, *given: [body.LookupTableImportV2(*given)][:0])
        graph.StatefulPartitionedCall(table, keys, values, f=fill)
    else:
        graph.InitializeTableV2(table, keys, values)
    graph.LookupTableFindV2(table, graph.placeholder("x", [-1, 2], np.int64), -1.0, name="y")
    graph.LookupTableSizeV2(table, name="size")
    x = np.arange(-22, 22).reshape(-1, 2)
    found = eaves.run(graph.save(eaves.folder), {"x": x}, "--output", "y", "--output", "size")
    entries = dict(zip(keys, values, strict=True))
    assert found["y"].tolist() == [[entries.get(key, -1) for key in row] for row in x]
    assert found["size"] == count


def test_a_table_that_nothing_fills_is_refused(eaves):
    graph = Graph()
    graph.LookupTableFindV2(graph.HashTableV2(), graph.placeholder("x", [2], np.int64), -1)
    assert "be filled from constants" in eaves.refusal(graph.save(eaves.folder), {"x": np.arange(2)})


def test_random_numbers(eaves):
    """Each bound is about five standard errors."""
    graph, shape = Graph(), [40_000]
    graph.RandomUniform(shape, dtype=np.float32, name="uniform")
    graph.RandomUniform(shape, dtype=np.float16, seed2=5, name="seeded")
    graph.RandomStandardNormal(shape, dtype=np.float32, name="normal")
    graph.RandomUniformInt(shape, -2, 3, name="integers")
    graph.Multinomial(graph.placeholder("logits", [1, 3]), shape[0], name="classes")
    engine = eaves.build(graph.save(eaves.folder), "--effort", "0")
    first, second = (eaves.run(engine, {"logits": np.log(np.float32([[2, 5, 3]]))}) for _ in range(2))

    assert (first["seeded"] == second["seeded"]).all()
    assert abs(np.corrcoef(first["uniform"], second["uniform"])[0, 1]) < 0.025
    for draws in (first["uniform"], first["seeded"]):
        assert np.array_equal(1 + draws - 1, draws), "dropout rounds 1 plus a draw down, and must get 1"
        assert np.histogram(draws, 4, (0, 1))[0] / shape[0] == pytest.approx([0.25] * 4, abs=0.012)
    assert (first["normal"].mean(), first["normal"].std()) == pytest.approx((0, 1), abs=0.025)
    assert np.bincount(first["integers"] + 2) / shape[0] == pytest.approx([0.2] * 5, abs=0.012)
    assert np.bincount(first["classes"][0]) / shape[0] == pytest.approx([0.2, 0.5, 0.3], abs=0.013)


@pytest.mark.parametrize("length", [8, 9])
def test_arithmetic_on_a_spectrum(eaves, length):
    x, phases = RANDOM.standard_normal((3, 7), np.float32), RANDOM.random(4, np.float32)
    graph = Graph()
    spectrum = graph.Slice(graph.RFFT(graph.placeholder("x", [-1, 7]), [length]), [0, 0], [-1, 4])
    scalar = graph.Const(value=Raw(field(8, field(1, 8) + field(9, 2.0, -0.5))))
    turned = graph.Mul(spectrum, graph.Exp(graph.Complex(0.5, phases)))
    result = graph.AddV2(graph.RealDiv(graph.Conj(turned), scalar), graph.Cast(phases, DstT=Raw(field(6, 8))))
    graph.IRFFT(result, [length], name="signal")
    graph.Shape(result, name="shape")
    found = eaves.run(graph.save(eaves.folder), {"x": x})

    expected = np.conj(np.fft.rfft(x, length)[:, :4] * np.exp(0.5 + 1j * phases)) / (2 - 0.5j) + phases
    np.testing.assert_allclose(found["signal"], np.fft.irfft(expected, length), atol=1e-5)
    assert found["shape"].tolist() == [3, 4]


@pytest.mark.parametrize(("op", "power"), [("Sum", 0), ("Mean", 1), ("SqrtN", 0.5)])
def test_bags_of_embeddings(eaves, op, power):
    table = RANDOM.standard_normal((5, 3), np.float32)
    graph = Graph()
    graph.add(f"SparseSegment{op}", table, graph.placeholder("rows", [4], np.int32), [0, 0, 0, 2], name="y")
    found = eaves.run(graph.save(eaves.folder), {"rows": np.int32([4, 1, 1, 3])})["y"]
    np.testing.assert_allclose(found, [table[[4, 1, 1]].sum(0) / 3**power, [0] * 3, table[3]], rtol=1e-5)


def test_a_product_in_a_wider_type(eaves):
    a = RANDOM.integers(-128, 128, (2, 3, 3), np.int8)
    graph = Graph()
    graph.BatchMatMulV3(graph.placeholder("a", a.shape, np.int8), a, Tout=np.int32, name="y")
    assert np.array_equal(eaves.run(graph.save(eaves.folder), {"a": a})["y"], a.astype(np.int32) @ a)
