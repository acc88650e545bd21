import numpy as np
import onnx
import pytest
from onnx import helper

import eaves
from conftest import DEVICE, why_build_fails
from eaves import onnx_backend
from small_models import LAYER, assert_layer, rows

ONNX_DEVICE = "CUDA" if DEVICE.startswith("cuda") else "CPU"


def test_a_prepared_model_takes_inputs_in_every_form():
    prepared = onnx_backend.prepare(LAYER, ONNX_DEVICE, effort=0, rtol=1e-3)
    assert prepared.engine.options.precision == "fp32"
    assert_layer(prepared.run([rows(2)])[0], rows(2))
    assert_layer(prepared.run({"x": rows(3)})["y"], rows(3))
    assert_layer(prepared.run(rows(1)).y, rows(1))
    with pytest.raises(eaves.BadInputError, match="2 inputs are given"):
        prepared.run([rows(1), rows(1)])


def test_a_node_runs_alone_without_its_optional_inputs():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    (y,) = onnx_backend.run_node(node, [rows(2), np.float32(0.1)], ONNX_DEVICE, opset_version=13)
    np.testing.assert_array_equal(y, np.minimum(rows(2), np.float32(0.1)), strict=True)


def test_sequences_come_and_go_as_lists():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 18]>
        g (seq(float[N]) items, float[2] x, optional(float[2]) maybe) => (seq(float[N]) longer, bool is_given) {
            doubled = Add(x, x)
            longer = SequenceInsert(items, doubled)
            is_given = OptionalHasElement(maybe)
        }""")
    prepared = onnx_backend.prepare(model, ONNX_DEVICE, effort=0)
    x = np.float32([1, 2])
    for items, maybe in (([np.float32([3]), np.float32([4, 5, 6])], None), ([np.float32([7])], x)):
        longer, is_given = prepared.run([items, x, maybe])
        assert [item.tolist() for item in longer] == [item.tolist() for item in (*items, 2 * x)]
        assert is_given == (maybe is not None)


def test_devices():
    assert onnx_backend.supports_device("CPU")
    assert onnx_backend.supports_device("CUDA") == (why_build_fails("--device", "cuda") is None)
    assert not onnx_backend.supports_device("TPU")
