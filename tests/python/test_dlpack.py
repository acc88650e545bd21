"""Arrays of other libraries. The tests of a library that is not installed are skipped."""

import numpy as np
import pytest

import eaves
from small_models import LAYER, NONZERO, assert_layer, rows


def build(model, device):
    return eaves.build(model, device=device, precision="fp32", effort=0, dims={"N": (1, 2, 8)})


class Foreign:
    """An array of a library that eaves has never heard of, and that follows the array API standard."""

    def __init__(self, array):
        self.array = np.from_dlpack(array)
        self.shape = self.array.shape

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(array):
        return Foreign(array)


class ForeignOnGpu(Foreign):
    """Takes the way of device arrays, which on the reference device are in host memory."""

    def __dlpack_device__(self):
        return (2, 0)


@pytest.mark.parametrize("kind", [Foreign, ForeignOnGpu])
def test_results_are_of_the_inputs_library(kind):
    engine = build(NONZERO, "reference")
    for runner in (engine, engine.create_context()):
        requests = [np.float32(x) for x in ([0, 2, 3], [0], [1] * 8)]
        for x, outputs in zip(requests, [runner.run({"x": kind(x)}) for x in requests], strict=True):
            np.testing.assert_array_equal(outputs["y"].array, -x, strict=True)
            np.testing.assert_array_equal(outputs["where"].array, np.nonzero(x))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch(device):
    torch = pytest.importorskip("torch")
    engine = build(LAYER, device)
    x = torch.from_numpy(rows(3)).to(device)
    y = engine.run({"x": x})["y"]
    assert y.device == x.device
    assert_layer(y.cpu().numpy(), rows(3))

    context = engine.create_context()
    context.enqueue([x], [y.fill_(torch.nan)])
    context.wait()
    assert_layer(y.cpu().numpy(), rows(3))
    assert build(NONZERO, device).run({"x": x.new_tensor([0, 1, 0, 1])})["where"].tolist() == [[1, 3]]


@pytest.mark.gpu
@pytest.mark.parametrize("is_named", [False, True])
def test_a_request_is_ordered_on_pytorchs_stream(is_named):
    torch = pytest.importorskip("torch")
    context = build(LAYER, "cuda").create_context()
    source = torch.from_numpy(rows(3)).cuda()
    x, y = torch.zeros_like(source), source.new_zeros(3, 3)
    context.enqueue([x], [y])
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        delay = source.new_ones(4096, 4096)
        x.copy_(source + 0 * (delay @ delay)[0, 0])
        context.enqueue([x], [y], stream if is_named else None)
        assert_layer(y.cpu().numpy(), rows(3))
    context.wait()


@pytest.mark.gpu
@pytest.mark.parametrize("package", ["cupy", "jax.numpy"])
def test_device_arrays_stay_on_the_device(package, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    x = pytest.importorskip(package).asarray(rows(3))
    y = build(LAYER, "cuda").run({"x": x})["y"]
    assert type(y) is type(x)
    assert y.__dlpack_device__() == x.__dlpack_device__()
    assert_layer(np.float32(y.tolist()), rows(3))


def test_an_output_is_fetched_only_into_an_array_that_fits():
    context = build(NONZERO, "reference").create_context()
    where = np.full((1, 2), -1)
    with pytest.raises(eaves.UsageError, match="enqueue a request first"):
        context.fetch("where", where)
    x, y = np.float32([0, 1, 2]), np.empty(3, np.float32)
    context.enqueue([x], [y, None])
    with pytest.raises(eaves.UsageError, match="give a contiguous one"):
        context.fetch("where", where[:, ::-1])
    with pytest.raises(eaves.BadInputError, match="no output named 'here'"):
        context.fetch("here", where)
    context.fetch("where", where)
    assert where.tolist() == [[1, 2]]
