"""The options of a build last with its engine."""

import dataclasses
import inspect

import numpy as np
import pytest

import eaves
from conftest import DEVICE
from small_models import WEIGHTS, parse

# These concern one build alone, or else last as something else: profiles, Engine.scales and Engine.budget.
PASSING = {
    "model",
    "device",
    "cache",
    "threads",
    "progress",
    "tactics_from",
    "shapes",
    "dims",
    "calibrate",
    "scales",
    "max_error",
}


def model_of(weights):
    return parse(
        """(float[N, 2, 2, 4] x, float[1, 3, 2, 2] picture) => (float[N, 2, 2, 3] y, float[1, 3, 2, 2] z) {
            sums = MatMul(x, w) y = Relu(sums) z = Neg(picture) }""",
        w=weights,
    )


OPTIONS = {
    "precision": "fp32",
    "outputs": ("sums", "z"),
    "effort": 0,
    "workspace": 1024,
    "own_kernels": True,
    "input_formats": {"picture": "uint8:nhwc:bgr"},
    "resize": "crop",
    "mean": (0.25, 0.5, 0.75),
    "std": (0.5,),
    "io_types": {"sums": "float16"},
    "channels_first": ("x",),
    "calibration": "percentile:99",
    "layer_precisions": {"sums": "fp32"},
    "metadata": {"commit": "abc"},
}
INPUTS = {
    "x": np.linspace(-1, 1, 16, dtype=np.float32).reshape(1, 4, 2, 2),
    "picture": np.zeros((1, 4, 4, 3), np.uint8),
}


@pytest.fixture(scope="module")
def stored():
    shapes = {name: array.shape for name, array in INPUTS.items()}
    return eaves.build(model_of(WEIGHTS), device=DEVICE, shapes=shapes, calibrate=[INPUTS], **OPTIONS).serialize()


def test_no_option_of_build_is_overlooked():
    assert inspect.signature(eaves.build).parameters.keys() - PASSING == {
        x.name for x in dataclasses.fields(eaves.Options)
    }


def test_they_outlast_loading_and_tuning_again(stored):
    loaded = eaves.load(stored, device=DEVICE)
    given_again = eaves.build(stored, device=DEVICE, **dataclasses.asdict(loaded.options) | {"profiles": ()})
    for engine in (loaded, given_again, eaves.build(stored, device=DEVICE, effort=0)):
        options = eaves.load(engine.serialize(), device=DEVICE).options
        assert {name: getattr(options, name) for name in OPTIONS} == OPTIONS


@pytest.mark.parametrize(
    "other",
    [
        {"signature": "s"},
        {"tags": "t"},
        {"mean": 1, "input_formats": OPTIONS["input_formats"]},
        {"io_types": {"x": np.float16}},
    ],
)
def test_those_that_shaped_the_graph_cannot_change(stored, other):
    with pytest.raises(eaves.UsageError, match="are settled"):
        eaves.build(stored, device=DEVICE, **other)


def test_a_loaded_engine_reads_another_export_as_it_read_the_first(stored):
    engine = eaves.refit(eaves.load(stored, device=DEVICE), model_of(-WEIGHTS))
    expected = INPUTS["x"].transpose(0, 2, 3, 1) @ -WEIGHTS
    np.testing.assert_allclose(engine.run(INPUTS)["sums"], expected.astype(np.float16), atol=2e-3, strict=True)


def test_scales_that_no_reader_would_take_are_not_written():
    with pytest.raises(eaves.BadInputError, match="scales of 'x' hold inf"):
        eaves.Scales.from_ranges({"x": (0, np.inf)}).serialize()
    with pytest.raises(eaves.BadInputError, match="has a line break"):
        eaves.Scales.from_ranges({"x\ny": (0, 1)}).serialize("tensorrt")
