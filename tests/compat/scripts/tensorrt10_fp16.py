"""As written for TensorRT 10: FP16, a timing cache, two profiles, and tensors by name."""

import numpy as np
import pycuda.autoinit  # noqa: F401
import pycuda.driver as cuda
import tensorrt as trt

assert int(trt.__version__.split(".")[0]) >= 10
images = np.load("images.npy")
sample = images.shape[1:]

logger = trt.Logger(trt.Logger.INFO)
builder = trt.Builder(logger)
network = builder.create_network(0)
parser = trt.OnnxParser(network, logger)
assert parser.parse_from_file("model.onnx")

config = builder.create_builder_config()
config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 30)
config.set_flag(trt.BuilderFlag.FP16)
config.builder_optimization_level = 1
config.set_timing_cache(config.create_timing_cache(b""), ignore_mismatch=False)
for batches in [(1, 1, 1), (2, 10, 30)]:
    profile = builder.create_optimization_profile()
    profile.set_shape("image", *((batch, *sample) for batch in batches))
    config.add_optimization_profile(profile)
plan = builder.build_serialized_network(network, config)
with config.get_timing_cache().serialize() as cache, open("timing.cache", "wb") as file:
    file.write(cache)
with open("model.engine", "wb") as file:
    file.write(plan)

engine = trt.Runtime(logger).deserialize_cuda_engine(plan)
context = engine.create_execution_context()
stream = cuda.Stream()
names = [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
(source,) = (name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT)
(result,) = (name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT)

results = {}
for batch in (1, 10, 30):
    context.set_optimization_profile_async(0 if batch == 1 else 1, stream.handle)
    assert batch <= engine.get_tensor_profile_shape(source, context.active_optimization_profile)[-1][0]
    context.set_input_shape(source, (batch, *sample))
    output = np.empty(context.get_tensor_shape(result), trt.nptype(engine.get_tensor_dtype(result)))
    buffers = {source: cuda.mem_alloc(images[:batch].nbytes), result: cuda.mem_alloc(output.nbytes)}
    for name, buffer in buffers.items():
        context.set_tensor_address(name, int(buffer))
    cuda.memcpy_htod_async(buffers[source], images[-batch:], stream)
    context.execute_async_v3(stream_handle=stream.handle)
    cuda.memcpy_dtoh_async(output, buffers[result], stream)
    stream.synchronize()
    results[str(batch)] = output
np.savez("results.npz", **results)
