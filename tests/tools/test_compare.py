import json

import numpy as np
import pytest

from conftest import run_onnxruntime
from tool_models import HOSTILE, assert_stays_text, normal, parse, renamed, residual

IMAGE = {"image": normal(2, 3, 8, 8)}
FP32 = ("--precision", "fp32", "--effort", "0")


def compare(eaves, model, inputs, *options, status=0):
    return json.loads(
        eaves.command("compare", model, "-i", eaves.save_inputs(inputs), "--json", *options, status=status).stdout
    )


def all_tensors(model):
    for name in ("stem", "branch", "joined", "active"):
        model.graph.output.add(name=name)
    return run_onnxruntime(model, IMAGE)


def test_a_sound_engine_agrees(eaves):
    model = residual()
    report = compare(eaves, model, IMAGE, *FP32)
    assert (report["agrees"], report["first_difference"]) == (True, None)
    assert [(row["name"], row["op"], row["tolerance"]) for row in report["tensors"]] == [("scores", "MatMul", 1e-4)]

    engine = eaves.build(model, "--dim", "N=1,2,4", *FP32)
    rows = compare(eaves, engine, IMAGE, "--all")["tensors"]
    assert [row["name"] for row in rows] == ["stem", "branch", "joined", "active", "flat", "scores"]
    assert all(row["agrees"] for row in rows)

    done = eaves.command("compare", model, *FP32)
    assert "agree with the reference" in done.stdout
    assert "'image' is generated" in done.stderr


def cancelling(length):
    """Unfused, adding `big` rounds the products away. Folded into the bias, it cancels exactly."""
    before = " ".join(f"t{i + 1} = Sin(t{i})" for i in range(length))
    return parse(
        f"""(float[2, 4] t0) => (float[2, 4] y) {{
            {before} product = MatMul(t{length}, w) up = Add(product, big) down = Sub(up, big) y = Cos(down)
        }}""",
        w=normal(4, 4) / 4,  # Products stay under 2, which is half a step just below `big`.
        big=np.full(4, 2**26, np.float32),
    )


def test_it_finds_a_difference_that_shows_only_while_nodes_are_fused(eaves):
    report = compare(eaves, cancelling(3), {"t0": normal(2, 4)}, *FP32, status=1)
    first = report["first_difference"]
    assert (first["name"], first["node"], first["op"]) == ("down", "down_node", "Sub")
    assert first["expected_value"] == 0
    assert first["value"] != 0


def test_it_finds_the_node_among_more_than_it_looks_at_in_one_run(eaves):
    model = renamed(cancelling(150), "down", HOSTILE)
    done = eaves.command("compare", model, "--device", "reference", status=1)
    assert_stays_text(done.stdout.splitlines()[-1])
    assert "They first part at node '<b>" in done.stdout
    assert "differs from the reference" in done.stderr


def test_saved_tensors(eaves):
    model = residual()
    saved = all_tensors(model.__deepcopy__())
    np.savez(eaves.folder / "saved.npz", **saved, **IMAGE)
    assert len(compare(eaves, model, IMAGE, "--against", "saved.npz", *FP32)["tensors"]) == 5

    np.save(eaves.folder / "scores.npy", saved["scores"].astype(np.float64) * 1.01)
    assert compare(eaves, model, IMAGE, "--against", "scores.npy", "--tolerance", "0.011", *FP32)["agrees"]
    (row,) = compare(eaves, model, IMAGE, "--against", "scores.npy", *FP32, status=1)["tensors"]
    assert row["error"] == pytest.approx(0.01 / 1.01, rel=1e-3)

    saved["joined"][1, 2, 3, 4] += 50
    saved["active"][0, 0, 0, 0] = np.nan
    saved["scores"] = saved["scores"][:1]
    np.savez(eaves.folder / "saved.npz", **saved)
    report = compare(eaves, model, IMAGE, "--against", "saved.npz", *FP32, status=1)
    assert [row["agrees"] for row in report["tensors"]] == [True, True, False, False, False]
    assert (report["first_difference"]["node"], report["first_difference"]["worst_index"]) == (
        "joined_node",
        [1, 2, 3, 4],
    )
    assert report["reference_sides_with_engine"]


def test_integers_must_be_equal(eaves):
    model = parse("(int64[2] x) => (int64[2] y) { y = Neg(x) }")
    x = np.array([1, 2**60])
    np.savez(eaves.folder / "saved.npz", y=-x + [0, 1])
    assert compare(eaves, model, {"x": x}, "--against", "saved.npz", status=1)["first_difference"]["worst_index"] == [1]


def test_both_sides_draw_the_same_random_numbers(eaves):
    model = parse("(float[64] x) => (float[64] y) { noise = RandomNormalLike(x) y = Add(x, noise) }")
    assert compare(eaves, model, {"x": normal(64)}, "--all", *FP32)["agrees"]


def test_a_model_that_is_built_for_each_kind_of_request(eaves):
    model = parse("(seq(float[2]) items) => (float[N] y) { all = ConcatFromSequence <axis = 0> (items) y = Neg(all) }")
    report = compare(eaves, model, {"items[0]": normal(2), "items[1]": normal(2, seed=1)}, "--all", *FP32)
    assert [(row["name"], row["shape"]) for row in report["tensors"]] == [("all", [4]), ("y", [4])]
    for source in ("model.onnx", eaves.build(model)):
        assert json.loads(eaves.call("inspect", source, "--json").stdout)["supported"]


def test_mistakes(eaves):
    np.savez(eaves.folder / "saved.npz", score=normal(2, 5))
    given = ("-i", eaves.save_inputs(IMAGE), *FP32)
    assert (
        "nearest names are 'scores'"
        in eaves.command("compare", residual(), *given, "--against", "saved.npz", status=1).stderr
    )
    assert "add -i image=FILE" in eaves.command("compare", residual(), "--against", "saved.npz", *FP32, status=2).stderr
    assert "not a .npz" in eaves.command("compare", residual(), *given, "--against", "model.onnx", status=1).stderr
    assert "0 or more" in eaves.command("compare", residual(), *given, "--tolerance", "-1", status=2).stderr


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
def test_on_the_gpu(eaves, precision, tolerance):
    options = ("--device", "cuda", "--precision", precision, "--effort", "0", "--all")
    rows = compare(eaves, residual(), IMAGE, *options)["tensors"]
    assert [(row["agrees"], row["tolerance"]) for row in rows] == [(True, tolerance)] * 6


@pytest.mark.gpu
def test_fp16_parts_from_fp32_at_the_first_layer(eaves):
    options = ("--device", "cuda", "--precision", "fp16", "--effort", "0", "--tolerance", "1e-5")
    assert compare(eaves, residual(), IMAGE, *options, status=1)["first_difference"]["op"] == "Conv"
