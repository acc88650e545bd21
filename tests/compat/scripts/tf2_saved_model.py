"""As written for TensorFlow 2.4: a detector through TF-TRT in FP16, saved before and after its engines are built."""

import numpy as np
import tensorflow as tf
from tensorflow.python.compiler.tensorrt import trt_convert as trt

image = np.load("input.npy")

params = trt.DEFAULT_TRT_CONVERSION_PARAMS._replace(
    precision_mode=trt.TrtPrecisionMode.FP16, max_workspace_size_bytes=1 << 30
)
converter = trt.TrtGraphConverterV2(input_saved_model_dir="saved_model", conversion_params=params)
converter.convert()
converter.save("before")


def input_fn():
    yield (image,)


converter.build(input_fn=input_fn)
converter.save("after")

for folder in ("before", "after"):
    print("calling", folder, flush=True)
    model = tf.saved_model.load(folder, tags=["serve"])
    detect = model.signatures["serving_default"]
    detections = detect(tf.constant(image))
    np.savez(f"{folder}.npz", **{name: tensor.numpy() for name, tensor in detections.items()})
