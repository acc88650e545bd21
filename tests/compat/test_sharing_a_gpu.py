"""Requests in the caller's CUDA context, beside PyTorch, and inside the caller's stream capture."""

import numpy as np
import onnx
import pytest

import eaves.tensorrt as trt
from classifiers import IMAGES, assert_scores, onnx_classifier
from eaves import UsageError, build
from old_scripts import run_python
from small_models import parse

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def context_on(model, tensors, **options):
    engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(build(model, effort=0, **options).serialize())
    context = engine.create_execution_context()
    for name, tensor in zip(engine, tensors, strict=True):
        context.set_tensor_address(name, tensor.data_ptr())
    return context


def test_the_callers_context_is_used_and_stays_current(tmp_path):
    onnx.save(onnx_classifier(batch=2), tmp_path / "model.onnx")
    np.save(tmp_path / "images.npy", IMAGES[:2])
    code = """if True:
        from ctypes import byref, c_int, c_void_p
        import numpy as np, pycuda.autoinit, pycuda.driver as cuda, eaves
        engine = eaves.build("model.onnx", effort=0)
        np.save("scores.npy", engine.run({"image": np.load("images.npy")})["scores"])
        current, flags, is_active = c_void_p(), c_int(), c_int()
        cuda.call("cuCtxGetCurrent", byref(current))
        cuda.call("cuDevicePrimaryCtxGetState", 0, byref(flags), byref(is_active))
        print(engine.device, current.value == pycuda.autoinit.context.value, is_active.value)
    """
    assert run_python(tmp_path, code) == "cuda:0 True 0\n"
    assert_scores(np.load(tmp_path / "scores.npy"), IMAGES[:2])


def test_memory_is_freed_without_a_current_context_and_not_after_its_context(tmp_path):
    onnx.save(onnx_classifier(batch=2), tmp_path / "model.onnx")
    code = """if True:
        from ctypes import byref, c_int, c_void_p
        import numpy as np, pycuda.driver as cuda, eaves
        def is_allocated(address):
            return cuda.library.cuPointerGetAttribute(byref(c_int()), 2, c_void_p(address)) == 0
        context, engines = c_void_p(), []
        for _ in range(3):
            cuda.call("cuCtxCreate_v2", byref(context), 0, 0)
            engines[:] = [eaves.build("model.onnx", effort=0)]  # This frees the engine of the last context.
            engines[0].run({"image": np.zeros((2, 3, 12, 10), np.float32)})
            memory = engines[0].allocate_pinned(1 << 24)
            address = memory.ctypes.data
            was_allocated = is_allocated(address)
            cuda.call("cuCtxPopCurrent_v2", byref(context))
            del memory
            cuda.call("cuCtxPushCurrent_v2", context)
            print(was_allocated, is_allocated(address))
            cuda.call("cuCtxDestroy_v2", context)
    """
    assert run_python(tmp_path, code) == "True False\n" * 3


def test_in_stream_order_with_pytorch(torch):
    x, y = torch.zeros(2, 3, 12, 10, device="cuda"), torch.full((2, 10), torch.nan, device="cuda")
    context, images = context_on(onnx_classifier(batch=2), [x, y]), torch.from_numpy(IMAGES).cuda()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        results = []
        for pair in images.split(2):
            torch.cuda._sleep(1_000_000)
            x.copy_(pair)
            context.execute_async_v3(stream.cuda_stream)
            results.append(y.clone())
        assert_scores(torch.cat(results).cpu().numpy(), IMAGES)


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_inside_a_stream_capture(torch, precision, is_warm):
    given, x = torch.zeros(2, 2, 3, 12, 10, device="cuda")
    y = torch.full((2, 10), torch.nan, device="cuda")
    context = context_on(onnx_classifier(batch=2), [x, y], precision=precision)
    if is_warm:
        context.execute_v2([x.data_ptr(), y.data_ptr()])
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        torch.neg(given, out=x)
        context.execute_async_v3(torch.cuda.current_stream().cuda_stream)
        doubled = 2 * y
    for start in (0, 2, 4):
        given.copy_(torch.from_numpy(-IMAGES[start : start + 2]))
        graph.replay()
        assert_scores(doubled.cpu().numpy() / 2, IMAGES[start : start + 2], 1e-2)

    x.copy_(torch.from_numpy(IMAGES[-2:]))
    context.execute_v2([x.data_ptr(), y.data_ptr()])
    assert_scores(y.cpu().numpy(), IMAGES[-2:], 1e-2)


def test_a_request_that_must_wait_refuses_a_capture(torch):
    x, where = torch.ones(8, device="cuda"), torch.zeros(8, dtype=torch.int64, device="cuda")
    context = context_on(parse("(float[8] x) => (int64[1, count] where) { where = NonZero(x) }"), [x, where])
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(UsageError, match="being captured"):
        context.execute_async_v3(torch.cuda.current_stream().cuda_stream)
    context.execute_v2([x.data_ptr(), where.data_ptr()])
    assert where.tolist() == list(range(8))
