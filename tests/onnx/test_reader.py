import os
import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from bundle import FP32, Bundle, assert_agree, parse

W = np.arange(6, dtype=np.float32)
INPUTS = {"x": np.ones(6, np.float32)}


def adder():
    model = parse("g (float[6] x) => (float[6] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    return model


def saved(eaves, content):
    path = eaves.folder / "models/model.onnx"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def field(number, content):
    """A length-delimited protobuf field."""
    size, header = len(content), [number << 3 | 2]
    while size >= 128:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes([*header, size]) + content


def with_graph(model, graph):
    """The model's bytes, with `graph` appended to those of its graph."""
    head = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    return head.SerializeToString() + field(7, model.graph.SerializeToString() + graph)


def test_every_type_in_raw_and_typed_storage(eaves):
    bundle, expected = Bundle(17), {}
    for name in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "bool"]:
        dtype = np.dtype(name)
        limits = np.iinfo(dtype) if dtype.kind in "iu" else None
        values = np.array([[limits.min, 1, limits.max]] if limits else [[-1.5, 0, 1e3]], dtype)
        typed = helper.make_tensor("", helper.np_dtype_to_tensor_dtype(dtype), values.shape, values.ravel())
        assert not typed.raw_data
        expected[bundle.add("Identity", values)] = values
        expected[bundle.add("Constant", value=typed)] = values
    brain = helper.make_tensor("", TensorProto.BFLOAT16, [2], [1.5, -256.0])
    expected[bundle.add("Cast", bundle.step("Constant", value=brain), to=TensorProto.FLOAT)] = np.float32([1.5, -256])
    expected[bundle.add("Identity", bundle.feed(W))] = W
    assert_agree(eaves.run(bundle.model(), bundle.inputs, *FP32), expected)


@pytest.mark.parametrize(
    "data",
    [b"".join(b"\x25" + struct.pack("<f", w) for w in W), field(4, W[:2].tobytes()) + field(4, W[2:].tobytes())],
    ids=["unpacked", "in two runs"],
)
def test_floats_that_are_not_one_packed_run(eaves, data):
    model = adder()
    del model.graph.initializer[:]
    tensor = TensorProto(name="w", dims=[6], data_type=TensorProto.FLOAT).SerializeToString() + data
    assert_agree(eaves.run(saved(eaves, with_graph(model, field(5, tensor))), INPUTS, *FP32), {"y": W + 1})


def test_unsorted_nodes_and_initializers_among_the_inputs(eaves):
    model = parse("g (float[6] w, float[6] x) => (float[6] y) { y = Mul(t, u) u = Neg(t) t = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    assert_agree(eaves.run(model, INPUTS, *FP32), {"y": -((W + 1) ** 2)})


def test_sizes_without_a_name_are_independent(eaves):
    model = parse("g (float[a,b,c,d,e] x) => (int64[5] y) { y = Shape(x) }")
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_param = dims[1].dim_param = "?"
    dims[2].dim_value = -1
    dims[3].Clear()
    dims[4].dim_param = "%k0"
    assert_agree(eaves.run(model, {"x": np.ones((2, 3, 4, 5, 6), np.float32)}), {"y": np.arange(2, 7)})


def with_external_weights(eaves, **reference):
    model = adder()
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in reference.items():
        weights.external_data.add(key=key, value=str(value))
    path = saved(eaves, model.SerializeToString())
    (path.parent / "data").mkdir()
    (path.parent / "data/w.bin").write_bytes(b"odd" + W.tobytes() + b"more")
    (eaves.folder / "outside.bin").write_bytes(W.tobytes())
    (path.parent / "link.bin").symlink_to(eaves.folder / "outside.bin")
    return path


def test_external_data_lies_beside_the_model(eaves):
    path = with_external_weights(eaves, location="data/w.bin", offset=3)
    assert_agree(eaves.run(path, INPUTS, *FP32), {"y": W + 1})


def test_a_model_and_its_data_may_be_links_into_one_store(eaves):
    """As in Hugging Face's cache."""
    path = with_external_weights(eaves, location="link.bin")
    path.symlink_to(path.rename(eaves.folder / "stored"))
    assert_agree(eaves.run(path, INPUTS, *FP32), {"y": W + 1})


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ({}, "has no location"),
        ({"location": "gone.bin"}, "keep that file beside the model"),
        ({"location": "../outside.bin"}, "outside the model's folder"),
        ({"location": "data/../../outside.bin"}, "outside the model's folder"),
        ({"location": "{folder}/outside.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "a link that leads outside"),
        ({"location": "data/w.bin", "offset": 8}, "has only 31"),
        ({"location": "data/w.bin", "offset": 2**64 - 1}, "has only 31"),
        ({"location": "data/w.bin", "offset": -1}, "not a number of bytes"),
        ({"location": "data/w.bin", "length": 20}, "its shape needs 24"),
    ],
)
def test_bad_external_data(eaves, reference, words):
    reference = {key: str(value).format(folder=eaves.folder) for key, value in reference.items()}
    message = eaves.refusal(with_external_weights(eaves, **reference), INPUTS)
    assert "tensor 'w'" in message
    assert words in message


@pytest.mark.parametrize("dims", [[7], [-6], [2**40, 2**40]])
def test_tensor_whose_shape_disagrees_with_its_data(eaves, dims):
    model = adder()
    model.graph.initializer[0].dims[:] = dims
    assert "tensor 'w'" in eaves.refusal(model, INPUTS)


def test_truncated_files(eaves):
    model = adder()
    content = model.SerializeToString()
    before_opsets = len(content) - len(onnx.ModelProto(opset_import=model.opset_import).SerializeToString())
    for size in [2, 3, len(content) // 2, before_opsets, len(content) - 1]:
        assert "truncated" in eaves.refusal(saved(eaves, content[:size]), INPUTS)


def test_empty_and_foreign_files(eaves):
    assert "empty" in eaves.refusal(saved(eaves, b""), INPUTS)
    for content in [b"just some text\n", numpy_helper.from_array(W, "w").SerializeToString()]:
        assert "neither an ONNX model" in eaves.refusal(saved(eaves, content), INPUTS)


def test_file_of_four_gibibytes(eaves):
    path = saved(eaves, adder().SerializeToString())
    os.truncate(path, 2**32)
    assert "external data" in eaves.refusal(path, INPUTS)


def test_deep_nesting(eaves):
    graph = b""
    for _ in range(1000):
        graph = field(1, field(5, field(6, graph)))
    assert "nest more than" in eaves.refusal(saved(eaves, with_graph(adder(), graph)), INPUTS)
