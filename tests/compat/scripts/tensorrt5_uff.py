"""As written for TensorRT 5: a UFF classifier with an implicit batch, fed in CHW order."""

import numpy as np
import pycuda.autoinit  # noqa: F401
import pycuda.driver as cuda
import tensorrt as trt

LOGGER = trt.Logger(trt.Logger.WARNING)
images = np.load("images.npy")

with trt.Builder(LOGGER) as builder, builder.create_network() as network, trt.UffParser() as parser:
    builder.max_batch_size = 30
    builder.max_workspace_size = 1 << 30
    parser.register_input("image", images.shape[1:])
    parser.register_output("MarkOutput_0")
    parser.parse("model.uff", network)
    with builder.build_cuda_engine(network) as engine, open("model.engine", "wb") as file:
        file.write(engine.serialize())

with open("model.engine", "rb") as file, trt.Runtime(LOGGER) as runtime:
    engine = runtime.deserialize_cuda_engine(file.read())

on_host, on_device = [], []
for binding in engine:
    size = trt.volume(engine.get_binding_shape(binding)) * engine.max_batch_size
    on_host.append(cuda.pagelocked_empty(size, trt.nptype(engine.get_binding_dtype(binding))))
    on_device.append(cuda.mem_alloc(on_host[-1].nbytes))
assert engine.binding_is_input(0) and engine.get_binding_shape(0) == images.shape[1:]

stream = cuda.Stream()
results = {}
with engine.create_execution_context() as context:
    for batch in (1, 10, 30):
        np.copyto(on_host[0][: images[:batch].size], images[-batch:].ravel())
        cuda.memcpy_htod_async(on_device[0], on_host[0], stream)
        context.execute_async(
            batch_size=batch, bindings=[int(buffer) for buffer in on_device], stream_handle=stream.handle
        )
        cuda.memcpy_dtoh_async(on_host[1], on_device[1], stream)
        stream.synchronize()
        results[str(batch)] = on_host[1].reshape(30, -1)[:batch].copy()
np.savez("results.npz", **results)
