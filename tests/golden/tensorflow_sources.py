"""Run by write_golden.py, in TensorFlow's environment: writes two models into a folder, with what they compute."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

RANDOM = np.random.default_rng(0)
FILTERS = RANDOM.standard_normal((3, 3, 2, 2), np.float32)
IMAGE = tf.TensorSpec([None, 4, 4, 2], tf.float32, "image")


class Model(tf.Module):
    def __init__(self):
        self.filters = tf.Variable(FILTERS)

    @tf.function(input_signature=[IMAGE])
    def features(self, image):
        rounded = tf.quantization.fake_quant_with_min_max_args(image, -4, 3.96875)
        return {"features": tf.nn.avg_pool2d(tf.nn.conv2d(rounded, self.filters, 2, "SAME"), 2, 1, "SAME")}

    @tf.function(input_signature=[IMAGE])
    def halved(self, image):
        while tf.reduce_max(image) > 0.5:
            image /= 2
        return {"halved": tf.reduce_sum(image, [1, 2])}


def main(folder):
    model = Model()
    image = RANDOM.integers(-200, 200, (2, 4, 4, 2)).astype(np.float32) / 64  # Half of them lie between two codes.
    tf.saved_model.save(model, str(folder / "saved_model"), {"serving_default": model.halved, "other": model.features})
    np.savez(folder / "saved_model.npz", image=image, features=model.features(image)["features"])

    frozen = convert_variables_to_constants_v2(model.halved.get_concrete_function())
    (folder / "frozen_graph").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    np.savez(folder / "frozen_graph.npz", image=image, Identity=model.halved(image)["halved"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
