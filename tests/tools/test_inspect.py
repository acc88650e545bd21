import json

from tool_models import HOSTILE, assert_stays_text, parse, renamed, residual, with_unknown_middle

FLOPS = 2 * (64 * 4 * 27 + 64 * 4 * 36 + 256 * 5)
PARAMETERS = 108 + 144 + 1280


def inspect(eaves, model, *options):
    return json.loads(eaves.call("inspect", eaves.file_of(model), "--json", *options).stdout)


def test_model(eaves):
    model = residual()
    model.producer_name = "loom"
    model.metadata_props.add(key="task", value="sorting")
    report = inspect(eaves, model)
    assert (report["format"], report["producer"], report["metadata"]) == ("onnx", "loom", {"task": "sorting"})
    assert report["inputs"] == [{"name": "image", "dtype": "float32", "shape": ["N", 3, 8, 8]}]
    assert report["outputs"] == [{"name": "scores", "dtype": "float32", "shape": ["N", 5]}]
    assert report["operators"] == {"Conv": 2, "Add": 1, "Relu": 1, "Flatten": 1, "MatMul": 1}
    assert (report["parameters"], report["parameter_bytes"]) == (PARAMETERS, 4 * PARAMETERS)
    assert (report["flops"], report["supported"]) == (FLOPS, True)
    assert inspect(eaves, model, "--dim", "N=3")["flops"] == 3 * FLOPS

    printed = eaves.call("inspect", "model.onnx", "--nodes").stdout
    for line in ("image: float32 [N, 3, 8, 8]", "1.53 K (6.0 KiB)", "34.8 KFLOP at batch 1", "2  Conv"):
        assert line in printed
    assert "joined: float32 [N, 4, 8, 8]  <- branch, stem" in printed


def test_only_what_the_outputs_need_counts(eaves):
    report = inspect(eaves, residual(), "--output", "stem")
    assert (report["operators"], report["parameters"]) == ({"Conv": 1}, 108)
    assert report["outputs"] == [{"name": "stem", "dtype": "float32", "shape": ["N", 4, 8, 8]}]


def test_operations_wait_for_free_sizes(eaves):
    model = parse("(float[1, T, 4] x) => (float[1, T, T] y) { t = Transpose <perm = [0, 2, 1]> (x) y = MatMul(x, t) }")
    assert inspect(eaves, model)["flops"] is None
    assert "give free sizes with --shape" in eaves.call("inspect", "model.onnx").stdout
    assert inspect(eaves, model, "--shape", "x=1x5x4")["flops"] == 2 * 5 * 5 * 4


def test_subgraphs_count(eaves):
    model = parse("""(bool c, float[2] x) => (float[2] y) {
        y = If (c) <then_branch = a () => (float[2] p) { p = Neg(x) },
                    else_branch = b () => (float[2] q) { q = Neg(x) }>
    }""")
    assert inspect(eaves, model)["operators"] == {"If": 1, "Neg": 2}


def test_an_unsupported_model_is_described_all_the_same(eaves):
    report = inspect(eaves, with_unknown_middle())
    assert (report["supported"], report["flops"]) == (False, None)
    assert report["unsupported"] == [{"name": "b_node", "op": "acme.Magic", "reason": "unknown operator"}]
    assert report["operators"] == {"Neg": 1, "acme.Magic": 1, "Relu": 1}
    assert "node 'b_node' (acme.Magic): unknown operator" in eaves.call("inspect", "model.onnx").stdout
    assert inspect(eaves, with_unknown_middle(), "--output", "a")["supported"]


def test_engine(eaves):
    engine = eaves.build(residual(), "--dim", "N=1,2,4", "--precision", "fp32", "--metadata", "commit=abc")
    report = inspect(eaves, engine)
    assert (report["format"], report["precision"], report["metadata"]) == ("engine", "fp32", {"commit": "abc"})
    assert report["inputs"][0]["shape"] == [{"min": 1, "opt": 2, "max": 4}, 3, 8, 8]
    assert (report["operators"]["Conv"], report["parameters"], report["flops"]) == (2, PARAMETERS, 2 * FLOPS)
    (plan,) = report["plans"]
    assert plan["launches"] > 0
    assert "float32 [1..4, 5]" in eaves.call("inspect", engine).stdout
    assert "inspect its model" in eaves.call("inspect", engine, "--dim", "N=2", status=2).stderr


def test_names_stay_text(eaves):
    model = renamed(with_unknown_middle(), "b", HOSTILE)
    model.metadata_props.add(key=HOSTILE, value=HOSTILE)
    assert inspect(eaves, model)["unsupported"][0]["name"] == HOSTILE
    assert eaves.call("inspect", "model.onnx", "--json", "--nodes").stdout.isascii()
    assert_stays_text(eaves.call("inspect", "model.onnx", "--nodes").stdout)
    assert_stays_text(eaves.call("inspect", "model.onnx", "--output", "<b>", status=1).stderr)
    assert_stays_text(eaves.command("build", "model.onnx", "-o", "model.engine", status=1).stderr)
