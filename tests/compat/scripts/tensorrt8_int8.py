"""As written for TensorRT 8: INT8 from an entropy calibrator with a cache, a profile, and bindings."""

import os

import numpy as np
import pycuda.autoinit  # noqa: F401
import pycuda.driver as cuda
import tensorrt as trt

images = np.load("images.npy")
sample = images.shape[1:]


class Calibrator(trt.IInt8EntropyCalibrator2):
    def __init__(self):
        trt.IInt8EntropyCalibrator2.__init__(self)
        self.batches = iter(np.split(images, len(images) // 10))
        self.buffer = cuda.mem_alloc(images[:10].nbytes)

    def get_batch_size(self):
        return 10

    def get_batch(self, names):
        batch = next(self.batches, None)
        if batch is None:
            return None
        print("calibrating", names)
        cuda.memcpy_htod(self.buffer, batch)
        return [int(self.buffer)]

    def read_calibration_cache(self):
        if not os.path.exists("calibration.cache"):
            return None
        with open("calibration.cache", "rb") as file:
            return file.read()

    def write_calibration_cache(self, cache):
        with open("calibration.cache", "wb") as file:
            file.write(cache)


logger = trt.Logger(trt.Logger.WARNING)
trt.init_libnvinfer_plugins(logger, "")
builder = trt.Builder(logger)
network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
parser = trt.OnnxParser(network, logger)
with open("model.onnx", "rb") as file:
    if not parser.parse(file.read()):
        raise SystemExit("\n".join(str(parser.get_error(i)) for i in range(parser.num_errors)))

config = builder.create_builder_config()
config.max_workspace_size = 1 << 28
if builder.platform_has_fast_int8:
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = Calibrator()
profile = builder.create_optimization_profile()
profile.set_shape(network.get_input(0).name, (1, *sample), (10, *sample), (30, *sample))
config.add_optimization_profile(profile)
config.set_calibration_profile(profile)
with open("model.engine", "wb") as file:
    file.write(builder.build_engine(network, config).serialize())

with open("model.engine", "rb") as file:
    engine = trt.Runtime(logger).deserialize_cuda_engine(file.read())
context = engine.create_execution_context()
context.active_optimization_profile = 0
stream = cuda.Stream()
results = {}
for batch in (1, 10, 30):
    context.set_binding_shape(engine.get_binding_index("image"), (batch, *sample))
    assert context.all_binding_shapes_specified
    arrays = [
        cuda.pagelocked_empty(tuple(context.get_binding_shape(i)), trt.nptype(engine.get_binding_dtype(i)))
        for i in range(engine.num_bindings)
    ]
    buffers = [cuda.mem_alloc(array.nbytes) for array in arrays]
    arrays[0][:] = images[-batch:]
    cuda.memcpy_htod_async(buffers[0], arrays[0], stream)
    context.execute_async_v2(bindings=[int(buffer) for buffer in buffers], stream_handle=stream.handle)
    cuda.memcpy_dtoh_async(arrays[1], buffers[1], stream)
    stream.synchronize()
    results[str(batch)] = arrays[1]
np.savez("results.npz", **results)
