"""As written for TensorFlow 1.9: a frozen graph through TF-TRT, written to a file, and run in a session."""

import sys

import numpy as np
import tensorflow as tf
import tensorflow.contrib.tensorrt as trt

path, source, *outputs = sys.argv[1:]
frozen = tf.GraphDef()
with tf.gfile.GFile(path, "rb") as file:
    frozen.ParseFromString(file.read())

converted = trt.create_inference_graph(
    input_graph_def=frozen,
    outputs=outputs,
    max_batch_size=1,
    max_workspace_size_bytes=1 << 25,
    precision_mode="FP32",
    minimum_segment_size=50,
)
with open("converted.pb", "wb") as file:
    file.write(converted.SerializeToString())

config = tf.ConfigProto()
config.gpu_options.allow_growth = True
with tf.Session(config=config) as session:
    tf.import_graph_def(converted, name="")
    fetches = {name: session.graph.get_tensor_by_name(name + ":0") for name in outputs}
    for _ in range(2):
        results = session.run(fetches, feed_dict={source + ":0": np.load("input.npy")})
np.savez("results.npz", *(results[name] for name in outputs))
