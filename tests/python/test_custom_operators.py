"""Operators that a program registers: decompositions, host functions and CUDA source."""

import contextlib
import logging
import runpy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eaves
from conftest import DEVICE, ROOT
from small_models import parse, rows

EXAMPLE = ROOT / "examples/custom_operator.py"
ONE = parse("(float[N, 4] x) => (float[N, 4] y) { y = acme.Op(x) }")
DOUBLE = """extern "C" __global__ void twice(const float* x, float* y, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = 2 * x[i];
}"""
DEVICES = sorted({"cpu", DEVICE})


def build(model=ONE, **options):
    defaults = {"device": DEVICE, "precision": "fp32", "effort": 0, "dims": {"N": (0, 2, 300)}}
    return eaves.build(model, **defaults | options)


def same(x, **_):
    return eaves.OperandType(x.dtype, x.shape)


def doubling(source=DOUBLE, **launch):
    def kernel(x):
        count = x.shape[0] * x.shape[1]
        return eaves.CudaKernel(
            source, "twice", **{"grid": (count + 63) // 64, "block": 64, "scalars": [count]} | launch
        )

    return kernel


@contextlib.contextmanager
def registered(name="acme.Op", **functions):
    eaves.register_operator(name, **functions)
    try:
        yield
    finally:
        eaves.unregister_operator(name)


@pytest.fixture
def example():
    yield runpy.run_path(EXAMPLE)
    for name in ("Snake", "MedianFilter"):
        eaves.unregister_operator(f"com.example.{name}")


def denoised(sound, filters):
    length = sound.shape[-1]
    padded = np.pad(sound, [(0, 0), (0, 0), (1, 1)])
    mixed = sum(np.einsum("ncl,oc->nol", padded[..., tap : tap + length], filters[..., tap]) for tap in range(3))
    shaped = mixed + 2 * np.sin(mixed / 2) ** 2
    return np.sort(shaped[..., np.clip(np.arange(length)[:, None] + np.arange(-2, 3), 0, length - 1)])[..., 2]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 5e-2)])
def test_the_worked_example(example, device, precision, tolerance):
    example["register"]()
    dims = {"batch": (1, 1, 8), "length": (1, 100, 999)}
    engine = build(example["model"](), device=device, dims=dims, precision=precision)
    for shape in [(1, 2, 100), (8, 2, 999), (3, 2, 1)]:
        sound = np.random.default_rng(0).standard_normal(shape, np.float32)
        assert_allclose(engine.run({"sound": sound})["clean"], denoised(sound, example["FILTERS"]), atol=tolerance)
    assert engine.explain().steps


def test_the_worked_example_as_a_script(example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [EXAMPLE, "cpu"])
    example["main"]()
    assert "clean" in capsys.readouterr().out


@pytest.mark.nvrtc
def test_on_a_gpu_the_decomposition_fuses_and_the_kernel_is_a_step(example):
    example["register"]()
    steps = build(example["model"](), device="auto", target="sm_90", dims={"batch": 1, "length": 64}).plan().steps
    assert [step.source_nodes for step in steps[-2:]] == [["mixed", "shaped"], ["clean"]]
    assert (steps[-1].device, steps[-1].tactic) == ("cuda", "custom")


def test_a_decomposition_lasts_without_its_registration():
    def top_two(ops, x, *, scale):
        values, _ = ops.TopK(ops.Mul(x, scale), [2], outputs=2)
        return ops.Clip(values, None, 1.5), ops.Neg(x)

    model = parse("(float[N, 4] x) => (float[N, 2] a, float[N, 4] b) { a, b = acme.Op<scale = 3.0>(x) }")
    with registered(decompose=top_two):
        content = build(model).serialize()
    outputs = eaves.load(content, device="cpu", replan="always").run({"x": rows(5)})
    assert_allclose(outputs["a"], np.minimum(np.sort(3 * rows(5))[:, :1:-1], 1.5))
    assert_array_equal(outputs["b"], -rows(5))


def test_a_registration_takes_the_place_of_a_built_in_operator():
    with registered("Relu", decompose=lambda ops, x: ops.Add(ops.Relu(x), 1)):
        engine = build(parse("(float[N, 4] x) => (float[N, 4] y) { y = Relu(x) }"))
    assert_array_equal(engine.run({"x": rows(3)})["y"], np.maximum(rows(3), 0) + 1)


@pytest.mark.parametrize("device", DEVICES)
def test_a_host_function_gets_its_attributes_and_may_change_shapes(device):
    def host(x, w, **attributes):
        seen.append(attributes)
        return np.concatenate([x, x * w]), np.int64([len(x)])

    def infer(x, w, **_):
        return eaves.OperandType("float32", [2 * x.shape[0], 4]), eaves.OperandType("int64", [1])

    seen = []
    model = parse(
        """(float[N, 4] x) => (float[M, 4] y, int64[1] n) {
            a = Neg(x)
            b, n = acme.Op<i = 3, f = 0.5, s = "hi", is = [1, 2], fs = [0.25], ss = ["a", ""], t = int32[1] {7}>(a, w)
            y = Relu(b) }""",
        w=rows(1),
    )
    with registered(infer=infer, host=host):
        engine = eaves.load(build(model, device=device).serialize(), device=device)
        for x in (rows(3), rows(0), rows(300)):
            outputs = engine.run({"x": x})
            assert_array_equal(outputs["y"], np.maximum(np.concatenate([-x, -x * rows(1)]), 0))
            assert outputs["n"] == len(x)
    assert seen[0] == {"i": 3, "f": 0.5, "s": "hi", "is": [1, 2], "fs": [0.25], "ss": ["a", ""], "t": np.int32([7])}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("c = Compress<axis = 0>(x, keep) y = acme.Op(c)", lambda x: np.cumsum(x[[0, 2]], 0)),
        ("t = Transpose(x) u = acme.Op(t) y = Transpose(u)", lambda x: np.cumsum(x, 1)),
        (
            "a = acme.Op(x) b = Neg(x) c = acme.Op(b) y = Concat<axis = 0>(a, c)",
            lambda x: np.r_[x.cumsum(0), -x.cumsum(0)],
        ),
        (
            """y = Loop(trips, , x) <body = b (int64 i, bool on, float[N, 4] v) => (bool still, float[N, 4] w) {
                still = Identity(on) w = acme.Op(v) }>""",
            lambda x: x.cumsum(0).cumsum(0),
        ),
    ],
    ids=["after-a-count", "between-views", "side-by-side", "in-a-loop"],
)
def test_it_sees_exactly_its_operands(device, body, expected):
    model = parse(f"(float[N, 4] x, bool[N] keep, int64 trips) => (float[M, 4] y) {{ {body} }}")
    with registered(infer=same, host=lambda x: np.cumsum(x[::-1], 0)[-1] - np.cumsum(x[::-1], 0)[::-1] + x):
        inputs = {"x": rows(3), "keep": np.array([True, False, True]), "trips": np.array(2)}
        assert_allclose(build(model, device=device).run(inputs)["y"], expected(rows(3)), atol=1e-5)


def test_an_engine_needs_its_host_function_in_the_same_version():
    with registered(infer=same, host=np.negative, version=2):
        content = build().serialize()
    with pytest.raises(eaves.UnsupportedError, match=r"'acme.Op' must run on the host.*register_operator"):
        eaves.load(content, device=DEVICE)
    with registered(infer=same, host=np.negative), pytest.raises(eaves.UnsupportedError, match="with version 2"):
        eaves.load(content, device=DEVICE)


def test_what_a_host_function_raises_reaches_the_caller_and_the_engine_lives_on():
    def host(x):
        if len(x) == 1:
            raise KeyError("mine")
        return x if len(x) == 2 else x.astype(np.float64)

    with registered(infer=same, host=host):
        engine = build()
        with pytest.raises(KeyError, match="mine"):
            engine.run({"x": rows(1)})
        with pytest.raises(eaves.BadInputError, match=r"returns float64\[3, 4\] as output 0, but `infer` promised"):
            engine.run({"x": rows(3)})
        assert_array_equal(engine.run({"x": rows(2)})["y"], rows(2))


@pytest.mark.gpu
def test_a_host_function_on_a_gpu_engine_is_announced(caplog):
    with registered(infer=same, host=np.negative), caplog.at_level(logging.WARNING):
        assert_array_equal(build(device="cuda").run({"x": rows(2)})["y"], -rows(2))
    assert "will run on cpu instead" in caplog.text


@pytest.mark.gpu
def test_a_kernel_lasts_without_its_registration():
    model = parse("(float[N, 4] x) => (float[N, 4] y) { a = Neg(x) b = acme.Op(a) c = acme.Op(b) y = Relu(c) }")
    with registered(infer=same, cuda=doubling()):
        content = build(model, device="cuda").serialize()
        replanned = eaves.load(content, device="cuda", replan="always")
    for engine in (eaves.load(content, device="cuda"), eaves.build(content, device="cuda"), replanned):
        for count in (2, 0, 300, 1, 0, 17):
            assert_array_equal(engine.run({"x": rows(count)})["y"], np.maximum(-4 * rows(count), 0))
    with pytest.raises(eaves.UnsupportedError, match="or use a GPU"):
        eaves.load(content, device="cpu")
    other = doubling(DOUBLE.replace("2 * x", "3 * x"))
    with registered(infer=same, cuda=other), pytest.raises(eaves.BadInputError, match="runs no code from the file"):
        eaves.load(content, device="cuda", replan="always")


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (doubling(DOUBLE.replace("2 * x", "2 * z")), r'twice.cu\(3\): error: identifier "z" is undefined'),
        (doubling(scalars=[]), "the arguments of twice"),
        (doubling(scalars=[1.5]), "the arguments of twice"),
        (doubling(DOUBLE.replace("const float* x", "const double* x")), "the arguments of twice"),
        (doubling(DOUBLE.replace('extern "C" ', "")), 'extern "C"'),
        (doubling(block=(64, 64)), "a block has 1 to 1024 threads"),
    ],
    ids=["syntax", "too-few", "float-for-int", "pointer-type", "mangled", "block"],
)
def test_a_wrong_kernel_fails_the_build(kernel, words):
    with registered(infer=same, cuda=kernel), pytest.raises(eaves.BadInputError, match=words):
        build(device="auto", target="sm_90")


@pytest.mark.parametrize(
    ("functions", "words"),
    [
        ({"host": np.negative}, "needs `decompose` alone, or else `infer` with"),
        ({"infer": same}, "needs `decompose` alone"),
        ({"decompose": lambda ops, x: ops.Nonesuch(x)}, "in its part Nonesuch: unknown operator"),
        ({"decompose": lambda ops, x: ops.MatMul(x, np.ones((5, 5), np.float32))}, "in its part MatMul"),
        ({"decompose": lambda ops, x: 3}, "returns a int, not a Operand"),
        ({"infer": lambda x: eaves.OperandType("float32", [-1]), "host": np.negative}, "the size -1"),
        ({"infer": lambda x: eaves.OperandType("text", []), "host": np.negative}, "the type text"),
    ],
)
def test_refusals(functions, words):
    with pytest.raises(eaves.Error, match=words), registered(**functions):
        build()


def test_an_unknown_operator_points_here():
    with pytest.raises(eaves.UnsupportedError, match="register a custom operator"):
        build()
